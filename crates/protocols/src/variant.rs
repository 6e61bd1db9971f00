use std::cmp::Ordering;
use std::fmt;

use serde_json::{Map, Value};

/// A method with its settings: what a table compares. It prints as `ipl alpha=0.3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variant {
    /// The method's name.
    pub method: String,
    /// The settings that are not its default.
    pub changes: Map<String, Value>,
    /// Training images a class. 0 means all.
    pub shots: usize,
    /// The epoch whose model was tested, if not the last.
    pub epoch: Option<usize>,
    /// The recipe's digest, where runs that agree in all the above have other data, files or releases behind them.
    pub recipe: Option<String>,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.method, spelled(&self.changes)).trim_end())?;
        self.epoch.iter().try_for_each(|epoch| write!(f, " at epoch {epoch}"))?;
        self.recipe.iter().try_for_each(|recipe| write!(f, " (recipe {recipe})"))
    }
}

impl Variant {
    /// Orders numbers by size, and any other values by their spelling.
    pub fn compare_values(a: &Value, b: &Value) -> Ordering {
        let size = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
        size(a).total_cmp(&size(b)).then_with(|| a.to_string().cmp(&b.to_string()))
    }

    /// A value as `--set` takes it.
    pub fn spell(value: &Value) -> String {
        value.as_str().map_or_else(|| value.to_string().trim_end_matches(".0").into(), Into::into)
    }
}

impl Ord for Variant {
    fn cmp(&self, other: &Self) -> Ordering {
        let values = || self.changes.values().zip(other.changes.values()).map(|(a, b)| Self::compare_values(a, b));
        (self.method.cmp(&other.method))
            .then_with(|| self.changes.keys().cmp(other.changes.keys()))
            .then_with(|| values().fold(Ordering::Equal, Ordering::then))
            .then_with(|| (self.epoch, self.shots, &self.recipe).cmp(&(other.epoch, other.shots, &other.recipe)))
    }
}

impl PartialOrd for Variant {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// As in `alpha=0.3 selector=paper`.
pub(crate) fn spelled(settings: &Map<String, Value>) -> String {
    Vec::from_iter(settings.iter().map(|(key, value)| format!("{key}={}", Variant::spell(value)))).join(" ")
}
