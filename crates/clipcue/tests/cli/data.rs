use std::fs;

use serde_json::json;

use crate::Sandbox;

/// Stdout and stderr of a check that must fail.
#[track_caller]
fn failure(sandbox: &Sandbox, arguments: &str) -> [String; 2] {
    let output = sandbox.command(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{arguments}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn an_absent_benchmark_fails_only_when_named_or_when_all_are() {
    let sandbox = Sandbox::new();
    sandbox.assert_refused("data check", &["--root", "--datasets"]);
    sandbox.assert_refused("data check --root data", &["data is not a folder"]);
    fs::create_dir(sandbox.path("data")).unwrap();
    assert!(failure(&sandbox, "data check --root data")[1].contains("none of the benchmarks"));
    assert_eq!(fs::read_dir(sandbox.path("data")).unwrap().count(), 0);

    sandbox.write_benchmark(["forest", "river", "lake", "road"]);
    let reports = sandbox.json("data check --root data");
    let complete = reports.iter().filter(|report| report["complete"] == true).map(|report| &report["dataset"]);
    assert_eq!((reports.len(), Vec::from_iter(complete)), (15, vec![&json!("eurosat")]));

    let [report, error] = failure(&sandbox, "data check --root data --datasets dtd,eurosat");
    assert!(["dtd: absent", "https://", "eurosat: complete"].iter().all(|part| report.contains(part)), "{report}");
    assert_eq!(error, "error: not complete: dtd\n");
    assert!(failure(&sandbox, "data check --datasets eurosat")[0].contains("pass --root"));
}

#[test]
fn a_benchmark_that_lacks_a_file_fails() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(["forest", "river", "lake", "road"]);
    fs::remove_file(sandbox.path("data/eurosat/2750/D/3.png")).unwrap();
    let [report, error] = failure(&sandbox, "data check --root data");
    assert!(report.contains("test: 1 of 4 files are missing") && report.contains("D/3.png"), "{report}");
    assert_eq!(error, "error: not complete: eurosat\n");
}

#[test]
fn a_folder_is_counted_and_decoded() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", &["cat", "dog"]);
    let reports = sandbox.json("data check --datasets photos,demo");
    assert_eq!(reports[0]["classes"], json!(["cat", "dog"]));
    assert_eq!(["train", "val", "test"].map(|part| reports[1][part].clone()), [160, 40, 200]);

    fs::write(sandbox.path("photos/dog/2.png"), "<html>").unwrap();
    let [report, error] = failure(&sandbox, "data check --datasets photos,fotos");
    let parts = ["2 classes: cat, dog", "6 train, 0 val, 2 test", "seed 0", "dog/2.png", "`fotos` is neither"];
    assert!(parts.iter().all(|part| report.contains(part)), "{report}");
    assert_eq!(error, "error: not complete: photos, fotos\n");
}
