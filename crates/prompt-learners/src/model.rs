use std::cell::RefCell;
use std::collections::BTreeMap;

use clip_core::Clip;
use datasets::{Dataset, Decoding, MAX_CLASSES, Sample};
use tch::{Device, Tensor};

use crate::evaluate::scored;
use crate::parameters::Parameters;
use crate::{Classes, Error, Learner, Notes, Recipe, Result, Setup};

/// A method's tensors over one backbone, with all that is needed to use them.
pub struct Model {
    pub(crate) clip: Clip,
    pub(crate) recipe: Recipe,
    pub(crate) classes: Classes,
    pub(crate) decoding: Decoding,
    pub(crate) seed: u32,
    pub(crate) parameters: RefCell<Parameters>,
    pub(crate) notes: Notes,
    pub(crate) mean_feature: Vec<f32>,
}

impl Model {
    /// An untrained model for the classes of `data`. `seed` chooses its first weights, its batches and its crops.
    pub fn new(clip: &Clip, recipe: Recipe, data: &Dataset, seed: u32) -> Result<Self> {
        let model = Self {
            clip: clip.clone(),
            recipe,
            classes: Classes::of(data, true),
            decoding: data.decoding,
            seed,
            parameters: RefCell::default(),
            notes: Notes::default(),
            mean_feature: Vec::new(),
        };
        model.learner(&model.classes)?;
        Ok(model)
    }

    /// Binds the model's tensors to `classes`. The learner shares them, so it follows any further training.
    pub fn learner(&self, classes: &Classes) -> Result<Box<dyn Learner>> {
        if !(1..=MAX_CLASSES).contains(&classes.names.len()) {
            let count = classes.names.len();
            return Err(Error::Unsuitable(format!("there are {count} classes; a model takes 1 to {MAX_CLASSES}")));
        }
        if !classes.seen || classes.names != self.classes.names {
            self.recipe.check_scores_unseen_classes()?;
        }
        let template = self.recipe.training().template.as_ref().unwrap_or(&classes.template).clone();
        let classes = &Classes { template, ..classes.clone() };
        let parameters = &mut self.parameters.borrow_mut();
        let mut setup = Setup { clip: &self.clip, classes, parameters, seed: self.seed as usize };
        (self.recipe.method.build)(self.recipe.values(), &mut setup)
    }

    /// Whether it reads nothing of an image but frozen CLIP's feature, so that a crop bank can serve it.
    pub fn leaves_image_tower_alone(&self) -> Result<bool> {
        let learner = self.learner(&self.classes)?;
        Ok(self.clip.needs_only_features(|images| drop(learner.scorer()(images))))
    }

    /// Its backbone.
    pub fn clip(&self) -> &Clip {
        &self.clip
    }

    /// Its method and settings.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The classes that it is trained on.
    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    /// How its training images were decoded.
    pub fn decoding(&self) -> Decoding {
        self.decoding
    }

    /// The seed of its run.
    pub fn seed(&self) -> u32 {
        self.seed
    }

    /// Its concepts, and remarks on its training.
    pub fn notes(&self) -> &Notes {
        &self.notes
    }

    /// The mean over the training images of the image side of its logits. Empty before training.
    pub fn mean_feature(&self) -> &[f32] {
        &self.mean_feature
    }

    /// Its own tensors by name, not copies. The trainable ones require a gradient.
    pub fn tensors(&self) -> BTreeMap<String, Tensor> {
        self.parameters.borrow().tensors.iter().map(|(name, tensor)| (name.clone(), tensor.shallow_clone())).collect()
    }

    pub(crate) fn snapshot(&self) -> Self {
        Self {
            clip: self.clip.clone(),
            recipe: self.recipe.clone(),
            classes: self.classes.clone(),
            parameters: RefCell::new(self.parameters.borrow().snapshot()),
            notes: self.notes.clone(),
            mean_feature: self.mean_feature.clone(),
            ..*self
        }
    }

    pub(crate) fn measure_mean_feature(&mut self, samples: &[Sample]) -> Result<()> {
        let _frozen = tch::no_grad_guard();
        let learner = self.learner(&self.classes)?;
        let scorer = learner.scorer();
        let features = scored(&self.clip, samples, "Averaging the training images", |images| scorer(images).images)?;
        let mean = Vec::<f32>::try_from(features.mean_dim(0, false, None).to_device(Device::Cpu));
        self.mean_feature = mean.ok().filter(|mean| mean.iter().all(|x| x.is_finite())).ok_or(Error::NotFinite)?;
        Ok(())
    }
}
