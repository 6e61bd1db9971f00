//! Named concept directions, and the dictionary of those that a task uses most.
//!
//! A [`ConceptSource`] is one of:
//! - SpLiCE (Bhalla et al., NeurIPS 2024), as [`SpliceSource`]: a feature is written as a sparse, non-negative sum of
//!   word embeddings, so nothing is trained and every concept has a name.
//! - A sparse autoencoder of either [`Architecture`], as [`SaeSource`]. It is trained here ([`Training`]) or
//!   imported ([`Import`]), and kept in one file ([`Sae`]).

mod autoencoder;
mod corpus;
mod dictionary;
mod evaluation;
mod import;
mod lasso;
mod naming;
mod sae;
mod sae_source;
mod source;
mod spill;
mod splice;
mod training;
mod vocabulary;

pub use autoencoder::{Activation, Architecture};
pub use clip_core::{Error, Result};
pub use corpus::{Corpus, LeftOut, read_lines};
pub use dictionary::{Concept, Dictionary, Signal};
pub use evaluation::{Evaluation, Fit, ZeroShot};
pub use import::Import;
pub use naming::Label;
pub use sae::Sae;
pub use sae_source::SaeSource;
pub use source::ConceptSource;
pub use splice::{Splice, SpliceSource};
pub use training::Training;
pub use vocabulary::Vocabulary;
