//! Grad-CAM (Selvaraju et al., ICCV 2017) over the image tower's patches.

use clip_core::{Clip, Images};
use prompt_learners::Scorer;
use tch::Tensor;

use crate::values;

/// How strongly each patch of an image bears on one class's logit.
#[derive(Clone, Debug)]
pub struct HeatMap {
    /// The number of patches along each side.
    pub side: usize,
    /// Row by row, scaled so that the hottest patch is 1.
    pub heat: Vec<f64>,
}

/// The block whose input is read, counting from 0. Of those tried, this depth ranked validation patches best.
pub(crate) fn block(clip: &Clip) -> usize {
    clip.sizes().image.depth * 3 / 4
}

/// A map for each image, for its class in `labels`: Σ max(0, gradient × activation) over a patch's channels.
///
/// Each patch keeps its own gradient. The original averages it over all positions, which suits a convolution, but
/// in a transformer it drops the attention's choice of patches.
pub(crate) fn grad_cam(scorer: &Scorer, images: &Images, block: usize, labels: &Tensor) -> Vec<HeatMap> {
    let watching = images.watching(block);
    // Images do not affect each other, so one backward pass from the sum serves them all.
    let logits = tch::with_grad(|| scorer(&watching).logits(1.0).gather(1, &labels.unsqueeze(1), false).sum(None));
    let passes = watching.into_watched();
    // A learner may read the tower only below the block, or make a pass that its logits do not use.
    let root = tch::with_grad(|| passes.iter().fold(logits, |root, patches| root + patches.sum(None) * 0.0));
    let gradients = if passes.is_empty() { Vec::new() } else { Tensor::run_backward(&[root], &passes, false, false) };
    let heats = passes.iter().zip(gradients).map(|(patches, gradient)| gradient * patches.detach());
    let heat = heats.map(|heat| heat.relu().sum_dim_intlist(2, false, None)).reduce(|sum, heat| sum + heat);
    let heat = heat.unwrap_or_else(|| Tensor::zeros([images.count(), 1], tch::kind::FLOAT_CPU));
    let heat = &heat / heat.amax(1, true).clamp_min(f64::from(f32::MIN_POSITIVE));
    heat.unbind(0).iter().map(|row| HeatMap { side: row.numel().isqrt(), heat: values(row) }).collect()
}
