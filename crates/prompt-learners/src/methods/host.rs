//! Methods whose prompts for both towers are maps of one set of source tokens, which a wrapper can change.

use clip_core::Images;
use tch::Tensor;

use crate::{Batch, Loss, Method, Scorer, Scores};

/// A method, with its source tokens apart from what it does with them.
pub trait Host: Method {
    /// What one pass through the image tower gives.
    type Features;

    /// The name of Do-Prompt over this host, and its recipes.
    const WRAPPED: (&'static str, &'static str);

    /// The tokens that each prompted layer's prompts are made from: `[layers, tokens, width]`.
    fn sources(&self) -> Tensor;

    /// Unit class features from such sources.
    fn classes(&self, sources: &Tensor) -> Tensor;

    /// Image features from such sources, or from `[layers, images, tokens, width]`.
    fn features(&self, sources: &Tensor, images: &Images) -> Self::Features;

    /// The unit features that are trained to classify, each with its share of the loss.
    fn heads<'a>(&self, features: &'a Self::Features) -> Vec<(f64, &'a Tensor)>;

    /// The image side of the logits.
    fn fuse(&self, features: &Self::Features) -> Tensor;

    /// Its own training loss.
    fn loss_of(&self, features: &Self::Features, classes: &Tensor, batch: &Batch) -> Loss;

    /// One frozen token `[images, image width]` that sums up each image, and costs nothing beyond the host's pass.
    fn summary(&self, images: &Images) -> Tensor;
}

/// The host's scorer, with its sources unchanged.
pub(crate) fn scorer(host: &impl Host) -> Scorer<'_> {
    let sources = host.sources();
    let classes = host.classes(&sources);
    Box::new(move |images| Scores::new(&host.fuse(&host.features(&sources, images)), &classes))
}

/// The host's loss, with its sources unchanged.
pub(crate) fn loss(host: &impl Host, batch: &Batch) -> Loss {
    let sources = host.sources();
    host.loss_of(&host.features(&sources, &batch.images), &host.classes(&sources), batch)
}
