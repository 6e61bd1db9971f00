//! What a method is given to build itself from.

use clip_core::{Clip, Rng, Text};
use datasets::Dataset;
use tch::Tensor;

use crate::parameters::Parameters;
use crate::{Affine, Error, Init, Result};

/// A list of classes to tell apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Classes {
    /// Their names as the user wrote them, by label.
    pub names: Vec<String>,
    /// A sentence with `{}` for the name.
    pub template: String,
    /// Whether they are the task that the model was trained on. Some methods score others by another rule.
    pub seen: bool,
}

impl Classes {
    /// The classes and the template of `data`.
    pub fn of(data: &Dataset, seen: bool) -> Self {
        Self { names: data.classes.clone(), template: data.template.clone(), seen }
    }

    /// The names as they go into a text: with spaces for underscores.
    pub fn spoken_names(&self) -> impl Iterator<Item = String> {
        self.names.iter().map(|name| name.replace('_', " "))
    }

    /// One sentence for each class, from the task's own template.
    pub fn prompts(&self) -> Vec<String> {
        self.spoken_names().map(|name| self.template.replace("{}", &name)).collect()
    }

    /// One text for each class: `template` with the name in place of `{}`.
    pub fn texts(&self, clip: &Clip, template: &str) -> Result<Vec<Text>> {
        let text = |(name, spoken): (&String, String)| {
            clip.tokenize(&template.replace("{}", &spoken)).map_err(|cause| Error::class(name, cause))
        };
        self.names.iter().zip(self.spoken_names()).map(text).collect()
    }
}

/// Hands a method its backbone, its classes and its tensors.
///
/// A tensor is made on the first request for its name, or read from the model file when one is being loaded.
pub struct Setup<'a> {
    /// The frozen backbone.
    pub clip: &'a Clip,
    /// The classes to score.
    pub classes: &'a Classes,
    pub(crate) parameters: &'a mut Parameters,
    pub(crate) seed: usize,
}

impl Setup<'_> {
    /// One text for each class: `template` with the name in place of `{}`.
    pub fn texts(&self, template: &str) -> Result<Vec<Text>> {
        self.classes.texts(self.clip, template)
    }

    /// One text for each class, from the task's own template.
    pub fn templated_texts(&self) -> Result<Vec<Text>> {
        self.texts(&self.classes.template)
    }

    /// A tensor that the optimiser trains and the model file holds.
    pub fn learned(&mut self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        self.drawn_as(name, name, shape, init)
    }

    /// A tensor that the model file holds but the optimiser ignores. It starts at zero; change it in place.
    pub fn state(&mut self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let mut rng = self.rng(name);
        self.parameters.get(name, shape, false, self.clip.device(), || Init::Zeros.draw(shape, &mut rng))
    }

    /// A learned linear map, stored as `{name}.weight` and `{name}.bias`, which starts as PyTorch's does.
    pub fn affine(&mut self, name: &str, inputs: i64, outputs: i64) -> Result<Affine> {
        self.affine_drawn_as(name, name, inputs, outputs)
    }

    /// Maps of these `names` that start as copies of one draw, and are then trained apart.
    pub fn equal_affines(
        &mut self,
        names: impl Iterator<Item = String>,
        inputs: i64,
        outputs: i64,
    ) -> Result<Vec<Affine>> {
        let names = Vec::from_iter(names);
        names.iter().map(|name| self.affine_drawn_as(name, &names[0], inputs, outputs)).collect()
    }

    /// Random numbers that depend only on the run's seed and `purpose`.
    pub fn rng(&self, purpose: &str) -> Rng {
        Rng::new(purpose, &[self.seed])
    }

    fn affine_drawn_as(&mut self, name: &str, twin: &str, inputs: i64, outputs: i64) -> Result<Affine> {
        let mut part = |part: &str, shape: &[i64]| {
            let init = Init::Uniform((inputs as f64).powf(-0.5));
            self.drawn_as(&format!("{name}.{part}"), &format!("{twin}.{part}"), shape, init)
        };
        Ok(Affine { weight: part("weight", &[outputs, inputs])?, bias: part("bias", &[outputs])? })
    }

    fn drawn_as(&mut self, name: &str, twin: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        let mut rng = self.rng(twin);
        self.parameters.get(name, shape, true, self.clip.device(), || init.draw(shape, &mut rng))
    }
}
