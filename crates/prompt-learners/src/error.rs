use std::fmt::{Debug, Display};
use std::ops::RangeInclusive;

/// What can go wrong while setting up, training or loading a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// From CLIP, or from a file.
    #[error(transparent)]
    Clip(#[from] clip_core::Error),
    /// From the images.
    #[error(transparent)]
    Data(#[from] datasets::Error),
    /// The registry has no such method.
    #[error("unknown method {name:?}; the methods are {}", known.join(", "))]
    UnknownMethod {
        /// The name that was asked for.
        name: String,
        /// The registry's names.
        known: Vec<&'static str>,
    },
    /// The method has no such setting.
    #[error("{method} has no setting {key:?}; its settings are {}", known.join(", "))]
    UnknownSetting {
        /// The method.
        method: &'static str,
        /// The key that was asked for.
        key: String,
        /// The method's keys.
        known: Vec<String>,
    },
    /// A setting has a value that it cannot take.
    #[error("setting {key}: {cause}")]
    Setting {
        /// The setting.
        key: String,
        /// What is wrong with the value.
        cause: String,
    },
    /// A class name cannot be turned into a prompt.
    #[error("class {name:?}: {cause}")]
    Class {
        /// The name, as the user wrote it.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The method, the backbone and the task do not go together.
    #[error("{0}")]
    Unsuitable(String),
    /// Training diverged.
    #[error("the loss is {loss} at step {step} (epoch {epoch}). Lower learning_rate, or use fp32 precision")]
    Diverged {
        /// The loss, which is not finite.
        loss: f64,
        /// Counted from 1 over the whole run.
        step: usize,
        /// Counted from 1.
        epoch: usize,
    },
    /// A model gave scores that rank nothing.
    #[error("the model's logits are not finite. Lower learning_rate, or use fp32 precision")]
    NotFinite,
}

/// The result of this crate's fallible functions.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error that names a setting and what is wrong with its value.
    pub fn setting(key: &str, cause: impl Display) -> Self {
        Self::Setting { key: key.to_owned(), cause: cause.to_string() }
    }

    /// An error that names a class and what is wrong with it.
    pub fn class(name: &str, cause: impl Display) -> Self {
        Self::Class { name: name.to_owned(), cause: cause.to_string() }
    }
}

/// The `value` of setting `key`, if it lies in `range`.
pub fn within<T: PartialOrd + Debug>(key: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::setting(key, format!("expected {:?} to {:?}, found {value:?}", range.start(), range.end())))
}

/// The `value` of setting `key`, if it can be a weight, a rate or a scale: not negative, and not absurdly large.
pub fn weight(key: &str, value: f64) -> Result<f64> {
    within(key, value, 0.0..=1e6)
}
