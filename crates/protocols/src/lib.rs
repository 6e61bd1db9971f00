//! The field's evaluation protocols, the record that each run leaves, sweeps of many runs, and their results.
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
mod grid;
mod outcome;
mod published;
mod record;
mod results;
mod run;
mod sweep;
mod task;
mod variant;

pub use experiment::{Experiment, Plan};
pub use grid::{Job, PlanOptions, read_plan};
pub use outcome::{Accuracies, KeptEpoch, Outcome};
pub use prompt_learners::{Error, Protocol, Result};
pub use results::{Conditions, Results, Row, Section};
pub use sweep::{Report, State, Sweep};
pub use variant::Variant;
