//! SGD and AdamW as PyTorch defines them. tch's own cannot give up their state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tch::Tensor;

const MOMENTUM: f64 = 0.9;
const BETAS: (f64, f64) = (0.9, 0.999);
const EPSILON: f64 = 1e-8;

/// Which optimiser trains a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    /// SGD with momentum 0.9, and weight decay added to the gradient.
    Sgd,
    /// AdamW with betas 0.9 and 0.999.
    AdamW,
}

/// Updates tensors from their gradients.
pub struct Optimizer {
    algorithm: Algorithm,
    weight_decay: f64,
    slots: Vec<Slot>,
    steps: usize,
}

struct Slot {
    name: String,
    weights: Tensor,
    /// SGD's velocity, or AdamW's mean gradient and mean squared gradient.
    moments: Vec<Tensor>,
}

impl Optimizer {
    /// An optimiser for those of `tensors` that require a gradient.
    pub fn new(algorithm: Algorithm, weight_decay: f64, tensors: &BTreeMap<String, Tensor>) -> Self {
        let moments = if algorithm == Algorithm::Sgd { 1 } else { 2 };
        let slots = tensors.iter().filter(|(_, weights)| weights.requires_grad()).map(|(name, weights)| Slot {
            name: name.clone(),
            weights: weights.shallow_clone(),
            moments: (0..moments).map(|_| weights.zeros_like()).collect(),
        });
        Self { algorithm, weight_decay, slots: slots.collect(), steps: 0 }
    }

    /// Whether there is nothing to train.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Takes one step and clears the gradients. A tensor that no loss has reached is left alone.
    pub fn step(&mut self, rate: f64) {
        let _frozen = tch::no_grad_guard();
        self.steps += 1;
        let steps = self.steps as f64;
        // tch's `add_` takes no factor, so a scaled sum in one pass is `addcmul_` with a scalar tensor.
        let scalar = |value: f64| Tensor::from(value as f32);
        for Slot { weights, moments, .. } in &mut self.slots {
            let mut gradient = weights.grad();
            if !gradient.defined() {
                continue;
            }
            match &mut moments[..] {
                [velocity] => {
                    *velocity *= MOMENTUM;
                    *velocity += &gradient;
                    let _ = velocity.addcmul_(weights, &scalar(self.weight_decay));
                    let _ = weights.addcmul_(velocity, &scalar(-rate));
                }
                [mean, square] => {
                    let _ = mean.lerp_(&gradient, 1.0 - BETAS.0);
                    let _ = square.lerp_(&gradient.square_(), 1.0 - BETAS.1);
                    // The bias corrections move into the two constants, which saves passes over the tensor.
                    let root_correction = (1.0 - BETAS.1.powf(steps)).sqrt();
                    let mut divisor = square.sqrt_out(&gradient);
                    divisor += EPSILON * root_correction;
                    *weights *= 1.0 - rate * self.weight_decay;
                    let step = -rate * root_correction / (1.0 - BETAS.0.powf(steps));
                    let _ = weights.addcmul_(&mean.div_out(&gradient, &divisor), &scalar(step));
                }
                _ => unreachable!("{:?} keeps one or two moments", self.algorithm),
            }
            let _ = gradient.zero_();
        }
    }

    /// Counts `steps` as taken. With the values of [`Optimizer::state`], that is all there is to restore.
    pub fn resume_after(&mut self, steps: usize) {
        self.steps = steps;
    }

    /// Its own moments by name, not copies: save them, or copy saved ones into them.
    pub fn state(&self) -> BTreeMap<String, Tensor> {
        let mut state = BTreeMap::new();
        for Slot { name, moments, .. } in &self.slots {
            state.extend(
                moments.iter().zip(1..).map(|(moment, n)| (format!("{name}.moment{n}"), moment.shallow_clone())),
            );
        }
        state
    }
}
