use serde_json::{Value, json};

use crate::{Log, assert_refused, demo, same_tensors, tiny_clip, untrained};

#[test]
fn the_contexts_part_by_default_and_stay_equal_as_released() {
    let clip = tiny_clip();
    let parted = Log::of(&clip, "msgcoop", &["epochs=20"]);
    assert!(parted.figure(19, "feature_cosine") < parted.figure(0, "feature_cosine"));
    assert!(parted.figure(0, "context_cosine") < 0.99999);
    let released = Log::of(&clip, "msgcoop", &["init_noise=0"]);
    approx::assert_abs_diff_eq!(released.figure(1, "context_cosine"), 1.0, epsilon = 1e-6);
    approx::assert_abs_diff_eq!(released.figure(1, "diversity_loss"), 1.0, epsilon = 1e-5);
}

#[test]
fn one_context_with_template_targets_is_kgcoop() {
    let clip = tiny_clip();
    let (one, kgcoop) = (Log::of(&clip, "msgcoop", &["contexts=1", "init_noise=0"]), Log::of(&clip, "kgcoop", &[]));
    approx::assert_abs_diff_eq!(one.figure(1, "loss"), kgcoop.figure(1, "loss"), epsilon = 1e-4);
}

#[test]
fn descriptions_are_found_as_people_type_them_or_refused_by_class() {
    let (clip, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    let train_with = |text: String| {
        std::fs::write(folder.path().join("demo.json"), text).unwrap();
        let mut model = untrained(&clip, "msgcoop", &[&format!("descriptions={}", folder.path().display())])?;
        model.train(&demo().0, &mut ()).map(|_| model)
    };
    let entries = |key: fn(&str) -> String| {
        Value::from_iter(demo().0.classes.iter().map(|name| (key(name), json!(["soft wool", "warm"]))))
    };
    let clean = train_with(entries(str::to_owned).to_string()).unwrap();
    assert!(!clean.notes().remarks.concat().contains("template variant"));
    let retyped = format!("\u{feff}{:#}", entries(|name| format!("{} ", name.to_uppercase()))).replace('\n', "\r\n");
    assert!(same_tensors(&clean, &train_with(retyped).unwrap()));

    let with_coat = |sentences: Option<Value>| {
        let mut entries = entries(str::to_owned).as_object().unwrap().clone();
        entries.remove("coat");
        entries.extend(sentences.map(|sentences| ("coat".into(), sentences)));
        train_with(Value::from(entries).to_string())
    };
    assert_refused(with_coat(None), &["demo.json", "\"coat\"", "no entry"]);
    assert_refused(with_coat(Some(json!([" "]))), &["\"coat\"", "no sentences"]);
    assert_refused(with_coat(Some(json!(["warm ".repeat(80)]))), &["\"coat\"", "at most 77"]);
    assert_refused(with_coat(Some(json!("warm"))), &["demo.json", "lists of sentences"]);
}
