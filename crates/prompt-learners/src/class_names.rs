//! Class names as users type them, against those that a model was trained on.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use clip_core::read_text;
use datasets::MAX_CLASSES;
use tch::Tensor;
use unicode_normalization::UnicodeNormalization;

use crate::{Classes, Learner, Model, Result, Scorer, Scores};

/// A name without the differences that typing it again makes: case, underscores, spacing and the form of accents.
pub(crate) fn loose(name: &str) -> String {
    Vec::from_iter(name.replace('_', " ").split_whitespace()).join(" ").to_lowercase().nfc().collect()
}

/// Reads a UTF-8 file with one class name a line. Blank lines are skipped.
pub fn read_class_names(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let names =
        Vec::from_iter(text.split(['\n', '\r']).map(str::trim).filter(|name| !name.is_empty()).map(String::from));
    if !(1..=MAX_CLASSES).contains(&names.len()) {
        let cause = format!("a class list needs 1 to {MAX_CLASSES} names, one a line; found {}", names.len());
        return Err(clip_core::Error::file(path, cause).into());
    }
    Ok(names)
}

/// `names` without those that only repeat an earlier one, which would halve its probability.
pub fn distinct_names(mut names: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(loose(name)));
    names
}

/// For each of `names`, its place among the `known` ones: spelt the same, or else alike to exactly one of them.
pub fn match_names(names: &[String], known: &[String]) -> Vec<Option<usize>> {
    // ImageNet has two classes of one name, which only their places tell apart.
    if names == known {
        return (0..names.len()).map(Some).collect();
    }
    let (mut exact, mut alike) = (HashMap::new(), HashMap::<_, Vec<usize>>::new());
    for (place, name) in known.iter().enumerate() {
        exact.entry(name).or_insert(place);
        alike.entry(loose(name)).or_default().push(place);
    }
    let only_alike = |name| alike.get(&loose(name)).filter(|places| places.len() == 1).map(|places| places[0]);
    names.iter().map(|name| exact.get(name).copied().or_else(|| only_alike(name))).collect()
}

impl Model {
    /// A learner for `names`. Any choice of the trained classes is scored as in training; a list with a new name is
    /// scored by the method's rule for unseen classes, if it has one.
    pub fn learner_for_names(&self, names: &[String]) -> Result<Box<dyn Learner>> {
        let places = match_names(names, &self.classes.names).into_iter().map(|place| Some(place? as i64));
        match places.collect::<Option<Vec<i64>>>().filter(|places| !places.is_empty()) {
            Some(places) => {
                let places = Tensor::from_slice(&places).to_device(self.clip.device());
                Ok(Box::new(Chosen { all: self.learner(&self.classes)?, places }))
            }
            None => {
                self.learner(&Classes { names: names.to_vec(), template: self.classes.template.clone(), seen: false })
            }
        }
    }
}

/// Some of a learner's classes, in any order.
struct Chosen {
    all: Box<dyn Learner>,
    places: Tensor,
}

impl Learner for Chosen {
    fn scorer(&self) -> Scorer<'_> {
        let scorer = self.all.scorer();
        Box::new(move |images| {
            let Scores { images, classes } = scorer(images);
            Scores { images, classes: classes.index_select(-2, &self.places) }
        })
    }
}
