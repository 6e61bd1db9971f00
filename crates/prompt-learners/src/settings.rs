//! The settings that all methods share, and users' changes to any setting.

use std::f64::consts::PI;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Algorithm, Error, Result, weight, within};

/// The settings of the trainer. The defaults are the field's; each method's recipes change some.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// Passes over the training images, the warm-up included.
    pub epochs: usize,
    /// Images in a step. An epoch's last, smaller batch is dropped unless it is the only one.
    pub batch: usize,
    /// SGD or AdamW.
    pub optimizer: Algorithm,
    /// The peak of the cosine schedule.
    pub learning_rate: f64,
    /// The first epochs, which run at `warmup_rate`.
    pub warmup_epochs: usize,
    /// The constant rate of the warm-up.
    pub warmup_rate: f64,
    /// Applied to every trainable tensor, biases included.
    pub weight_decay: f64,
    /// The smallest share of an image that a training crop covers.
    pub min_crop_area: f64,
    /// Fixed crops for each image, whose frozen features are computed once. 0 draws fresh crops in every epoch.
    pub crop_bank: usize,
    /// Replaces the datasets' own templates. `{}` stands for the class name.
    pub template: Option<String>,
    /// An epoch, counted from 1, whose model is kept and scored beside the last one's.
    pub keep_epoch: Option<usize>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            epochs: 10,
            batch: 32,
            optimizer: Algorithm::Sgd,
            learning_rate: 0.002,
            warmup_epochs: 1,
            warmup_rate: 1e-5,
            weight_decay: 5e-4,
            min_crop_area: 0.08,
            crop_bank: 0,
            template: None,
            keep_epoch: None,
        }
    }
}

impl Training {
    /// The rate throughout `epoch`, counted from 0.
    ///
    /// As in the field's trainer, the cosine starts at its peak after the warm-up but keeps all the epochs in its
    /// denominator, so it never reaches zero.
    pub fn rate(&self, epoch: usize) -> f64 {
        match epoch.checked_sub(self.warmup_epochs) {
            None => self.warmup_rate,
            Some(since) => self.learning_rate * (1.0 + (PI * since as f64 / self.epochs as f64).cos()) / 2.0,
        }
    }

    /// The batch size and the steps of an epoch over at least one image.
    pub fn epoch_shape(&self, images: usize) -> (usize, usize) {
        let batch = self.batch.min(images);
        (batch, images / batch)
    }

    pub(crate) fn check(&self) -> Result<()> {
        within("epochs", self.epochs, 0..=1_000_000)?;
        within("batch", self.batch, 1..=4096)?;
        weight("learning_rate", self.learning_rate)?;
        weight("warmup_rate", self.warmup_rate)?;
        weight("weight_decay", self.weight_decay)?;
        within("min_crop_area", self.min_crop_area, 0.001..=1.0)?;
        self.keep_epoch.map(|epoch| within("keep_epoch", epoch, 1..=self.epochs)).transpose()?;
        match &self.template {
            Some(template) if !template.contains("{}") => Err(Error::setting("template", "it needs {} for the name")),
            _ => Ok(()),
        }
    }
}

/// A user's value for one setting. It parses from `KEY=VALUE`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Override {
    pub(crate) key: String,
    /// What the user may have meant, likeliest first: `7` is a number to one setting and a file name to another.
    pub(crate) readings: Vec<Value>,
}

impl Override {
    /// Sets `key` to `value`. The text "null" unsets a setting that can be unset, since TOML has no null.
    pub fn new(key: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let lower = value.as_str().map(|text| text.to_lowercase().into());
        let readings = (value == "null").then_some(Value::Null).into_iter().chain([value]).chain(lower).collect();
        Self { key: key.trim().to_lowercase().replace('-', "_"), readings }
    }

    /// The setting that it changes.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The `key = value` lines of a TOML file.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let values: serde_json::Map<String, Value> =
            toml::from_str(&clip_core::read_text(path)?).map_err(|cause| clip_core::Error::file(path, cause))?;
        Ok(values.into_iter().map(|(key, value)| Self::new(&key, value)).collect())
    }
}

impl FromStr for Override {
    type Err = Error;

    fn from_str(assignment: &str) -> Result<Self> {
        let (key, text) = assignment.split_once('=').ok_or_else(|| Error::setting(assignment, "expected KEY=VALUE"))?;
        let (text, lower) = (text.trim(), text.trim().to_lowercase());
        // JSON has no ".5", and no "True".
        let typed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&lower)).ok();
        let typed = typed.or_else(|| serde_json::Number::from_f64(text.parse().ok()?).map(Value::Number));
        let readings = typed.into_iter().chain([text.into(), lower.into()]).collect();
        Ok(Self { readings, ..Self::new(key, Value::Null) })
    }
}
