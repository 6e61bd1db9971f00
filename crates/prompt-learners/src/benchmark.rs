//! The trainer's and the evaluator's own work on made-up input, for timing.

use clip_core::{Clip, RandomClip, Rng};
use datasets::{Dataset, Role, Sample};
use sae_concepts::Vocabulary;
use tch::{Device, Tensor};

use crate::trainer::Trainer;
use crate::{Error, Model, Recipe, Result, within};

/// Class names take this many tokens, in turn.
const NAME_LENGTHS: [usize; 4] = [1, 2, 3, 2];
/// Enough for a learner's preparation, which is not timed.
const PREPARATION_IMAGES: usize = 8;
const RATE: f64 = 1e-4;

/// A CLIP with the sizes of a built-in backbone and random weights, for a machine that cannot download the real one.
pub fn random_clip(backbone: &str) -> Result<RandomClip> {
    let words = Vocabulary::built_in();
    let words = words.entries().iter().map(String::as_str).chain(["a", "of", "."]);
    RandomClip::like(backbone, words).ok_or_else(|| {
        Error::Unsuitable(format!("random weights come in the sizes of vit-b16, vit-b32 and vit-l14, not {backbone}"))
    })
}

/// What to time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Loss, gradients and the optimiser's update.
    Train,
    /// Predictions, with whatever does not depend on the images computed beforehand.
    Eval,
}

/// Errors of one training step, each as a share of the reference's size.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Deviation {
    /// Of the loss.
    pub loss: f64,
    /// Of all gradients, taken as one vector.
    pub gradient: f64,
}

/// A model and one batch of decoded pixels, which count as new at every repetition.
pub struct Workload {
    clip: Clip,
    trainer: Trainer,
    /// The model's own, not copies.
    tensors: Vec<Tensor>,
    pixels: Tensor,
    labels: Tensor,
}

impl Workload {
    /// The recipe's batch against `classes` classes whose names share no token.
    pub fn new(clip: &Clip, recipe: Recipe, classes: usize) -> Result<Self> {
        let words = Vocabulary::built_in();
        within("classes", classes, 1..=words.entries().len())?;
        let names = words.entries()[..classes].iter().zip(NAME_LENGTHS.iter().cycle());
        let mut data = Dataset::open("demo", None, Role::TrainAndTest)?;
        data.classes = names.map(|(word, &length)| vec![word.as_str(); length].join(" ")).collect();
        for samples in [&mut data.train, &mut data.val] {
            let relabel = |(index, sample): (usize, Sample)| Sample { label: index % classes, ..sample };
            *samples = samples.drain(..).take(PREPARATION_IMAGES).enumerate().map(relabel).collect();
        }
        let (batch, size) = (recipe.training().batch as i64, clip.preprocessing().size.into());
        let mut rng = Rng::new("workload", &[]);
        let labels = Vec::from_iter((0..batch).map(|_| rng.below(classes) as i64));
        let mut model = Model::new(clip, recipe, &data, 1)?;
        Ok(Self {
            clip: clip.clone(),
            trainer: Trainer::new(&mut model, &data)?,
            tensors: model.tensors().into_values().collect(),
            pixels: rng.normal(&[batch, 3, size, size], 1.0).to_device(clip.device()),
            labels: Tensor::from_slice(&labels).to_device(clip.device()),
        })
    }

    /// How far its first step lies from that of `reference`: the same recipe, on another device or at another precision.
    pub fn deviation_from(mut self, mut reference: Self) -> Result<Deviation> {
        // Preparation ranks concepts, and rounding may order near ties differently.
        self.tensors.iter().zip(&reference.tensors).for_each(|(own, theirs)| own.detach().copy_(&theirs.detach()));
        let [(loss, gradient), (exact_loss, exact_gradient)] = [self.differentiate()?, reference.differentiate()?];
        Ok(Deviation {
            loss: ((loss - exact_loss) / exact_loss).abs(),
            gradient: ((gradient - &exact_gradient).norm() / exact_gradient.norm()).double_value(&[]),
        })
    }

    fn differentiate(&mut self) -> Result<(f64, Tensor)> {
        let loss =
            self.trainer.differentiate(self.clip.normalised_images(&self.pixels), self.labels.shallow_clone())?;
        let gradients = self.tensors.iter().map(Tensor::grad).filter(Tensor::defined).map(|grad| grad.flatten(0, -1));
        Ok((loss.read()[0].1, Tensor::cat(&Vec::from_iter(gradients), 0).to_device(Device::Cpu)))
    }

    /// A function that does one batch of `work` and waits for its result.
    pub fn repeater(&mut self, work: Work) -> Box<dyn FnMut() -> Result<()> + '_> {
        let Self { clip, trainer, pixels, labels, .. } = self;
        if work == Work::Train {
            return Box::new(|| {
                std::hint::black_box(
                    trainer.step(clip.normalised_images(pixels), labels.shallow_clone(), RATE)?.read(),
                );
                Ok(())
            });
        }
        let _frozen = tch::no_grad_guard();
        let scorer = trainer.learner.scorer();
        Box::new(move || {
            let _frozen = tch::no_grad_guard();
            let logits = scorer(&clip.normalised_images(pixels)).logits(clip.logit_scale());
            std::hint::black_box(logits.argmax(1, false).sum(None).int64_value(&[]));
            Ok(())
        })
    }
}
