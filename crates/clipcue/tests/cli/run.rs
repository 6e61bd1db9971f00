use std::fs;

use clip_core::Runtime;
use datasets::{Dataset, Role};
use prompt_learners::{Classes, Model, Registry, accuracies};
use serde_json::{Value, json};

use crate::Sandbox;

const RUN: &str = "run base-to-novel --backbone tiny --datasets demo --shots 2 --set epochs=2";

#[test]
fn a_run_leaves_its_record_and_a_model_that_gives_its_scores() {
    let sandbox = Sandbox::new();
    let outcome = &sandbox.json(&format!("{RUN} --seeds 7"))[0];
    assert_eq!(
        json!([outcome["dataset"], outcome["method"], outcome["seed"], outcome["partial"]]),
        json!(["demo", "ipl", 7, false])
    );
    let folder = sandbox.path(outcome["folder"].as_str().unwrap());
    let mut files = Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()));
    files.sort();
    assert_eq!(files, [".lock", "model.safetensors", "recipe.json", "result.json", "shots.json", "steps.jsonl"]);
    let text = |name| fs::read_to_string(folder.join(name)).unwrap();
    let parsed = |name| serde_json::from_str::<Value>(&text(name)).unwrap();
    assert_eq!(&parsed("result.json"), outcome);
    assert_eq!(parsed("recipe.json")["settings"]["epochs"], 2);
    assert_eq!(text("steps.jsonl").lines().count(), 4);

    let (base, novel) =
        Dataset::open("demo", None, Role::TrainAndTest).unwrap().with_shots(2, 7).base_and_novel().unwrap();
    let shots = base.train.iter().map(|sample| json!([sample.image.name(), sample.label, base.classes[sample.label]]));
    assert_eq!(parsed("shots.json")["train"], Value::from_iter(shots));
    let model = Model::load(&folder.join("model.safetensors"), &Registry::default(), Runtime::default()).unwrap();
    for (name, data, seen) in [("base", base, true), ("novel", novel, false)] {
        let learner = model.learner(&Classes::of(&data, seen)).unwrap();
        assert_eq!(outcome["scores"][name], accuracies(model.clip(), &[&*learner], &data.test, "").unwrap()[0]);
    }
}

#[test]
fn a_recipe_decides_the_folder_and_the_bytes_of_the_model() {
    let sandbox = Sandbox::new();
    let run = |more: &str| {
        let folder = sandbox.json(&format!("{RUN} {more}"))[0]["folder"].as_str().unwrap().to_owned();
        (fs::read(sandbox.path(&folder).join("model.safetensors")).unwrap(), folder)
    };
    let first = run("--set k=2 --set vocabulary=null");
    fs::write(sandbox.path("settings.toml"), "k = 2\nepochs = 9").unwrap();
    assert!(first == run("--config settings.toml"));
    assert_ne!(first.1, run("--set k=3").1);
    // A default spelt another way, beside a folder that happens to be named like a setting's value.
    clip_core::write_atomically(&sandbox.path("mixture/notes.txt"), b"notes").unwrap();
    assert!(first == run("--set k=2 --set lambda=3"));

    let with_words = |words| {
        fs::write(sandbox.path("words.txt"), words).unwrap();
        run("--set k=2 --set vocabulary=words.txt").1
    };
    assert_ne!(with_words("coat\ndress"), with_words("coat\nshoe"));
}

#[test]
fn the_summary_shows_the_spread_the_baseline_and_that_it_is_partial() {
    let sandbox = Sandbox::new();
    let arguments = format!("{RUN} --seeds 1,2 --test-per-class 3 --with-zero-shot");
    let (text, lines) = (sandbox.stdout(&arguments), sandbox.json(&arguments));
    let mean = |test: &str| lines.iter().map(|line| line["scores"][test].as_f64().unwrap()).sum::<f64>() / 2.0;
    let (base, novel) = (mean("base"), mean("novel"));
    let row = text.lines().find(|line| line.trim().starts_with("ipl")).unwrap();
    for figure in
        [format!("{base:.2} ±"), format!("{novel:.2} ±"), format!("{:.2}", 2.0 * base * novel / (base + novel))]
    {
        assert!(row.contains(&figure), "{figure} in {text}");
    }
    assert!(["partial", "zero-shot", "Top concepts"].iter().all(|part| text.contains(part)), "{text}");
    assert_eq!(lines[0]["partial"], true);
    let alone = sandbox.json(&format!("{RUN} --test-per-class 3 --method zero-shot"));
    assert_eq!(alone[0]["scores"], lines[0]["zero_shot"]);
}

#[test]
fn seeds_that_are_tested_together_score_as_they_do_apart() {
    let sandbox = Sandbox::new();
    let run = |seeds| sandbox.json(&format!("{RUN} --set keep_epoch=1 --with-zero-shot --seeds {seeds}"));
    let scores = |line: &Value| json!([line["seed"], line["scores"], line["kept_epoch"], line["zero_shot"]]);
    let apart = ["1", "2", "3"].map(|seed| scores(&run(seed)[0]));
    assert_eq!(Vec::from_iter(run("1,2,3").iter().map(scores)), apart);
    assert_ne!(apart[0][1], apart[1][1]);
}

#[test]
fn a_result_says_when_classes_are_short_of_the_shots() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", &["cat", "dog"]);
    let text = sandbox.stdout("run few-shot --backbone tiny --datasets photos --method zero-shot");
    assert!(text.contains("2 of the classes have fewer than 16 training images, down to 3"), "{text}");
}
