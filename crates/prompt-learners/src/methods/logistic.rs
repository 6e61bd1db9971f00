//! Multinomial logistic regression by L-BFGS, with scikit-learn's objective and stopping rule.

use std::collections::VecDeque;

use tch::{Kind, Tensor};

const MAX_ITERATIONS: usize = 1000;
const GRADIENT_TOLERANCE: f64 = 1e-4;
const HISTORY: usize = 10;
const MAX_HALVINGS: i32 = 50;
/// A step must gain this share of what the slope promises.
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// Appends the constant input that the bias multiplies.
pub(crate) fn with_bias_input(features: &Tensor) -> Tensor {
    Tensor::cat(&[features, &features.narrow(1, 0, 1).ones_like()], 1)
}

/// `[classes, width + 1]` weights, the bias last, that minimise ½‖W‖² + γ·Σ cross-entropy. The bias is not penalised.
pub(crate) fn fit(features: &Tensor, labels: &Tensor, classes: i64, gamma: f64) -> Tensor {
    let inputs = with_bias_input(features).to_kind(Kind::Double);
    let (samples, width) = inputs.size2().expect("features form a matrix");
    let targets = labels.one_hot(classes).to_kind(Kind::Double);
    // The objective is divided by γ·n, which is the scale that the tolerance refers to.
    let penalty = inputs.get(0).full_like(1.0 / (gamma * samples as f64));
    let _ = penalty.get(width - 1).zero_();
    let objective = |weights: &Tensor| {
        let log_odds = inputs.matmul(&weights.tr()).log_softmax(1, None);
        let value = dot(&(weights * &penalty), weights) / 2.0 - dot(&log_odds, &targets) / samples as f64;
        (value, (log_odds.exp() - &targets).tr().matmul(&inputs) / samples + weights * &penalty)
    };
    minimise(objective, Tensor::zeros([classes, width], (Kind::Double, inputs.device()))).to_kind(Kind::Float)
}

fn dot(a: &Tensor, b: &Tensor) -> f64 {
    a.flatten(0, -1).dot(&b.flatten(0, -1)).double_value(&[])
}

/// A step, the change of the gradient over it, and their inner product.
type Curvature = (Tensor, Tensor, f64);

/// For a convex `objective`, which gives its value and its gradient.
fn minimise(objective: impl Fn(&Tensor) -> (f64, Tensor), mut point: Tensor) -> Tensor {
    let (mut value, mut gradient) = objective(&point);
    let mut history = VecDeque::<Curvature>::new();
    for _ in 0..MAX_ITERATIONS {
        if gradient.abs().max().double_value(&[]) <= GRADIENT_TOLERANCE {
            break;
        }
        let direction = -newton_step(&gradient, &history);
        let slope = dot(&direction, &gradient);
        let accepted = (0..MAX_HALVINGS).map(|halvings| 0.5f64.powi(halvings)).find_map(|length| {
            let step = &direction * length;
            let (new_value, new_gradient) = objective(&(&point + &step));
            (new_value <= value + SUFFICIENT_DECREASE * length * slope).then_some((step, new_value, new_gradient))
        });
        let Some((step, new_value, new_gradient)) = accepted else { break };
        point += &step;
        let change = &new_gradient - &gradient;
        (value, gradient) = (new_value, new_gradient);
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            history.push_front((step, change, curvature));
            history.truncate(HISTORY);
        }
    }
    point
}

/// The gradient times the inverse Hessian that `history`, newest first, implies: the two-loop recursion.
fn newton_step(gradient: &Tensor, history: &VecDeque<Curvature>) -> Tensor {
    let mut step = gradient.copy();
    let shares = Vec::from_iter(history.iter().map(|(past_step, change, curvature)| {
        let share = dot(past_step, &step) / curvature;
        step -= change * share;
        share
    }));
    step *= history
        .front()
        .map_or(dot(gradient, gradient).powf(-0.5), |(_, change, curvature)| curvature / dot(change, change));
    for ((past_step, change, curvature), share) in history.iter().zip(shares).rev() {
        step += past_step * (share - dot(change, &step) / curvature);
    }
    step
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected rows are `coef_` and `intercept_` of scikit-learn's `LogisticRegression(C=2, tol=1e-10)`.
    #[test]
    fn the_weights_are_scikit_learns() {
        let features = (Tensor::arange(24, tch::kind::FLOAT_CPU).square() * 0.37).sin().view([12, 2]) * 2.0;
        let labels = Tensor::from_slice(&[0i64, 1, 2, 0, 1, 2, 0, 0, 1, 2, 0, 0]);
        let expected = Tensor::from_slice2(&[
            [0.07706, 0.02883, 0.7113],
            [0.31501, -0.74698, -0.14027],
            [-0.39207, 0.71816, -0.57103],
        ])
        .to_kind(Kind::Float);
        assert!(fit(&features, &labels, 3, 2.0).allclose(&expected, 0.0, 1e-3, false));
    }
}
