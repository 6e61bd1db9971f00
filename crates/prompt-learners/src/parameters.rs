//! The tensors that a model owns.

use std::collections::BTreeMap;

use clip_core::{Rng, TensorFile};
use tch::{Device, Kind, Tensor};

use crate::Result;

/// How a new tensor is filled.
pub enum Init {
    /// With zeros.
    Zeros,
    /// From a normal distribution of this standard deviation.
    Normal(f64),
    /// Evenly between minus and plus this bound.
    Uniform(f64),
    /// With these values, broadcast to the shape.
    Values(Tensor),
}

impl Init {
    pub(crate) fn draw(self, shape: &[i64], rng: &mut Rng) -> Tensor {
        match self {
            Self::Zeros => Tensor::zeros(shape, (Kind::Float, Device::Cpu)),
            Self::Normal(deviation) => rng.normal(shape, deviation),
            Self::Uniform(bound) => rng.uniform(shape, bound),
            Self::Values(values) => values.detach().expand(shape, false).contiguous().copy(),
        }
    }
}

/// A trainable linear map with a bias.
pub struct Affine {
    /// `[outputs, inputs]`
    pub weight: Tensor,
    /// `[outputs]`
    pub bias: Tensor,
}

impl Affine {
    /// Maps the last axis of `x`.
    pub fn apply(&self, x: &Tensor) -> Tensor {
        x.linear(&self.weight, Some(&self.bias))
    }

    /// Applies each map to its own entry along the first axis of `x`, all in one product.
    pub fn apply_each(maps: &[Self], x: &Tensor) -> Tensor {
        let stacked = |part: fn(&Self) -> &Tensor| Tensor::stack(&Vec::from_iter(maps.iter().map(part)), 0);
        let (weights, biases) = (stacked(|map| &map.weight), stacked(|map| &map.bias));
        let mut shape = x.size();
        shape.splice(shape.len() - 1.., [-1]);
        // With the weights on the left, their gradient comes out in their own layout.
        let mapped = weights.bmm(&x.flatten(1, -2).transpose(1, 2)).transpose(1, 2);
        (mapped.contiguous() + biases.unsqueeze(1)).view(shape.as_slice())
    }
}

/// Tensors by name. The trainable ones are those that require a gradient.
#[derive(Default)]
pub(crate) struct Parameters {
    pub tensors: BTreeMap<String, Tensor>,
    /// While a model is being loaded, the source of every tensor.
    pub file: Option<TensorFile>,
    /// Whether that file holds the trainable tensors alone.
    pub only_learned: bool,
}

impl Parameters {
    /// The tensor called `name`: the one handed out before, or else the file's, or else a `fresh` one.
    pub fn get(
        &mut self,
        name: &str,
        shape: &[i64],
        trainable: bool,
        device: Device,
        fresh: impl FnOnce() -> Tensor,
    ) -> Result<Tensor> {
        if let Some(known) = self.tensors.get(name) {
            assert_eq!(known.size(), shape, "tensor {name} was asked for with two shapes");
            return Ok(known.shallow_clone());
        }
        let tensor = match &mut self.file {
            Some(file) if trainable || !self.only_learned => file.take(name, shape)?,
            _ => fresh(),
        };
        let tensor = tensor.to_device(device).set_requires_grad(trainable);
        self.tensors.insert(name.to_owned(), tensor.shallow_clone());
        Ok(tensor)
    }

    /// The present values, which later training leaves alone.
    pub fn snapshot(&self) -> Self {
        let copy = |tensor: &Tensor| tensor.detach().copy().set_requires_grad(tensor.requires_grad());
        Self {
            tensors: self.tensors.iter().map(|(name, tensor)| (name.clone(), copy(tensor))).collect(),
            ..Self::default()
        }
    }
}
