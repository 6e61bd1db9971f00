//! All that the protocols differ in: what a run trains on, and what it is tested on.

use std::collections::HashSet;

use datasets::{Dataset, Decoding, Sample};
use serde_json::json;

use crate::experiment::{RENAME, refuse_repeats};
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
    /// Of the images that the shots were drawn from.
    pub pool_digest: String,
}

impl Task {
    pub fn new(protocol: Protocol, pool: &Dataset, shots: usize, seed: u32, targets: &[Dataset]) -> Result<Self> {
        // The field draws the shots over all classes, before the split into base and novel.
        let source = pool.clone().with_shots(shots, seed);
        refuse_trained_images(&source, targets)?;
        let test = |name: &str, data: &Dataset, seen| Test { name: name.into(), data: data.clone(), seen };
        let (tests, training) = match protocol {
            Protocol::BaseToNovel => {
                let (base, novel) = source.base_and_novel()?;
                if novel.classes.len() < 2 {
                    let cause = "base-to-novel takes 4, since a half with one class always scores 100%";
                    return Err(Error::Unsuitable(format!(
                        "{} has {} classes; {cause}",
                        source.id,
                        source.classes.len()
                    )));
                }
                (vec![test("base", &base, true), test("novel", &novel, false)], base)
            }
            Protocol::FewShot => (vec![test("all", &source, true)], source),
            Protocol::CrossDataset | Protocol::DomainGeneralization => {
                let own = (!source.test.is_empty()).then(|| test("source", &source, true));
                (own.into_iter().chain(targets.iter().map(|target| test(&target.id, target, false))).collect(), source)
            }
        };
        refuse_repeats("score name", tests.iter().map(|test| test.name.clone()), RENAME)?;
        match tests.iter().find(|test| test.data.test.is_empty()) {
            Some(test) => Err(Error::Unsuitable(format!("{} has no test images", test.data.id))),
            None => Ok(Self { training, tests, pool_digest: digest(pool, pool.train.iter().chain(&pool.val)) }),
        }
    }

    /// A remark, if some classes have fewer training images than `shots`.
    pub fn too_few(&self, shots: usize) -> Option<String> {
        let mut counts = vec![0; self.training.classes.len()];
        self.training.train.iter().for_each(|sample| counts[sample.label] += 1);
        let (short, fewest) = (counts.iter().filter(|&&count| count < shots).count(), counts.iter().min()?);
        (short > 0)
            .then(|| format!("{short} of the classes have fewer than {shots} training images, down to {fewest}."))
    }

    pub fn test_images(&self) -> impl Iterator<Item = &Sample> {
        self.tests.iter().flat_map(|test| &test.data.test)
    }
}

/// Changes when a class or one of `samples` is added, removed, renamed or relabelled, or a user's photo changes size.
pub(crate) fn digest<'a>(data: &Dataset, samples: impl IntoIterator<Item = &'a Sample>) -> String {
    let entry = |Sample { image, label }: &Sample| match image.path().filter(|_| data.decoding == Decoding::Photo) {
        Some(file) => json!([image.name(), label, file.metadata().map_or(0, |file| file.len())]),
        None => json!([image.name(), label]),
    };
    let names = Vec::from_iter(samples.into_iter().map(entry));
    blake3::hash(json!([data.classes, names]).to_string().as_bytes()).to_string()
}

fn refuse_trained_images(source: &Dataset, targets: &[Dataset]) -> Result<()> {
    let file = |sample: &Sample| sample.image.path()?.canonicalize().ok();
    let trained = std::cell::LazyCell::new(|| HashSet::<_>::from_iter(source.train.iter().filter_map(file)));
    for target in targets {
        if let Some(shared) = target.test.iter().filter_map(file).find(|file| trained.contains(file)) {
            let (target, source, shared) = (&target.id, &source.id, shared.display());
            return Err(Error::Unsuitable(format!(
                "the target {target} holds training images of {source}, such as {shared}. To test on a part of one \
                 folder that is held out, run few-shot"
            )));
        }
    }
    Ok(())
}
