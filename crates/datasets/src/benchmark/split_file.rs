//! Zhou et al.'s split files, which nine benchmarks use.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Installed, Lists, list_file::ListFile};
use crate::{Result, dataset::MAX_CLASSES};

#[derive(Deserialize)]
#[serde(expecting = "an object with train, val and test lists")]
struct SplitFile {
    train: Vec<Entry>,
    val: Vec<Entry>,
    test: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(expecting = "a [path, label, class name] entry")]
struct Entry {
    path: String,
    label: usize,
    class: String,
}

pub(super) fn read(installed: &Installed) -> Result<Lists> {
    let file = ListFile::of_classes(installed)?;
    let split: SplitFile =
        serde_json::from_str(&file.text).map_err(|error| file.malformed(format!("it is no split file ({error})")))?;
    let classes = split.classes().map_err(|problem| file.malformed(problem))?;
    // The order of the entries decides the shots, so it is kept.
    let samples = |entries: &[Entry]| entries.iter().map(|entry| installed.sample(&entry.path, entry.label)).collect();
    let (train, val, test) = (samples(&split.train), samples(&split.val), samples(&split.test));
    Ok(Lists { classes, train, val, test, split: file.name })
}

impl SplitFile {
    /// The names by label, which the training entries define and all entries must agree with.
    fn classes(&self) -> std::result::Result<Vec<String>, String> {
        if self.train.is_empty() || self.test.is_empty() {
            return Err("its train or test list is empty".into());
        }
        let mut names = BTreeMap::new();
        for Entry { path, label, class } in &self.train {
            if *label >= MAX_CLASSES {
                return Err(format!("{path} has label {label}, and the limit is {MAX_CLASSES} classes"));
            }
            if class.trim().is_empty() {
                return Err(format!("{path} has no class name"));
            }
            names.entry(*label).or_insert(class);
        }
        if let Some((gap, next)) = names.keys().enumerate().find(|(rank, label)| rank != *label) {
            return Err(format!("no training image has label {gap}, although one has label {next}"));
        }
        for Entry { path, label, class } in self.train.iter().chain(&self.val).chain(&self.test) {
            match names.get(label) {
                None => return Err(format!("{path} has label {label}, beyond the {} training classes", names.len())),
                Some(&name) if name != class => {
                    return Err(format!("label {label} is named `{name}`, but `{class}` for {path}"));
                }
                Some(_) => {}
            }
        }
        Ok(names.into_values().cloned().collect())
    }
}
