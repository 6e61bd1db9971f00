//! What a method has to provide.

use clip_core::{Images, Rng, unit};
use datasets::{Dataset, Sample};
use sae_concepts::Concept;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::{Loss, Released, Result, Selection, Setup, Shapes};

/// How a learner is named, configured and built.
pub trait Method: Learner + Sized + 'static {
    /// Its name on the command line and in model files.
    const NAME: &'static str;

    /// Its default recipes, as TOML: see [`Recipe`](crate::Recipe).
    const RECIPES: &'static str = "";

    /// The settings that name a file or a folder of files. Their contents are part of a run's identity.
    const FILES: &[&str] = &[];

    /// A struct whose fields are the keys of `--set`, beside those of [`Training`](crate::Training).
    type Settings: Serialize + DeserializeOwned + Default;

    /// Checks the settings, asks `setup` for the tensors, and prepares the texts of `setup`'s classes.
    ///
    /// It is called once for each list of classes, and each call gets the same tensors. It must be cheap, and must
    /// work with the training data gone: anything else belongs in [`Learner::prepare`].
    fn new(settings: Self::Settings, setup: &mut Setup) -> Result<Self>;

    /// What the tensors of its released trainer's checkpoints say about the settings, if it has such a trainer.
    fn released(_checkpoint: &Shapes) -> Option<Released> {
        None
    }

    /// Whether it can score classes that it was not trained on.
    fn scores_unseen_classes(_settings: &Self::Settings) -> bool {
        true
    }
}

/// A method's tensors, bound to one list of classes.
pub trait Learner {
    /// Computes what does not depend on the images, and returns the function that scores them.
    fn scorer(&self) -> Scorer<'_>;

    /// The training loss. The default is the cross-entropy of the scorer's logits.
    ///
    /// What one step leaves for the next belongs in [`Setup::state`], or a resumed run would lose it.
    fn loss(&mut self, batch: &mut Batch) -> Loss {
        batch.classification_loss(&self.scorer()(&batch.images))
    }

    /// Called before the first step, without gradients, to derive from the data whatever training needs.
    fn prepare(&mut self, _data: &Dataset, _rng: &mut Rng) -> Result<Notes> {
        Ok(Notes::default())
    }

    /// Fails if [`Learner::prepare`] would miss a file. It is called before any run of an experiment trains.
    fn check_files(&self, _data: &Dataset) -> Result<()> {
        Ok(())
    }

    /// Fails if something that the method builds on, such as a concept source, has seen these test images.
    fn check_unseen(&self, _test_images: &[Sample]) -> Result<()> {
        Ok(())
    }

    /// How its tokens draw on a dictionary of concepts, if they do.
    fn selection(&self) -> Option<Selection> {
        None
    }

    /// Called without gradients after each epoch, which counts from 1.
    fn end_epoch(&mut self, _epoch: usize) {}

    /// Called without gradients after the last epoch.
    fn end_training(&mut self) {}
}

/// Scores a batch of images against a learner's classes.
pub type Scorer<'a> = Box<dyn Fn(&Images) -> Scores + 'a>;

/// The scorer of a method that leaves the image tower alone, given its class features `[classes, joint width]`.
pub fn against_frozen_images(classes: Tensor) -> Scorer<'static> {
    Box::new(move |images| Scores::new(&unit(&images.frozen_features()), &classes))
}

/// The two sides of the logits, which are CLIP's logit scale times their inner products.
pub struct Scores {
    /// `[images, width]`
    pub images: Tensor,
    /// `[classes, width]`, or `[images, classes, width]` if they depend on the image.
    pub classes: Tensor,
}

impl Scores {
    /// Pairs the two sides.
    pub fn new(images: &Tensor, classes: &Tensor) -> Self {
        Self { images: images.shallow_clone(), classes: classes.shallow_clone() }
    }

    /// `[images, classes]`
    pub fn logits(&self, scale: f64) -> Tensor {
        (&self.images * scale).unsqueeze(1).matmul(&self.classes.transpose(-2, -1)).squeeze_dim(1)
    }
}

/// The input of one training step.
pub struct Batch {
    /// The augmented images.
    pub images: Images,
    /// Their classes, `[images]`.
    pub labels: Tensor,
    /// CLIP's factor from cosines to logits.
    pub logit_scale: f64,
    /// Counted from 1 over the whole run.
    pub step: usize,
    /// Random numbers that depend only on the run's seed and the step.
    pub rng: Rng,
}

impl Batch {
    /// The mean cross-entropy of `scores` against the labels.
    pub fn cross_entropy(&self, scores: &Scores) -> Tensor {
        scores.logits(self.logit_scale).cross_entropy_for_logits(&self.labels)
    }

    /// A loss whose first term is that cross-entropy.
    pub fn classification_loss(&self, scores: &Scores) -> Loss {
        Loss::default().plus("cross_entropy", 1.0, self.cross_entropy(scores))
    }
}

/// What a reader of a model or a result should know. It is stored with both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// The dictionary that the prompts are made from, strongest first.
    pub concepts: Vec<Concept>,
    /// Sentences on choices that were made for the user.
    pub remarks: Vec<String>,
}
