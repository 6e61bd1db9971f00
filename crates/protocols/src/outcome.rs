use std::path::Path;

use indexmap::IndexMap;
use prompt_learners::Precision;
use sae_concepts::Concept;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Protocol, Result};

/// Top-1 accuracies in percent, in the order of the tests: `base` and `novel`, `all`, or `source` and each target.
pub type Accuracies = IndexMap<String, f64>;

/// The result of one run, as its `result.json` holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The protocol.
    pub protocol: Protocol,
    /// The dataset that it trained on.
    pub dataset: String,
    /// The method.
    pub method: String,
    /// The seed.
    pub seed: u32,
    /// The last epoch's accuracies.
    pub scores: Accuracies,
    /// Those of the `keep_epoch` setting's epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_epoch: Option<KeptEpoch>,
    /// Zero-shot CLIP's accuracies on the same images, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zero_shot: Option<Accuracies>,
    /// Whether the test sets were cut to `test_per_class`, so that the scores do not compare with published ones.
    pub partial: bool,
    /// The most test images that a class kept.
    pub test_per_class: Option<usize>,
    /// Training images a class. 0 means all.
    pub shots: usize,
    /// Whether some class had fewer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub short_of_shots: bool,
    /// The backbone's name.
    pub backbone: String,
    /// That of the frozen towers.
    pub precision: Precision,
    /// A digest of all but the seed that decides the result.
    pub recipe: String,
    /// For each score, a digest of its test images, which tells datasets of one name apart.
    pub tests: IndexMap<String, String>,
    /// Every setting.
    pub settings: Map<String, Value>,
    /// The settings that are not the method's default.
    pub changes: Map<String, Value>,
    /// The strongest concepts of the method's dictionary, if it has one.
    pub concepts: Vec<Concept>,
    /// See [`Selection::attention_entropy`](prompt_learners::Selection::attention_entropy).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention_entropy: Option<f64>,
    /// See [`Selection::token_similarity`](prompt_learners::Selection::token_similarity).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_similarity: Option<f64>,
    /// Choices that were made for the user.
    pub remarks: Vec<String>,
    /// Wall-clock time from the untrained model to the trained one.
    pub training_seconds: f64,
    /// Wall-clock time to test it. Seeds that were tested together share theirs equally.
    pub testing_seconds: f64,
    /// Where the run is recorded.
    pub folder: String,
}

impl Outcome {
    /// Reads a `result.json`.
    pub fn read(path: &Path) -> Result<Self> {
        let damaged =
            |cause: String| clip_core::Error::file(path, format!("this is not a run's result ({cause}). Move it away"));
        let outcome: Self =
            serde_json::from_str(&clip_core::read_text(path)?).map_err(|cause| damaged(cause.to_string()))?;
        let needed: &[&str] = match outcome.protocol {
            Protocol::BaseToNovel => &["base", "novel"],
            Protocol::FewShot => &["all"],
            Protocol::CrossDataset | Protocol::DomainGeneralization => &[],
        };
        for scores in std::iter::once(&outcome.scores).chain(outcome.kept_epoch.iter().map(|kept| &kept.scores)) {
            if let Some(name) = needed.iter().find(|&&name| !scores.contains_key(name)) {
                return Err(damaged(format!("it has no {name} score")).into());
            }
        }
        Ok(outcome)
    }
}

/// The accuracies of an earlier epoch's model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptEpoch {
    /// Counted from 1.
    pub epoch: usize,
    /// Its accuracies.
    pub scores: Accuracies,
}
