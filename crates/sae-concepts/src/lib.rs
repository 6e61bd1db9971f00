//! Named concept directions in CLIP's joint space, and the dictionary of those that a task uses most.
//!
//! The source is SpLiCE (Bhalla et al., NeurIPS 2024): a feature is written as a sparse, non-negative sum of word
//! embeddings, so nothing is trained and every concept has a name.

mod dictionary;
mod lasso;
mod splice;
mod vocabulary;

pub use clip_core::{Error, Result};
pub use dictionary::{Concept, Dictionary, Signal};
pub use splice::Splice;
pub use vocabulary::Vocabulary;
