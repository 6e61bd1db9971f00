//! The field's evaluation protocols, and the record that each run leaves.
//!
//! ```no_run
//! use clip_core::{Clip, Runtime};
//! use prompt_learners::Registry;
//! use protocols::{Experiment, Protocol};
//!
//! let experiment = Experiment { shots: 8, ..Experiment::new(Protocol::BaseToNovel, "ipl", "demo") };
//! let runtime = Runtime::default();
//! let plan = experiment.plan(&Registry::default(), &runtime)?;
//! for outcome in plan.run(&Clip::load("vit-b32", runtime)?)? {
//!     println!("{:?}", outcome?.scores);
//! }
//! # Ok::<(), prompt_learners::Error>(())
//! ```

mod experiment;
mod outcome;
mod record;
mod run;
mod task;

pub use experiment::{Experiment, Plan};
pub use outcome::{Accuracies, KeptEpoch, Outcome};
pub use prompt_learners::{Error, Protocol, Result};
