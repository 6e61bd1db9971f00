//! All that the protocols differ in: what a run trains on, and what it is tested on.

use datasets::Dataset;

use crate::experiment::refuse_repeats;
use crate::{Error, Protocol, Result};

/// Test images, scored against their own dataset's class names alone.
pub(crate) struct Test {
    /// Its key among the scores.
    pub name: String,
    pub data: Dataset,
    /// Whether this is the task that was trained on.
    pub seen: bool,
}

pub(crate) struct Task {
    pub training: Dataset,
    pub tests: Vec<Test>,
}

impl Task {
    /// `source` has had its shots drawn. The field draws them over all classes, before the split into base and novel.
    pub fn new(protocol: Protocol, source: Dataset, targets: &[Dataset]) -> Result<Self> {
        let test = |name: &str, data: &Dataset, seen| Test { name: name.into(), data: data.clone(), seen };
        let (tests, training) = match protocol {
            Protocol::BaseToNovel => {
                let (base, novel) = source.base_and_novel()?;
                (vec![test("base", &base, true), test("novel", &novel, false)], base)
            }
            Protocol::FewShot => (vec![test("all", &source, true)], source),
            Protocol::CrossDataset | Protocol::DomainGeneralization => {
                let own = (!source.test.is_empty()).then(|| test("source", &source, true));
                (own.into_iter().chain(targets.iter().map(|target| test(&target.id, target, false))).collect(), source)
            }
        };
        refuse_repeats("score name", tests.iter().map(|test| test.name.clone()))?;
        match tests.iter().find(|test| test.data.test.is_empty()) {
            Some(test) => Err(Error::Unsuitable(format!("{} has no test images", test.data.id))),
            None => Ok(Self { training, tests }),
        }
    }
}
