//! The one training loop.

use std::time::Instant;

use clip_core::{Crop, Images, Rng};
use datasets::{Dataset, Sample};
use serde::Serialize;
use serde_json::{Map, Value};
use tch::Tensor;

use crate::{Batch, Error, Learner, Model, Optimizer, Result, Training};

/// One line of the step log.
#[derive(Clone, Debug, Serialize)]
pub struct StepRecord {
    /// Counted from 1.
    pub epoch: usize,
    /// Counted from 1 over the whole run.
    pub step: usize,
    /// The learning rate that this step applied.
    pub rate: f64,
    /// Since the end of the step before.
    pub seconds: f64,
    /// `loss`, its terms and whatever else the learner logs.
    #[serde(flatten)]
    pub figures: Map<String, Value>,
}

/// Follows a training run. `()` ignores it.
pub trait Observer {
    /// After each step.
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
    logit_scale: f64,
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
        Ok(Self { learner, optimizer, logit_scale: model.clip().logit_scale(), seed, steps: 0 })
    }

    /// Loss, gradients and update. Returns the loss and then its figures.
    pub fn step(&mut self, images: Images, labels: Tensor, rate: f64) -> Result<Vec<(&'static str, f64)>> {
        self.steps += 1;
        let rng = Rng::new("step", &[self.seed, self.steps]);
        let loss = self.learner.loss(&mut Batch { images, labels, logit_scale: self.logit_scale, rng });
        let total = loss.total().filter(|total| total.requires_grad());
        total
            .ok_or_else(|| Error::Unsuitable("with these settings no loss reaches a trainable tensor".into()))?
            .backward();
        self.optimizer.step(rate);
        Ok(loss.read())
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
        let batch = training.batch.min(data.train.len());
        let steps_per_epoch = data.train.len() / batch;
        let seed = trainer.seed;
        let jobs = (0..training.epochs)
            .flat_map(|epoch| epoch_jobs(&data.train, training, seed, epoch).take(steps_per_epoch * batch));
        let mut batches = clip.batches(jobs, batch);
        let title = format!("Training {}", self.recipe().method());
        let mut task = clip.runtime().task(&title, training.epochs * steps_per_epoch);
        let (mut kept, mut clock) = (None, Instant::now());

        for epoch in 1..=training.epochs {
            let rate = training.rate(epoch - 1);
            for batch in batches.by_ref().take(steps_per_epoch) {
                let (images, labels) = batch?;
                let labels = Tensor::from_slice(&Vec::from_iter(labels.into_iter().map(|label| label as i64)));
                let figures = trainer.step(images, labels.to_device(clip.device()), rate)?;
                let (loss, step) = (figures[0].1, trainer.steps);
                let seconds = std::mem::replace(&mut clock, Instant::now()).elapsed().as_secs_f64();
                let figures = figures.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
                observer.step(&StepRecord { epoch, step, rate, seconds, figures });
                if !loss.is_finite() {
                    return Err(Error::Diverged { loss, step, epoch });
                }
                task.advance(1, &format!("epoch {epoch}/{}, loss {loss:.3}", training.epochs));
            }
            let _frozen = tch::no_grad_guard();
            trainer.learner.end_epoch(epoch);
            if training.keep_epoch == Some(epoch) {
                kept = Some(self.snapshot());
            }
            observer.epoch()?;
        }
        let _frozen = tch::no_grad_guard();
        trainer.learner.end_training();
        Ok(kept)
    }
}

/// One epoch's images, in a fresh order and with fresh crops.
fn epoch_jobs(
    samples: &[Sample],
    training: &Training,
    seed: usize,
    epoch: usize,
) -> impl Iterator<Item = (Sample, Crop)> {
    let mut order = Vec::from_iter(samples);
    Rng::new("order", &[seed, epoch]).shuffle(&mut order);
    order.into_iter().enumerate().map(move |(position, sample)| {
        let rng = Rng::new("crop", &[seed, epoch, position]);
        (sample.clone(), Crop::Random { min_area: training.min_crop_area, rng })
    })
}
