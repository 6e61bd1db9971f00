use std::fs;

use serde_json::Value;

use crate::Sandbox;

/// A sandbox with `model.safetensors`, and eight pictures under `photos`.
fn with_model() -> Sandbox {
    let sandbox = Sandbox::new();
    let outcome = &sandbox.json("run base-to-novel --backbone tiny --datasets demo --shots 2 --set epochs=1")[0];
    let model = sandbox.path(outcome["folder"].as_str().unwrap()).join("model.safetensors");
    fs::rename(model, sandbox.path("model.safetensors")).unwrap();
    fs::remove_dir_all(sandbox.path("runs")).unwrap();
    sandbox.write_photos("photos", &["a", "b"]);
    sandbox
}

#[test]
fn the_model_comes_first_and_then_each_image_of_the_files_and_folders() {
    let sandbox = with_model();
    let lines = sandbox.json("explain model.safetensors photos/b/3.png photos/a");
    assert!(lines[0]["attention_entropy"].is_f64() && lines[0]["token_similarity"].is_f64());
    let paths = Vec::from_iter(lines[1..].iter().map(|line| line["path"].as_str().unwrap()));
    assert_eq!(paths, ["photos/b/3.png", "photos/a/0.png", "photos/a/1.png", "photos/a/2.png", "photos/a/3.png"]);
    let number = |value: &Value| value.as_f64().unwrap();
    for line in &lines[1..] {
        let named: f64 = line["concepts"].as_array().unwrap().iter().map(|part| number(&part["contribution"])).sum();
        let sum = number(&line["baseline"]) + named + number(&line["unexplained"]);
        assert!((sum - number(&line["margin"])).abs() < 1e-3, "{line}");
    }

    let text = sandbox.stdout("explain model.safetensors photos/b/3.png");
    let (label, concept) = (lines[1]["label"].as_str().unwrap(), lines[1]["concepts"][0]["name"].as_str().unwrap());
    assert!(text.contains(&format!("photos/b/3.png: {label} (")) && text.contains(concept), "{text}");
    let text = sandbox.stdout("explain model.safetensors");
    assert!(["Attention entropy", "by cosine", "added by training"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn a_damaged_image_is_named_and_the_others_are_still_answered() {
    let sandbox = with_model();
    fs::write(sandbox.path("photos/a/1.png"), "not a picture").unwrap();
    let output = sandbox.command("explain model.safetensors photos -o out/report.html --json").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("photos/a/1.png"));
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 1 + 7);
    let report = fs::read_to_string(sandbox.path("out/report.html")).unwrap();
    assert_eq!(report.matches("<img ").count(), 3 * 7);
    assert!(report.lines().any(|line| line.contains("Left out") && line.contains("photos/a/1.png")));
}

#[test]
fn a_report_stops_at_its_limit_and_the_answers_go_on() {
    let sandbox = with_model();
    let lines = sandbox.json(&format!("explain model.safetensors{} -o report.html", " photos".repeat(26)));
    assert_eq!(lines.len(), 1 + 208);
    let report = fs::read_to_string(sandbox.path("report.html")).unwrap();
    assert_eq!(report.matches("<article>").count(), 200);
    assert!(report.contains("the first 200 of the 208 images"));
}

#[test]
fn a_report_never_replaces_the_model_or_an_image() {
    let sandbox = with_model();
    fs::copy(sandbox.path("model.safetensors"), sandbox.path("model.html")).unwrap();
    fs::copy(sandbox.path("photos/a/0.png"), sandbox.path("image.html")).unwrap();
    fs::create_dir(sandbox.path("folder.html")).unwrap();
    for (arguments, cause) in [
        ("model.safetensors -o model.safetensors", "must end in .html"),
        ("model.safetensors -o photos/a/0.png photos/a/1.png", "must end in .html"),
        ("model.html -o new/../model.html", "not a clipcue report"),
        ("model.safetensors image.html -o ./image.html", "not a clipcue report"),
        ("model.safetensors -o folder.html", "is a folder"),
        ("model.safetensors folder.html", "holds no images"),
        ("photos/a/0.png", "photos/a/0.png"),
    ] {
        sandbox.assert_refused(&format!("explain {arguments}"), &[cause]);
    }
}

#[test]
fn a_moved_backbone_is_given_by_its_flag() {
    let sandbox = with_model();
    let before = sandbox.json("explain model.safetensors photos/a/0.png");
    fs::rename(sandbox.path("tiny"), sandbox.path("moved")).unwrap();
    sandbox.assert_refused("explain model.safetensors", &["model.safetensors", "tiny"]);
    assert_eq!(sandbox.json("explain model.safetensors photos/a/0.png --backbone moved")[1], before[1]);
}
