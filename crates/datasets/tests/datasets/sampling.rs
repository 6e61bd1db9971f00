use std::{
    collections::{BTreeMap, HashSet},
    fs,
};

use datasets::{Dataset, Decoding, Role, Sample, Source};
use proptest::{collection::vec, prelude::*};
use serde::Deserialize;
use serde_json::json;

use crate::support::{EUROSAT_SPLIT, Tree, assert_refused, fixture, listed, names, seeded};

/// Train, val and test all hold one image for each of `labels`, named by its position.
fn dataset(classes: usize, labels: impl IntoIterator<Item = usize>) -> Dataset {
    let sample = |(index, label): (usize, _)| Sample { image: Source::file(index.to_string(), Decoding::Photo), label };
    let samples: Vec<Sample> = labels.into_iter().enumerate().map(sample).collect();
    Dataset {
        classes: (0..classes).map(|label| format!("class {label}")).collect(),
        train: samples.clone(),
        val: samples.clone(),
        test: samples,
        ..Dataset::open("demo", None, Role::Source).unwrap()
    }
}

#[derive(Deserialize)]
struct ReferenceShots {
    class_sizes: Vec<usize>,
    /// Each shot's name, and its position within its class.
    seeds: BTreeMap<u32, Vec<(String, usize)>>,
}

#[test]
fn eurosat_shots_are_the_fields() {
    let reference: ReferenceShots =
        serde_json::from_slice(&fs::read(fixture("eurosat-16-shots.json")).unwrap()).unwrap();
    let mut classes: Vec<Vec<&str>> = reference.class_sizes.iter().map(|&size| vec!["other.jpg"; size]).collect();
    for shots in reference.seeds.values() {
        for (index, (name, position)) in shots.iter().enumerate() {
            classes[index / 16][*position] = name;
        }
    }
    let entries =
        classes.iter().zip(0..).flat_map(|(names, label)| names.iter().map(move |name| (name, label, "land")));
    let tree = Tree::new();
    let split = json!({"train": entries.collect::<Vec<_>>(), "val": [], "test": [["t.jpg", 0, "land"]]});
    tree.write(EUROSAT_SPLIT, split.to_string());

    let eurosat = tree.benchmark("eurosat", Role::TrainAndTest).unwrap();
    for seed in 1..=3 {
        let expected: Vec<&str> = reference.seeds[&seed].iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names(&eurosat.clone().with_shots(16, seed).train), expected);
    }
}

#[test]
fn classes_are_drawn_in_order_of_appearance_and_val_continues_the_stream() {
    // CPython's seed 1 gives 17, 72, ... of 80, then 912, 545, ... of 1,350, then 16, 7, 14, 15 of 20.
    // The class of 3 between them draws nothing.
    let labels = [(2, 80), (1, 3), (0, 1350)].into_iter().flat_map(|(label, count)| vec![label; count]);
    let shots = Dataset { val: dataset(1, [0; 20]).val, ..dataset(3, labels) }.with_shots(16, 1);
    assert_eq!(names(&shots.train)[..2], ["17", "72"]);
    assert_eq!(names(&shots.train)[16..21], ["80", "81", "82", "995", "628"]);
    assert_eq!(names(&shots.val), ["16", "7", "14", "15"]);
}

#[test]
fn a_class_of_exactly_the_shots_is_still_drawn() {
    // random.seed(1); random.sample(range(4), 4)
    assert_eq!(names(&dataset(1, [0; 4]).with_shots(4, 1).train), ["1", "2", "0", "3"]);
}

#[test]
fn zero_shots_keep_everything() {
    let all = dataset(2, [1, 0, 1, 1, 1, 1]).with_shots(0, 1);
    assert_eq!((listed(&all.train), listed(&all.val)), (listed(&all.test), listed(&all.test)));
}

#[test]
fn test_per_class_keeps_the_first_of_each() {
    assert_eq!(names(&dataset(2, [1, 1, 1, 0, 1, 0, 0]).with_test_per_class(2).test), ["0", "1", "3", "5"]);
}

#[test]
fn base_takes_the_larger_half_and_novel_is_renumbered() {
    let (base, novel) = dataset(3, [2, 1, 0, 2]).base_and_novel().unwrap();
    assert_eq!((base.classes.join("|"), novel.classes.join("|")), ("class 0|class 1".into(), "class 2".into()));
    assert_eq!((listed(&base.train), listed(&novel.test)), (vec![("1", 1), ("2", 0)], vec![("0", 0), ("3", 0)]));
}

#[test]
fn halves_that_cannot_be_scored_are_refused() {
    assert_refused(dataset(1, [0]).base_and_novel(), &["at least 2 classes"]);
    assert_refused(dataset(2, [0]).base_and_novel(), &["no test images"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn shots_are_distinct_and_fill_each_class(labels in vec(0..3_usize, 0..400), shots in 1..40_usize, seed: u32) {
        let all = dataset(3, labels);
        let few = all.clone().with_shots(shots, seed);
        let count = |samples: &[Sample], label| samples.iter().filter(|sample| sample.label == label).count();
        for label in 0..3 {
            prop_assert_eq!(count(&few.train, label), count(&all.train, label).min(shots));
            prop_assert_eq!(count(&few.val, label), count(&all.val, label).min(shots).min(4));
        }
        let drawn: HashSet<_> = listed(&few.train).into_iter().collect();
        prop_assert_eq!(drawn.len(), few.train.len());
        prop_assert!(drawn.is_subset(&listed(&all.train).into_iter().collect()));
        prop_assert_eq!(listed(&few.test), listed(&all.test));
    }

    #[test]
    fn halving_keeps_every_image_with_its_class_name(classes in 2..12_usize, images in 1..4_usize) {
        let whole = dataset(classes, (0..classes * images).map(|index| index / images));
        let (base, novel) = whole.base_and_novel().unwrap();
        let named = |set: &Dataset| Vec::from_iter(set.train.iter().map(|sample| set.classes[sample.label].clone()));
        prop_assert_eq!([named(&base), named(&novel)].concat(), named(&whole));
    }
}
