//! Learners on labelled images, under the test transform.

use clip_core::{Clip, Images};
use datasets::Sample;
use tch::{Device, Tensor};

use crate::{Error, Learner, Result, Scorer};

/// Cached features are scored this many at a time, since some methods encode every class for each image.
const FEATURES_AT_ONCE: i64 = 32;

/// The accuracy of each learner on at least one sample, in percent.
///
/// The learners share the decoding and every frozen block, so list those that prompt the image tower first.
pub fn accuracies(clip: &Clip, learners: &[&dyn Learner], samples: &[Sample], title: &str) -> Result<Vec<f64>> {
    let labels = Vec::from_iter(samples.iter().map(|sample| sample.label));
    Ok(predictions(clip, learners, samples, title)?.iter().map(|found| metrics::accuracy(found, &labels)).collect())
}

/// For each learner, each sample's top class.
pub fn predictions(clip: &Clip, learners: &[&dyn Learner], samples: &[Sample], title: &str) -> Result<Vec<Vec<usize>>> {
    let _frozen = tch::no_grad_guard();
    let scorers: Vec<Scorer> = learners.iter().map(|learner| learner.scorer()).collect();
    let top = scored(clip, samples, title, |images| {
        let logits = Vec::from_iter(scorers.iter().map(|scorer| scorer(images).logits(clip.logit_scale())));
        let logits = Tensor::stack(&logits, 1);
        logits.argmax(2, false).masked_fill(&logits.isfinite().all_dim(2, false).logical_not(), -1)
    })?;
    let by_learner = Vec::<Vec<i64>>::try_from(top.tr().to_device(Device::Cpu)).expect("labels form a matrix");
    let finite = |label: i64| usize::try_from(label).map_err(|_| Error::NotFinite);
    by_learner.into_iter().map(|labels| labels.into_iter().map(finite).collect()).collect()
}

/// Joins the rows that `score` gives for each batch. If it needs only frozen features, they come through the cache.
pub(crate) fn scored(
    clip: &Clip,
    samples: &[Sample],
    title: &str,
    score: impl Fn(&Images) -> Tensor,
) -> Result<Tensor> {
    if !clip.needs_only_features(|images| drop(score(images))) {
        return Ok(clip.per_image(samples, title, score)?);
    }
    let features = clip.encode_images(samples)?;
    let (mut task, _frozen) = (clip.runtime().task(title, samples.len()), tch::no_grad_guard());
    let rows = features.split(FEATURES_AT_ONCE, 0).into_iter().map(|features| {
        let rows = score(&clip.encoded_images(&features));
        task.advance(rows.size()[0] as usize, "");
        rows
    });
    Ok(Tensor::cat(&Vec::from_iter(rows), 0))
}
