use clip_core::Result;
use datasets::Sample;

use crate::{Dictionary, Signal};

/// Ranks its concepts by how strongly a task activates them.
pub trait ConceptSource {
    /// The `size` concepts with the highest mean activation under `signal`, or all if there are fewer.
    ///
    /// `images` are the training images and `prompts` one sentence for each class; neither may be empty. They are
    /// not yet features, because a source encodes them with its own backbone.
    fn dictionary(&self, images: &[Sample], prompts: &[String], signal: Signal, size: usize) -> Result<Dictionary>;

    /// What the reader of a result should know about a dictionary made under `signal`.
    fn remarks(&self, _signal: Signal) -> Vec<String> {
        Vec::new()
    }
}
