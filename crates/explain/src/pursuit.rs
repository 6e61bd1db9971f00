//! Writes a vector as a weighted sum of a few directions out of many.

use tch::{Kind, Tensor};

/// Keeps the fit solvable when chosen directions coincide. Beside a unit diagonal it changes nothing else.
const RIDGE: f64 = 1e-6;

/// The chosen directions and their weights, each `[targets, count]`.
pub(crate) struct Sparse {
    pub indices: Tensor,
    pub weights: Tensor,
}

/// Approximates each row of `targets` by `count` different unit rows of `directions`. `count` must be positive.
///
/// This is orthogonal matching pursuit: take the direction that best matches what is left, then fit all weights
/// again. A match must point the same way, so that a word says what an image has more of, not what it lacks.
pub(crate) fn pursue(targets: &Tensor, directions: &Tensor, count: i64) -> Sparse {
    let none = |kind| Tensor::zeros([targets.size()[0], 0], (kind, targets.device()));
    let mut sparse = Sparse { indices: none(Kind::Int64), weights: none(Kind::Float) };
    let mut rest = targets.shallow_clone();
    for taken in 1..=count {
        let matches = rest.matmul(&directions.tr()).scatter_value(1, &sparse.indices, f64::NEG_INFINITY);
        let indices = Tensor::cat(&[sparse.indices, matches.argmax(1, true)], 1);
        let chosen = directions.index(&[Some(&indices)]).to_kind(Kind::Double);
        let gram = chosen.matmul(&chosen.transpose(1, 2)) + Tensor::eye(taken, (Kind::Double, chosen.device())) * RIDGE;
        let weights = Tensor::linalg_solve(&gram, &chosen.matmul(&targets.to_kind(Kind::Double).unsqueeze(2)), true);
        rest = targets - (chosen * &weights).sum_dim_intlist(1, false, None).to_kind(Kind::Float);
        sparse = Sparse { indices, weights: weights.squeeze_dim(2).to_kind(Kind::Float) };
    }
    sparse
}

#[cfg(test)]
mod tests {
    use clip_core::{Rng, unit};

    use super::*;

    #[test]
    fn a_sparse_sum_is_recovered() {
        let directions = unit(&Rng::new("directions", &[]).normal(&[200, 64], 1.0));
        let target = directions.get(7) * 3.0 + directions.get(150) * 2.0 + directions.get(42);
        let Sparse { indices, weights } = pursue(&target.unsqueeze(0), &directions, 3);
        assert!(indices.equal(&Tensor::from_slice2(&[[7i64, 150, 42]])));
        assert!(weights.allclose(&Tensor::from_slice2(&[[3f32, 2.0, 1.0]]), 0.0, 1e-5, false));
    }

    #[test]
    fn a_zero_target_and_equal_directions_give_finite_weights() {
        let directions = unit(&Tensor::ones([5, 8], tch::kind::FLOAT_CPU));
        let targets = Tensor::stack(&[directions.get(0) * 0.0, directions.get(0) * 2.0], 0);
        let sums = pursue(&targets, &directions, 4).weights.sum_dim_intlist(1, false, None);
        assert!(sums.allclose(&Tensor::from_slice(&[0f32, 2.0]), 0.0, 1e-5, false));
    }
}
