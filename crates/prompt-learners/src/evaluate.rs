use clip_core::Clip;
use datasets::Sample;
use tch::{Device, Tensor};

use crate::{Error, Learner, Result, Scorer};

/// The accuracy of each learner on at least one sample, in percent.
///
/// The learners share the decoding and every frozen block, so list those that prompt the image tower first.
pub fn accuracies(clip: &Clip, learners: &[&dyn Learner], samples: &[Sample], title: &str) -> Result<Vec<f64>> {
    let _frozen = tch::no_grad_guard();
    let scorers: Vec<Scorer> = learners.iter().map(|learner| learner.scorer()).collect();
    let predictions = clip.per_image(samples, title, |images| {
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
