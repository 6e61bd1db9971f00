use prompt_learners::{Classes, Model};

use crate::{Log, assert_refused, demo, logits, tiny_clip, trained, untrained};

fn concept_names(model: &Model) -> Vec<String> {
    model.notes().concepts.iter().map(|concept| concept.name.clone()).collect()
}

#[test]
fn each_loss_has_a_switch_and_a_weight() {
    let clip = tiny_clip();
    for (setting, weights) in [
        ("k=256", [0.7, 0.3, 3.0, 3.0]),
        ("class_loss=false", [0.0, 0.3, 3.0, 3.0]),
        ("rep_loss=false", [0.7, 0.0, 3.0, 3.0]),
        ("vision_loss=false", [0.7, 0.3, 0.0, 3.0]),
        ("text_loss=false", [0.7, 0.3, 3.0, 0.0]),
        ("alpha=0.4", [0.4, 0.6, 3.0, 3.0]),
        ("lambda=2", [0.7, 0.3, 2.0, 2.0]),
    ] {
        let log = Log::of(&clip, "ipl", &["anchor_weight=5", setting]);
        let terms =
            ["class_loss", "rep_loss", "vision_loss", "text_loss", "anchor_loss"].map(|name| log.figure(0, name));
        assert!(terms.iter().all(|&term| term > 1e-3), "{terms:?}");
        let expected: f64 = terms.iter().zip(weights.iter().chain(&[5.0])).map(|(term, weight)| term * weight).sum();
        approx::assert_abs_diff_eq!(log.figure(0, "loss"), expected, epsilon = 1e-4);
    }
    let no_loss = ["class_loss=false", "rep_loss=false", "lambda=0"];
    assert_refused(untrained(&clip, "ipl", &no_loss).unwrap().train(&demo().0, &mut ()), &["no loss"]);
}

#[test]
fn a_default_token_is_the_mixture_that_its_attention_states() {
    let clip = tiny_clip();
    let selection = |settings| {
        let model = trained(&clip, "ipl", settings);
        model.learner(model.classes()).unwrap().selection().unwrap()
    };
    let (start, end, paper) = (selection(&["epochs=0"]), selection(&[]), selection(&["selector=paper"]));
    assert_eq!(Vec::<i64>::try_from(start.attention.argmax(-1, false).flatten(0, -1)).unwrap(), Vec::from_iter(0..10));
    assert!(!end.attention.allclose(&start.attention, 0.0, 1e-4, false), "training moves the attention");
    assert!(end.tokens.allclose(&end.attention.squeeze_dim(1).matmul(&end.concepts), 0.0, 1e-6, false));
    assert!(end.attention_entropy() < 0.6 && paper.attention_entropy() > 0.99);
}

#[test]
fn an_untrained_representation_head_never_scores() {
    let clip = tiny_clip();
    for (setting, fused) in [("rep_loss=true", true), ("rep_loss=false", false)] {
        let model = trained(&clip, "ipl", &[setting]);
        let class_token_alone = logits(&model, &Classes::of(&demo().0, false));
        assert_eq!(!logits(&model, model.classes()).equal(&class_token_alone), fused);
    }
}

#[test]
fn the_layers_the_tokens_and_k_shape_the_model() {
    let model = trained(&tiny_clip(), "ipl", &["first_layer=2", "last_layer=4", "tokens=3", "k=20"]);
    let tensors = model.tensors();
    assert_eq!(tensors.keys().filter(|name| name.ends_with("r2t.weight")).count(), 3);
    assert_eq!((tensors["queries"].size(), tensors["concepts"].size()), (vec![3, 3, 48], vec![20, 48]));
    assert_eq!(model.notes().concepts.len(), 20);
    approx::assert_abs_diff_eq!(tensors["concepts"].square().sum(None).double_value(&[]), 20.0, epsilon = 1e-4);
}

#[test]
fn the_unified_signal_is_the_sum_of_the_other_two() {
    let clip = tiny_clip();
    let [vision, text, unified] = ["vision", "text", "unified"].map(|signal| {
        trained(&clip, "ipl", &["epochs=0", "k=1000", &format!("signal={signal}")]).notes().concepts.clone()
    });
    assert_ne!(vision[0], text[0]);
    assert!(unified.is_sorted_by(|a, b| a.activation >= b.activation));
    for concept in &unified {
        let parts = vision.iter().chain(&text).filter(|part| part.name == concept.name);
        approx::assert_abs_diff_eq!(concept.activation, parts.map(|part| part.activation).sum(), epsilon = 1e-9);
    }
}

#[test]
fn a_word_list_from_windows_gives_the_concepts_of_a_clean_one() {
    let (clip, file) = (tiny_clip(), tempfile::NamedTempFile::new().unwrap());
    let setting = format!("vocabulary={}", file.path().display());
    let train_with = |words: &str, k: &str| {
        std::fs::write(&file, words).unwrap();
        let mut model = untrained(&clip, "ipl", &[&setting, k, "epochs=0"])?;
        model.train(&demo().0, &mut ()).map(|_| model)
    };
    let clean = train_with("coat\nred dress\ncaf\u{e9}\n", "k=3").unwrap();
    let messy = train_with("\u{feff}coat \r\n\r\nred  dress\r\nCOAT\r\ncafe\u{301}", "k=3").unwrap();
    assert_eq!(clean.notes(), messy.notes());
    assert!(concept_names(&clean).contains(&"red dress".to_owned()));
    assert_refused(train_with("coat\ndress\n", "k=3"), &["setting k", "only 2"]);
    assert_refused(train_with("\n", "k=3"), &[file.path().to_str().unwrap(), "found 0"]);
    assert_refused(train_with(&format!("coat\n{}", "long ".repeat(80)), "k=2"), &["entry \"long", "82 tokens"]);
}
