//! Why a model answers as it does: concept contributions, heat maps and an HTML report.
//!
//! It reads only a learner's [`Scores`](prompt_learners::Scores), so it works with any method.
//!
//! ```no_run
//! use clip_core::Runtime;
//! use datasets::Source;
//! use explain::{Detail, Explainer, Report};
//! use prompt_learners::{Model, Registry};
//!
//! let model = Model::load("model.safetensors".as_ref(), &Registry::default(), Runtime::default())?;
//! let explainer = Explainer::new(&model)?;
//! let mut report = Report::new("model.safetensors", explainer.overview());
//! for answer in explainer.answers([Source::file("cat.jpg", datasets::Decoding::Photo)], Detail::WithHeatMaps) {
//!     let answer = answer?;
//!     println!("{} leads {} by {:.1}", answer.label, answer.runner_up, answer.margin);
//!     report.add(answer);
//! }
//! std::fs::write("report.html", report.html())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answer;
mod explainer;
mod heat;
mod overview;
mod pursuit;
mod report;

pub use answer::{Answer, Contribution, MAX_CONCEPTS, View};
pub use explainer::{Detail, Explainer};
pub use heat::HeatMap;
pub use overview::{ClassChange, ClassChanges, Layer, Overview, Scored, Token};
pub use prompt_learners::{Error, Result};
pub use report::Report;

/// The values of `tensor`, in row-major order.
fn values(tensor: &tch::Tensor) -> Vec<f64> {
    let flat = tensor.detach().to_device(tch::Device::Cpu).to_kind(tch::Kind::Double).flatten(0, -1);
    Vec::try_from(flat).expect("a flat tensor of doubles")
}
