use clip_core::{Rng, unit};
use serde::{Deserialize, Serialize};
use tch::Tensor;

/// Whose activations rank the concepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    /// The training images'.
    Vision,
    /// The class prompts'.
    Text,
    /// Both.
    Unified,
}

/// One entry of a [`Dictionary`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concept {
    /// What it is called.
    pub name: String,
    /// Its mean activation on the task. Zero if it never fired and only fills the dictionary.
    pub activation: f64,
}

/// The concepts that a task activates most, strongest first.
pub struct Dictionary {
    /// Their names and activations.
    pub concepts: Vec<Concept>,
    /// Their unit directions, `[concepts, width]`.
    pub directions: Tensor,
}

impl Dictionary {
    /// The `size` rows of `directions` with the highest `activations`. Ties go to the lower index.
    pub(crate) fn top(size: usize, activations: &[f64], names: &[String], directions: &Tensor) -> Self {
        let mut order = Vec::from_iter(0..activations.len());
        order.sort_by(|&a, &b| activations[b].total_cmp(&activations[a]));
        order.truncate(size);
        let rows = Tensor::from_slice(&Vec::from_iter(order.iter().map(|&index| index as i64)));
        Self {
            concepts: order.iter().map(|&i| Concept { name: names[i].clone(), activation: activations[i] }).collect(),
            directions: directions.index_select(0, &rows.to_device(directions.device())),
        }
    }

    /// Directions that mean nothing: the control that shows what real concepts add.
    pub fn random(size: usize, width: i64, rng: &mut Rng) -> Self {
        Self {
            concepts: (0..size).map(|index| Concept { name: format!("random {index}"), activation: 0.0 }).collect(),
            directions: unit(&rng.normal(&[size as i64, width], 1.0)),
        }
    }
}
