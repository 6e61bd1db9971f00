use std::fs;

use clip_core::{Clip, Result};
use sae_concepts::{Activation, Architecture, Corpus, LeftOut, Sae, SaeSource, Training, Vocabulary};

use crate::{assert_refused, demo, tiny_clip};

const VL: Architecture = Architecture::VlSae { active: 24 };
const PATCH: Architecture = Architecture::PatchSae { after_block: 2, activation: Activation::TopK(16) };

fn training(architecture: Architecture) -> Training {
    Training {
        architecture,
        expansion: 4,
        crops: 2,
        min_crop_area: 0.9,
        tokens_per_crop: None,
        steps: 300,
        batch: 64,
        learning_rate: 0.01,
        noise: 0.2,
        seed: 1,
    }
}

fn words(range: std::ops::Range<usize>) -> Vec<String> {
    Vocabulary::built_in().entries()[range].to_vec()
}

fn train(clip: &Clip, training: Training) -> Result<Sae> {
    let texts = if training.architecture == VL { words(0..500) } else { Vec::new() };
    training.run(clip, &Corpus { images: demo().train, texts }, "source".as_ref())
}

#[test]
fn both_kinds_learn_to_reconstruct_inputs_that_they_never_saw() {
    let clip = tiny_clip();
    for (architecture, active) in [(VL, 24.0), (PATCH, 16.0)] {
        let [before, after] = [0.0, 0.01].map(|learning_rate| {
            let sae = train(&clip, Training { learning_rate, ..training(architecture) }).unwrap();
            SaeSource::new(sae, &clip).unwrap().evaluate(&demo().test, &[], &words(500..600), 0).unwrap()
        });
        assert_eq!((after.seen_images, after.text.is_some()), (Some(0), architecture == VL));
        let fits = [(before.vision, after.vision)].into_iter().chain(before.text.zip(after.text));
        for (before, after) in fits {
            let [old, new] = [&before, &after].map(|fit| fit.explained_variance.unwrap());
            assert!(new > 0.6 && new > old + 0.05 && after.l0 <= active, "{architecture:?} {before:?} {after:?}");
        }
    }
}

#[test]
fn the_seed_decides_the_file() {
    let (clip, file) = (tiny_clip(), tempfile::NamedTempFile::new().unwrap());
    for architecture in [VL, PATCH] {
        let [first, again, other] = [1, 1, 2].map(|seed| {
            let training = Training { seed, steps: 5, crops: 1, tokens_per_crop: Some(3), ..training(architecture) };
            train(&clip, training).unwrap().save(file.path()).unwrap();
            fs::read(&file).unwrap()
        });
        assert!(first == again && first != other);
    }
}

#[test]
fn what_cannot_be_trained_is_refused() {
    let (clip, good) = (tiny_clip(), training(VL));
    assert_refused(train(&clip, Training { expansion: 1, ..good }), &["1 to 23 can be active, not 24"]);
    assert_refused(train(&clip, Training { batch: 0, ..good }), &["batch", "not 0"]);
    assert_refused(train(&clip, Training { noise: f64::NAN, ..good }), &["noise", "NaN"]);
    let with = |images, texts| good.run(&clip, &Corpus { images, texts }, "source".as_ref());
    assert_refused(with(demo().train, Vec::new()), &["needs texts"]);
    assert_refused(with(demo().train, vec!["coat".into(); 9]), &["texts all look alike"]);
    assert_refused(with(Vec::new(), words(0..9)), &["no images"]);
    let (corpus, file) = (Corpus { images: demo().train, texts: words(0..9) }, tempfile::NamedTempFile::new().unwrap());
    assert_refused(good.run(&clip, &corpus, &file.path().join("source")), &["source: cannot write"]);
}

#[test]
fn left_out_names_stay_out_of_the_texts_in_any_form() {
    let left_out = LeftOut::new(&["Sea or Lake", "wild_cat", "strawberry", "Buildings"].map(String::from));
    for text in ["lake", "Lakes", "cats", "wildcat", "strawberries", "building", "Two wild cats, asleep."] {
        assert!(left_out.covers(text), "{text}");
    }
    for text in ["cattle", "flake", "this or that", ""] {
        assert!(!left_out.covers(text), "{text}");
    }
    let mut corpus = Corpus::default();
    corpus.add_words(&Vocabulary::built_in(), &left_out);
    let has = |word: &str| corpus.texts.iter().any(|text| text.ends_with(&format!(" {word}.")));
    assert!(has("river") && !has("lake") && !has("cat"));
}
