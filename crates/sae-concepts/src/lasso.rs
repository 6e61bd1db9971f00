//! The non-negative lasso: minimise ‖Cᵀw − v‖² + λ‖w‖₁ over w ≥ 0, for many targets v.
//!
//! A solution uses a few dozen of thousands of directions. So each round finds, in one matrix product, the directions
//! that most violate the optimality condition, and solves the small problem over those and the ones already in use.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use tch::{Device, Tensor};

const TARGETS_AT_ONCE: i64 = 256;
const CANDIDATES_PER_ROUND: i64 = 32;
/// How far a correlation may exceed λ/2 at a solution: a little above fp32's rounding.
const TOLERANCE: f64 = 1e-5;
/// Bounds that end the search on degenerate input. Real ones take a handful of rounds and hundreds of sweeps.
const MAX_ROUNDS: usize = 200;
const MAX_SWEEPS: usize = 10_000;

/// The directions in use and their positive weights.
pub(crate) type Weights = Vec<(usize, f64)>;

/// One solution for each row of `targets` `[n, width]`, over `directions` `[count, width]`.
pub(crate) fn solve(directions: &Tensor, targets: &Tensor, penalty: f64) -> Vec<Weights> {
    let problem = Problem { directions, rows: to_array(directions), threshold: penalty / 2.0 };
    targets.split(TARGETS_AT_ONCE, 0).iter().flat_map(|part| problem.solve(to_array(part).view())).collect()
}

struct Problem<'a> {
    directions: &'a Tensor,
    rows: Array2<f32>,
    threshold: f64,
}

impl Problem<'_> {
    fn solve(&self, targets: ArrayView2<f32>) -> Vec<Weights> {
        let mut solutions = vec![Weights::new(); targets.nrows()];
        let mut open = Vec::from_iter(0..targets.nrows());
        for _ in 0..MAX_ROUNDS {
            let residuals = open.iter().flat_map(|&index| self.residual(targets.row(index), &solutions[index]));
            let mut violators = self.violators(&Vec::from_iter(residuals)).into_iter();
            open.retain(|&index| {
                let solution = &mut solutions[index];
                let mut new = violators.next().unwrap_or_default();
                new.retain(|candidate| solution.iter().all(|(used, _)| used != candidate));
                solution.extend(new.iter().map(|&candidate| (candidate, 0.0)));
                if !new.is_empty() {
                    self.descend(targets.row(index), solution);
                }
                !new.is_empty()
            });
            if open.is_empty() {
                break;
            }
        }
        solutions
    }

    fn residual(&self, target: ArrayView1<f32>, weights: &Weights) -> Array1<f32> {
        let mut residual = target.to_owned();
        for &(direction, weight) in weights {
            residual.scaled_add(-weight as f32, &self.rows.row(direction));
        }
        residual
    }

    /// For each residual, the directions most worth adding.
    fn violators(&self, residuals: &[f32]) -> Vec<Vec<usize>> {
        let residuals = Tensor::from_slice(residuals).view([-1, self.rows.ncols() as i64]);
        let correlations = residuals.to_device(self.directions.device()).matmul(&self.directions.tr());
        let (best, directions) = correlations.topk(CANDIDATES_PER_ROUND.min(self.rows.nrows() as i64), 1, true, true);
        let directions = directions.masked_fill(&best.le(self.threshold + TOLERANCE), -1).to_device(Device::Cpu);
        let directions = Vec::<Vec<i64>>::try_from(directions).expect("indices form a matrix");
        directions.iter().map(|row| row.iter().filter_map(|&index| index.try_into().ok()).collect()).collect()
    }

    /// Coordinate descent over the directions in `weights`, dropping those that end at zero.
    fn descend(&self, target: ArrayView1<f32>, weights: &mut Weights) {
        let row = |place: usize| self.rows.row(weights[place].0);
        let gram = Array2::from_shape_fn((weights.len(), weights.len()), |(i, j)| f64::from(row(i).dot(&row(j))));
        let residual = self.residual(target, weights);
        let mut slopes = Array1::from_shape_fn(weights.len(), |i| f64::from(row(i).dot(&residual)) - self.threshold);
        for _ in 0..MAX_SWEEPS {
            let mut largest: f64 = 0.0;
            for (place, (_, weight)) in weights.iter_mut().enumerate() {
                let change = (slopes[place] / gram[(place, place)]).max(-*weight);
                if change != 0.0 {
                    *weight += change;
                    slopes.scaled_add(-change, &gram.row(place));
                    largest = largest.max(change.abs());
                }
            }
            if largest < TOLERANCE / 10.0 {
                break;
            }
        }
        weights.retain(|&(_, weight)| weight > 0.0);
    }
}

fn to_array(matrix: &Tensor) -> Array2<f32> {
    let (rows, columns) = matrix.size2().expect("features form a matrix");
    let values = Vec::try_from(matrix.to_device(Device::Cpu).flatten(0, 1)).expect("features are numbers");
    Array2::from_shape_vec((rows as usize, columns as usize), values).expect("the values come from this shape")
}

#[cfg(test)]
mod tests {
    use clip_core::{Rng, unit};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn orthogonal_directions_are_soft_thresholded() {
        let directions = Tensor::eye(3, (tch::Kind::Float, Device::Cpu));
        let solutions = solve(&directions, &Tensor::from_slice(&[0.8f32, -0.6, 0.1]).view([1, 3]), 0.25);
        let [(direction, weight)] = solutions[0][..] else { panic!("{solutions:?}") };
        assert_eq!(direction, 0);
        approx::assert_abs_diff_eq!(weight, 0.8 - 0.125, epsilon = 1e-6);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        /// The problem is convex, so these conditions hold at its minimum and nowhere else.
        #[test]
        fn solutions_meet_the_optimality_conditions(
            seed in 0..1000usize, count in 1..600i64, width in 2..64i64, targets in 1..300i64, penalty in 0.02..0.6,
        ) {
            let mut rng = Rng::new("lasso", &[seed]);
            let directions = unit(&(rng.normal(&[count, width], 1.0) + rng.normal(&[width], 0.7)));
            let targets = unit(&rng.normal(&[targets, width], 1.0));
            let (rows, target_rows) = (to_array(&directions), to_array(&targets));
            for (target, weights) in target_rows.outer_iter().zip(solve(&directions, &targets, penalty)) {
                let mut dense = Array1::<f32>::zeros(rows.nrows());
                weights.iter().for_each(|&(direction, weight)| dense[direction] = weight as f32);
                let slopes = rows.dot(&(&target - &dense.dot(&rows))) * 2.0 - penalty as f32;
                for (&slope, &weight) in slopes.iter().zip(&dense) {
                    prop_assert!(weight >= 0.0 && slope < 1e-3 && (weight == 0.0 || slope > -1e-3), "{slope} {weight}");
                }
            }
        }
    }
}
