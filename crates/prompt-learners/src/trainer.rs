//! The one training loop.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clip_core::{Clip, Images, Rng, upload};
use datasets::Dataset;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tch::Tensor;

use crate::checkpoint::Checkpoint;
use crate::training_batches::training_batches;
use crate::{Batch, Error, Learner, Loss, Model, Optimizer, Result, Training};

/// The bytes of activations that a step keeps. Passes beyond that are run twice.
const CPU_ACTIVATIONS: usize = 3 << 30;
const GPU_ACTIVATIONS: usize = 6 << 30;
/// Reading a loss makes the program wait for a GPU, which then waits for the program. So quick steps are read together.
const READ_EVERY: Duration = Duration::from_millis(200);

/// One line of the step log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    /// Counted from 1.
    pub epoch: usize,
    /// Counted from 1 over the whole run.
    pub step: usize,
    /// The learning rate that this step applied.
    pub rate: f64,
    /// Since the end of the step before. Quick steps are timed together, and each gets their mean.
    pub seconds: f64,
    /// `loss`, its terms and whatever else the learner logs.
    #[serde(flatten)]
    pub figures: Map<String, Value>,
}

/// Follows a training run. `()` ignores it.
pub trait Observer {
    /// A file in which the run may save its state now and then, and from which the same run then goes on.
    /// Remove it once the model is saved.
    fn checkpoint(&self) -> Option<PathBuf> {
        None
    }

    /// After each step. A resumed run first repeats the records of its earlier steps.
    fn step(&mut self, _record: &StepRecord) {}

    /// After each epoch. An error stops the run.
    fn epoch(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Observer for () {}

/// A learner ready for its steps.
pub(crate) struct Trainer {
    pub learner: Box<dyn Learner>,
    pub optimizer: Optimizer,
    clip: Clip,
    seed: usize,
    steps: usize,
}

impl Trainer {
    /// Lets the learner prepare itself on `data`, and keeps its notes with the model.
    pub fn new(model: &mut Model, data: &Dataset) -> Result<Self> {
        if data.train.is_empty() || data.classes != model.classes().names {
            return Err(Error::Unsuitable(format!("{} has no training images of the model's classes", data.id)));
        }
        let seed = model.seed() as usize;
        let mut learner = model.learner(model.classes())?;
        let mut notes = {
            let _frozen = tch::no_grad_guard();
            learner.prepare(data, &mut Rng::new("prepare", &[seed]))?
        };
        notes.remarks.extend_from_slice(model.recipe().remarks());
        model.notes = notes;
        let Training { optimizer, weight_decay, .. } = *model.recipe().training();
        let optimizer = Optimizer::new(optimizer, weight_decay, &model.tensors());
        Ok(Self { learner, optimizer, clip: model.clip().clone(), seed, steps: 0 })
    }

    /// The next step's loss, whose gradient is left in the model's tensors. Nothing is read from the device.
    pub fn differentiate(&mut self, images: Images, labels: Tensor) -> Result<Loss> {
        self.steps += 1;
        let (rng, logit_scale) = (Rng::new("step", &[self.seed, self.steps]), self.clip.logit_scale());
        let tape = self.clip.tape(if self.clip.device().is_cuda() { GPU_ACTIVATIONS } else { CPU_ACTIVATIONS });
        let loss = self.learner.loss(&mut Batch { images, labels, logit_scale, step: self.steps, rng });
        let unreached = || Error::Unsuitable("with these settings no loss reaches a trainable tensor".into());
        tape.backward(loss.total().filter(|total| total.requires_grad()).ok_or_else(unreached)?);
        Ok(loss.detached())
    }

    /// Loss, gradients and update.
    pub fn step(&mut self, images: Images, labels: Tensor, rate: f64) -> Result<Loss> {
        self.differentiate(images, labels).inspect(|_| self.optimizer.step(rate))
    }
}

impl Model {
    /// Trains on `data.train` by the recipe. Returns the model of the recipe's `keep_epoch`, if it has one.
    pub fn train(&mut self, data: &Dataset, observer: &mut dyn Observer) -> Result<Option<Model>> {
        let mut trainer = Trainer::new(self, data)?;
        let mut kept = if trainer.optimizer.is_empty() { None } else { self.run_epochs(&mut trainer, data, observer)? };
        for model in std::iter::once(self).chain(&mut kept) {
            model.measure_mean_feature(&data.train)?;
        }
        Ok(kept)
    }

    fn run_epochs(&self, trainer: &mut Trainer, data: &Dataset, observer: &mut dyn Observer) -> Result<Option<Model>> {
        let (clip, training) = (self.clip(), self.recipe().training());
        let (_, steps_per_epoch) = training.epoch_shape(data.train.len());
        let steps = training.epochs * steps_per_epoch;
        let mut checkpoint = observer.checkpoint().map(|path| Checkpoint::new(path, self, data)).transpose()?;
        let resumed = checkpoint.as_ref().and_then(|checkpoint| checkpoint.restore(self, &mut trainer.optimizer));
        let (mut log, mut kept) = resumed.unwrap_or_default();
        log.iter().for_each(|record| observer.step(record));
        trainer.steps = log.len();

        let batches = training_batches(self, &data.train, trainer.steps)?;
        let mut task = clip.runtime().task(&format!("Training {}", self.recipe().method()), steps - trainer.steps);
        let (mut clock, mut unread) = (Instant::now(), Vec::new());
        for batch in batches {
            let ((images, labels), epoch) = (batch?, trainer.steps / steps_per_epoch + 1);
            let labels = Tensor::from_slice(&Vec::from_iter(labels.into_iter().map(|label| label as i64)));
            let rate = training.rate(epoch - 1);
            unread.push(trainer.step(images, upload(&labels, clip.device()), rate)?);
            let step = trainer.steps;
            if !step.is_multiple_of(steps_per_epoch) && clock.elapsed() < READ_EVERY {
                continue;
            }
            let read = Vec::from_iter(unread.drain(..).map(|loss| loss.read()));
            let seconds = std::mem::replace(&mut clock, Instant::now()).elapsed().as_secs_f64() / read.len() as f64;
            for figures in read {
                let (loss, step) = (figures[0].1, log.len() + 1);
                let figures = figures.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
                log.push(StepRecord { epoch, step, rate, seconds, figures });
                observer.step(&log[step - 1]);
                if !loss.is_finite() {
                    return Err(Error::Diverged { loss, step, epoch });
                }
                task.advance(1, &format!("epoch {epoch}/{}, loss {loss:.3}", training.epochs));
            }

            let _frozen = tch::no_grad_guard();
            if step.is_multiple_of(steps_per_epoch) {
                trainer.learner.end_epoch(epoch);
                if training.keep_epoch == Some(epoch) {
                    kept = Some(self.snapshot());
                }
                observer.epoch()?;
            }
            if step == steps {
                trainer.learner.end_training();
            } else if let Some(checkpoint) = &mut checkpoint {
                checkpoint.save_if_due(self, &trainer.optimizer, &log, kept.as_ref());
            }
        }
        Ok(kept)
    }
}
