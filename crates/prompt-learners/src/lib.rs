//! Prompt learners for a frozen CLIP, with one trainer and one model file.
//!
//! A method implements [`Method`] and [`Learner`], and is named in a [`Registry`]. The registry resolves a
//! [`Recipe`], which makes a [`Model`]: that trains, scores any list of classes, and saves itself.
//!
//! ```no_run
//! use clip_core::{Clip, Runtime};
//! use datasets::{Dataset, Role};
//! use prompt_learners::{Model, Protocol, Registry, Situation};
//!
//! let clip = Clip::load("vit-b32", Runtime::default())?;
//! let data = Dataset::open("demo", None, Role::TrainAndTest)?.with_shots(8, 1);
//! let situation = Situation { protocol: Protocol::BaseToNovel, dataset: &data.id, shots: 8 };
//! let recipe = Registry::default().recipe("ipl", situation, &["epochs=5".parse()?])?;
//! let mut model = Model::new(&clip, recipe, &data, 1)?;
//! model.train(&data, &mut ())?;
//! model.save("demo.safetensors".as_ref())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod benchmark;
mod checkpoint;
mod class_names;
mod classifier;
mod context;
mod descriptions;
mod error;
mod evaluate;
mod learner;
mod loss;
pub mod methods;
mod model;
mod model_file;
mod parameters;
mod recipe;
mod registry;
mod released;
mod selection;
mod settings;
mod setup;
mod trainer;
mod training_batches;

pub use benchmark::{Deviation, Work, Workload, random_clip};
pub use class_names::{distinct_names, match_names, read_class_names};
pub use classifier::{Candidate, Classifier, ClassifierOptions, Picture, Prediction};
pub use clip_core::{Algorithm, Optimizer, Precision};
pub use context::{Context, ContextSettings};
pub use descriptions::Descriptions;
pub use error::{Error, Result, weight, within};
pub use evaluate::{accuracies, predictions};
pub use learner::{Batch, Learner, Method, Notes, Scorer, Scores, against_frozen_images};
pub use loss::{Loss, cosine_distance, divergence};
pub use model::Model;
pub use parameters::{Affine, Init};
pub use recipe::{Protocol, Recipe, Situation};
pub use registry::Registry;
pub use released::{Released, Shapes};
pub use selection::Selection;
pub use settings::{Override, Training};
pub use setup::{Classes, Setup};
pub use trainer::{Observer, StepRecord};
