use prompt_learners::Registry;
use serde_json::Value;

use crate::Sandbox;

const COMMON: &str = "--backbone tiny --root data --shots 2 --set epochs=1";

/// Each protocol's arguments, and the keys of its scores.
const PROTOCOLS: [(&str, &[&str]); 4] = [
    ("base-to-novel --datasets eurosat", &["base", "novel"]),
    ("few-shot --datasets photos", &["all"]),
    ("cross-dataset --source eurosat --targets photos,demo --test-per-class 2", &["source", "photos", "demo"]),
    ("domain-generalization --source photos --targets sketches", &["sketches"]),
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(["forest", "river", "Sea or Lake", "road"]);
    sandbox.write_photos("photos", &["dog", "golden_retriever", "cat"]);
    sandbox.write_photos("sketches", &["dog", "cat"]);
    sandbox
}

fn keys(scores: &Value) -> Vec<&str> {
    scores.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn every_method_runs_every_protocol_or_refuses_it_before_training() {
    let (sandbox, untouched) = (sandbox(), sandbox());
    let tied_to_classes = ["linear-probe", "coop --set class_specific=true"];
    for method in Registry::default().names().into_iter().chain([tied_to_classes[1]]) {
        for (protocol, expected) in PROTOCOLS {
            let arguments = format!("run {protocol} {COMMON} --method {method}");
            if tied_to_classes.contains(&method) && !protocol.starts_with("few-shot") {
                untouched.assert_refused(&arguments, &["cannot score unseen classes", "few-shot"]);
                continue;
            }
            let lines = sandbox.json(&arguments);
            assert_eq!((lines.len(), keys(&lines[0]["scores"])), (1, expected.to_vec()), "{arguments}");
            assert!(expected.iter().all(|key| (0.0..=100.0).contains(&lines[0]["scores"][key].as_f64().unwrap())));
        }
    }
}

#[test]
fn a_kept_epoch_is_saved_and_scored_on_every_target() {
    let sandbox = sandbox();
    let run = format!("run {} {COMMON} --method msgcoop --set warmup_rate=0.1", PROTOCOLS[2].0);
    let (short, long) = (&sandbox.json(&run)[0], &sandbox.json(&format!("{run} --set epochs=3 --set keep_epoch=1"))[0]);
    assert_eq!(long["kept_epoch"]["scores"], short["scores"]);
    assert!(sandbox.path(long["folder"].as_str().unwrap()).join("model-epoch-1.safetensors").is_file());
    assert!(long["remarks"].to_string().contains("template variant"));
}

#[test]
fn the_record_states_a_folders_split_and_a_borrowed_recipe() {
    let sandbox = sandbox();
    let outcome = &sandbox.json(&format!("run few-shot --datasets photos {COMMON} --method maple"))[0];
    assert!(outcome["remarks"].to_string().contains("No few-shot recipe is published"));
    let recipe =
        std::fs::read_to_string(sandbox.path(outcome["folder"].as_str().unwrap()).join("recipe.json")).unwrap();
    assert!(serde_json::from_str::<Value>(&recipe).unwrap()["split"].as_str().unwrap().contains("seed"), "{recipe}");
}

#[test]
fn flags_that_do_not_fit_the_protocol_are_refused() {
    let sandbox = sandbox();
    sandbox.assert_refused(&format!("run cross-dataset --datasets photos {COMMON}"), &["--source"]);
    sandbox.assert_refused(&format!("run few-shot --source photos {COMMON}"), &["--datasets"]);
    sandbox.assert_refused(&format!("run cross-dataset --source photos {COMMON}"), &["name the targets"]);
    sandbox.assert_refused(&format!("run cross-dataset --source demo --targets photos,./photos {COMMON}"), &["twice"]);
}
