use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use tch::Tensor;

/// A stream of random numbers that depends on its name alone.
///
/// libtorch has one global generator, whose draws depend on the device and on what other threads do.
#[derive(Clone, Debug)]
pub struct Rng(Pcg64Mcg);

impl Rng {
    /// The stream for one `purpose` at one place in a run, such as `("crop", &[seed, epoch, position])`.
    pub fn new(purpose: &str, place: &[usize]) -> Self {
        let hash = blake3::hash(format!("{purpose} {place:?}").as_bytes());
        Self(Pcg64Mcg::from_seed(std::array::from_fn(|index| hash.as_bytes()[index])))
    }

    /// A number from `range`, all equally likely.
    pub fn between(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * self.0.random::<f64>()
    }

    /// A whole number below `limit`, which must be positive.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    /// Tells this stream, at this point, from any other.
    pub(crate) fn fingerprint(&self) -> u128 {
        self.0.clone().random()
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    /// A CPU tensor of normal values with mean zero.
    pub fn normal(&mut self, shape: &[i64], deviation: f64) -> Tensor {
        filled(shape, || self.0.sample(StandardNormal)) * deviation
    }

    /// A CPU tensor of values spread evenly between `-bound` and `bound`.
    pub fn uniform(&mut self, shape: &[i64], bound: f64) -> Tensor {
        filled(shape, || self.0.random::<f32>() * 2.0 - 1.0) * bound
    }
}

fn filled(shape: &[i64], draw: impl FnMut() -> f32) -> Tensor {
    let values: Vec<f32> = std::iter::repeat_with(draw).take(shape.iter().product::<i64>() as usize).collect();
    Tensor::from_slice(&values).view(shape)
}
