//! A dataset in memory, and the subsets that protocols take of it.

use std::{collections::HashMap, ops::Range};

use crate::{Decoding, Error, Result, Source, python_random::PythonRandom};

/// The most classes that a dataset or a model may have.
pub const MAX_CLASSES: usize = 25_000;
/// The template of a dataset that has none of its own.
pub const PLAIN_TEMPLATE: &str = "a photo of a {}.";
/// CoOp's loaders keep at most this many validation images a class.
const MAX_VAL_SHOTS: usize = 4;

/// One labelled image.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Where the pixels come from.
    pub image: Source,
    /// An index into [`Dataset::classes`].
    pub label: usize,
}

/// Class names and lists of labelled images. Nothing is decoded until [`Source::decode`].
#[derive(Clone, Debug)]
pub struct Dataset {
    /// A benchmark's id, `demo`, or a folder's last path component.
    pub id: String,
    /// The hand-written prompt, with `{}` for the class name.
    pub template: String,
    /// How its files are decoded.
    pub decoding: Decoding,
    /// The names by label, as they were written, underscores included. They need not be distinct.
    pub classes: Vec<String>,
    /// The training images.
    pub train: Vec<Sample>,
    /// The validation images, which many datasets lack.
    pub val: Vec<Sample>,
    /// The test images.
    pub test: Vec<Sample>,
    /// Where the three lists came from, in one phrase for the run record.
    pub split: String,
}

impl Dataset {
    /// Keeps `shots` training and up to 4 validation images a class: the ones that CoOp's loaders pick for `seed`.
    ///
    /// A smaller class is kept whole, and 0 shots keep everything. Call this before [`Dataset::base_and_novel`],
    /// because every class advances the one generator.
    pub fn with_shots(mut self, shots: usize, seed: u32) -> Dataset {
        if shots > 0 {
            let mut random = PythonRandom::new(seed);
            self.train = draw_shots(&self.train, shots, &mut random);
            self.val = draw_shots(&self.val, shots.min(MAX_VAL_SHOTS), &mut random);
        }
        self
    }

    /// Keeps each class's first `n` test images, in their order.
    pub fn with_test_per_class(mut self, n: usize) -> Dataset {
        let mut counts = HashMap::new();
        self.test.retain(|sample| *counts.entry(sample.label).and_modify(|count| *count += 1).or_insert(1) <= n);
        self
    }

    /// Fails if it has one class, on which every model scores 100%.
    pub fn require_two_classes(&self) -> Result<()> {
        match &self.classes[..] {
            [class] => Err(Error::OneClass { id: self.id.clone(), class: class.clone() }),
            _ => Ok(()),
        }
    }

    /// The first half of the classes, rounded up, and the rest. Each half's labels start at 0.
    pub fn base_and_novel(&self) -> Result<(Dataset, Dataset)> {
        let refuse = |problem| Err(Error::NoBaseAndNovel { id: self.id.clone(), problem });
        let count = self.classes.len();
        if count < 2 {
            return refuse("that takes at least 2 classes. Add a class");
        }
        let middle = count.div_ceil(2);
        let (base, novel) = (self.only_classes(0..middle), self.only_classes(middle..count));
        if base.test.is_empty() != novel.test.is_empty() {
            return refuse("one half would have no test images. Add images to its classes");
        }
        Ok((base, novel))
    }

    fn only_classes(&self, labels: Range<usize>) -> Dataset {
        let keep = |samples: &[Sample]| {
            let kept = samples.iter().filter(|sample| labels.contains(&sample.label));
            kept.map(|sample| Sample { image: sample.image.clone(), label: sample.label - labels.start }).collect()
        };
        Dataset {
            id: self.id.clone(),
            template: self.template.clone(),
            decoding: self.decoding,
            classes: self.classes[labels.clone()].to_vec(),
            train: keep(&self.train),
            val: keep(&self.val),
            test: keep(&self.test),
            split: self.split.clone(),
        }
    }
}

fn draw_shots(samples: &[Sample], shots: usize, random: &mut PythonRandom) -> Vec<Sample> {
    let mut drawn = Vec::new();
    for class in by_class(samples) {
        // A class of exactly `shots` images is still drawn, which moves the generator on for the next class.
        if class.len() >= shots {
            drawn.extend(random.sample(class.len(), shots).into_iter().map(|index| class[index].clone()));
        } else {
            drawn.extend(class.into_iter().cloned());
        }
    }
    drawn
}

/// Groups in order of first appearance, which for Flowers and Cars is not the order of the labels.
pub(crate) fn by_class(samples: &[Sample]) -> Vec<Vec<&Sample>> {
    let mut positions = HashMap::new();
    let mut groups = Vec::new();
    for sample in samples {
        let position = *positions.entry(sample.label).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[position].push(sample);
    }
    groups
}
