//! From a method's defaults, its published recipes and a user's changes to the full settings of a run.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::registry::Entry;
use crate::{Error, Override, Result, Training};

pub(crate) type Values = Map<String, Value>;

/// The field's four ways to evaluate a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    /// Train on the first half of the classes, and test on each half apart.
    BaseToNovel,
    /// Train and test on all classes.
    FewShot,
    /// Train on one dataset, and test on others with other classes.
    CrossDataset,
    /// Train on one dataset, and test on other kinds of pictures of its classes.
    DomainGeneralization,
}

impl Protocol {
    /// Whether it tests on other datasets than the one that it trains on.
    pub fn is_transfer(self) -> bool {
        matches!(self, Self::CrossDataset | Self::DomainGeneralization)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Protocol {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
        let name = name.to_lowercase().replace('_', "-").replace("isation", "ization");
        Self::deserialize(serde::de::value::StrDeserializer::new(&name))
    }
}

/// What a method's default recipe may depend on.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    /// The protocol.
    pub protocol: Protocol,
    /// The id of the dataset that is trained on.
    pub dataset: &'a str,
    /// Training images a class.
    pub shots: usize,
}

/// A method and a value for every one of its settings.
///
/// Defaults come from the method's `Settings` and from [`Training`], then from each matching rule of its `RECIPES` in
/// order, and last from the user. A rule matches unless one of its conditions leaves the run out:
///
/// ```toml
/// unpublished = ["few-shot"]   # These protocols take base-to-novel's recipe, and the result says so.
///
/// [[rule]]
/// set = { epochs = 10, batch = 4 }
///
/// [[rule]]
/// protocols = ["base-to-novel"]
/// datasets = ["imagenet"]
/// shots = [8, 16]
/// with = { optimizer = "adamw" }   # Settings as the earlier rules and the user leave them.
/// set = { epochs = 5 }
/// remark = "An optional sentence for the result."
/// ```
#[derive(Clone)]
pub struct Recipe {
    pub(crate) method: Entry,
    values: Values,
    changes: Values,
    training: Training,
    remarks: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    #[serde(default)]
    unpublished: Vec<Protocol>,
    #[serde(default)]
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    protocols: Option<Vec<Protocol>>,
    datasets: Option<Vec<String>>,
    shots: Option<Vec<usize>>,
    #[serde(default)]
    with: Values,
    #[serde(default)]
    set: Values,
    remark: Option<String>,
}

impl Rule {
    fn matches(&self, situation: Situation) -> bool {
        self.protocols.as_ref().is_none_or(|protocols| protocols.contains(&situation.protocol))
            && self.datasets.as_ref().is_none_or(|ids| ids.iter().any(|id| id == situation.dataset))
            && self.shots.as_ref().is_none_or(|shots| shots.contains(&situation.shots))
    }
}

impl Recipe {
    pub(crate) fn resolve(method: Entry, mut situation: Situation, overrides: &[Override]) -> Result<Self> {
        let rules: Rules = toml::from_str(method.recipes)
            .map_err(|cause| Error::Unsuitable(format!("the recipes of {} are malformed: {cause}", method.name)))?;
        let mut remarks = Vec::new();
        if rules.unpublished.contains(&situation.protocol) {
            remarks.push(format!("No {} recipe is published, so this is base-to-novel's.", situation.protocol));
            situation.protocol = Protocol::BaseToNovel;
        }
        let mut changes = Vec::new();
        for rule in rules.rule.into_iter().filter(|rule| rule.matches(situation)) {
            if !rule.with.is_empty() {
                let so_far = Self::values_with(method, &[&changes, overrides].concat())?;
                if rule.with.iter().any(|(key, value)| so_far.get(key) != Some(value)) {
                    continue;
                }
            }
            changes.extend(rule.set.into_iter().map(|(key, value)| Override::new(&key, value)));
            remarks.extend(rule.remark);
        }
        let defaults = Self::values_with(method, &changes)?;
        let recipe = Self::with_changes(method, &[&changes, overrides].concat())?;
        let changes = recipe.values.clone().into_iter().filter(|(key, value)| defaults[key] != *value).collect();
        Ok(Self { changes, remarks, ..recipe })
    }

    pub(crate) fn with_changes(method: Entry, changes: &[Override]) -> Result<Self> {
        let values = Self::values_with(method, changes)?;
        let training = Training::deserialize(&values).map_err(|cause| Error::setting("defaults", cause))?;
        training.check()?;
        Ok(Self { method, values, changes: Values::new(), training, remarks: Vec::new() })
    }

    /// The defaults with `changes`, each checked as it is made so that an error can name its key.
    fn values_with(method: Entry, changes: &[Override]) -> Result<Values> {
        let mut values = to_values(&Training::default());
        values.extend((method.defaults)());
        let read = |values: &Values| -> serde_json::Result<Values> {
            Ok(to_values(&Training::deserialize(values)?).into_iter().chain((method.reread)(values)?).collect())
        };
        for Override { key, readings } in changes {
            if !values.contains_key(key) {
                let known = values.keys().cloned().collect();
                return Err(Error::UnknownSetting { method: method.name, key: key.clone(), known });
            }
            let mut refusals = Vec::new();
            let accepted = readings.iter().find_map(|reading| {
                values[key] = reading.clone();
                read(&values).map_err(|cause| refusals.push(cause)).ok()
            });
            // As the settings write themselves, since 3 and 3.0 must give one recipe.
            values = accepted.ok_or_else(|| Error::setting(key, &refusals[0]))?;
        }
        Ok(values)
    }

    /// The method's name.
    pub fn method(&self) -> &'static str {
        self.method.name
    }

    /// Every setting, by key.
    pub fn values(&self) -> &Map<String, Value> {
        &self.values
    }

    /// The settings in which it differs from the method's default for its situation.
    pub fn changes(&self) -> &Map<String, Value> {
        &self.changes
    }

    /// For each setting that names a file or a folder, a digest of the file, or of those directly in the folder.
    pub fn file_digests(&self) -> Map<String, Value> {
        let digest = |path: &Path| {
            let files = match path.read_dir() {
                Ok(entries) => {
                    BTreeSet::from_iter(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()))
                }
                Err(_) => [path.to_owned()].into(),
            };
            let mut hasher = blake3::Hasher::new();
            for file in files {
                hasher.update(file.file_name()?.as_encoded_bytes()).update_reader(File::open(&file).ok()?).ok()?;
            }
            Some(hasher.finalize().to_string())
        };
        let named = self.method.files.iter().filter_map(|&key| Some((key, self.values.get(key)?.as_str()?)));
        named.filter_map(|(key, path)| Some((key.into(), digest(path.as_ref())?.into()))).collect()
    }

    /// The trainer's part of the settings.
    pub fn training(&self) -> &Training {
        &self.training
    }

    /// Where the defaults are not the published ones.
    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// Fails if the method, so set, has weights for particular classes.
    pub fn check_scores_unseen_classes(&self) -> Result<()> {
        if (self.method.scores_unseen_classes)(&self.values).unwrap_or(false) {
            return Ok(());
        }
        Err(Error::Unsuitable(format!(
            "{} with these settings learns weights for each training class, so it cannot score unseen classes. It \
             runs under the few-shot protocol only",
            self.method.name
        )))
    }
}

pub(crate) fn to_values(settings: &impl Serialize) -> Values {
    match serde_json::to_value(settings) {
        Ok(Value::Object(values)) => values,
        _ => panic!("settings must be a struct with named fields"),
    }
}
