//! The examples, each in a process of its own.

use std::path::Path;
use std::process::Command;

use clip_core::RandomClip;

/// `cargo test` builds the examples beside the folder of the test programs.
fn run_example(name: &str, argument: &Path, folder: &Path) -> String {
    let program = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    let output = Command::new(&program).arg(argument).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("{}: {error}. Run `cargo build --examples`", program.display()));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_method_from_outside_runs_saves_and_reloads_in_a_fresh_process() {
    let folder = tempfile::tempdir().unwrap();
    let words =
        ["a", "photo", "of", "sandal", "shirt", "sneaker", "bag", "boot", "trouser", "pullover", "dress", "coat"];
    RandomClip::tiny(words).write(folder.path()).unwrap();
    let summary = run_example("custom_learner", folder.path(), folder.path());
    let run = folder.path().join(summary.lines().find_map(|line| line.strip_prefix("Saved in ")).unwrap());
    let result: protocols::Outcome = serde_json::from_slice(&std::fs::read(run.join("result.json")).unwrap()).unwrap();
    assert_eq!(result.method, "adapted");
    let reloaded = run_example("custom_learner", &run.join("model.safetensors"), folder.path());
    assert_eq!(reloaded.trim(), format!("novel {:.2}", result.scores["novel"]));
}
