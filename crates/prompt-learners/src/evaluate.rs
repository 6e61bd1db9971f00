//! Passes over images under the test transform.

use clip_core::{Clip, Images};
use datasets::Sample;
use tch::{Device, Tensor};

use crate::feed::{self, Crop};
use crate::{Error, Learner, Result, Scorer};

const BATCH: usize = 32;

/// The accuracy of each learner on at least one sample, in percent.
///
/// The learners share the decoding and every frozen block, so list those that prompt the image tower first.
pub fn accuracies(clip: &Clip, learners: &[&dyn Learner], samples: &[Sample], title: &str) -> Result<Vec<f64>> {
    let _frozen = tch::no_grad_guard();
    let scorers: Vec<Scorer> = learners.iter().map(|learner| learner.scorer()).collect();
    let predictions = per_image(clip, samples, title, |images| {
        let logits = Vec::from_iter(scorers.iter().map(|scorer| scorer(images).logits(clip.logit_scale())));
        let logits = Tensor::stack(&logits, 1);
        logits.argmax(2, false).masked_fill(&logits.isfinite().all_dim(2, false).logical_not(), -1)
    })?;
    let labels = Vec::from_iter(samples.iter().map(|sample| sample.label));
    let accuracy = |predictions: Vec<i64>| {
        let predictions = predictions.into_iter().map(|label| usize::try_from(label).map_err(|_| Error::NotFinite));
        Ok(metrics::accuracy(&predictions.collect::<Result<Vec<_>>>()?, &labels))
    };
    let by_learner = Vec::<Vec<i64>>::try_from(predictions.tr().to_device(Device::Cpu)).expect("labels form a matrix");
    by_learner.into_iter().map(accuracy).collect()
}

/// Frozen CLIP's features `[samples, joint width]` of at least one sample, not normalised.
pub fn frozen_features(clip: &Clip, samples: &[Sample]) -> Result<Tensor> {
    per_image(clip, samples, "Encoding images", Images::frozen_features)
}

/// Joins the rows that `compute` gives, without gradients, for each batch of at least one sample.
pub fn per_image(clip: &Clip, samples: &[Sample], title: &str, compute: impl Fn(&Images) -> Tensor) -> Result<Tensor> {
    let _frozen = tch::no_grad_guard();
    let mut task = clip.runtime().task(title, samples.len());
    let mut rows = Vec::new();
    for batch in feed::batches(clip, samples.iter().map(|sample| (sample.clone(), Crop::Center)), BATCH) {
        let (images, labels) = batch?;
        rows.push(compute(&images));
        task.advance(labels.len(), "");
    }
    Ok(Tensor::cat(&rows, 0))
}
