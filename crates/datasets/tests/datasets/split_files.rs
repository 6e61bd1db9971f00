use datasets::{Dataset, Result, Role, check_images};
use serde_json::json;

use crate::support::{EUROSAT_SPLIT, Tree, assert_refused, listed};

fn open(content: impl AsRef<[u8]>) -> Result<Dataset> {
    let tree = Tree::new();
    tree.write(EUROSAT_SPLIT, content);
    tree.benchmark("eurosat", Role::TrainAndTest)
}

#[test]
fn inconsistent_entries_are_named() {
    for (train, test, problem) in [
        (json!(["b.jpg", 2, "b"]), json!(["t.jpg", 0, "a"]), "no training image has label 1"),
        (json!(["b.jpg", u64::MAX, "b"]), json!(["t.jpg", 0, "a"]), "limit is 25000 classes"),
        (json!(["b.jpg", -1, "b"]), json!(["t.jpg", 0, "a"]), "-1"),
        (json!(["b.jpg", 1]), json!(["t.jpg", 0, "a"]), "[path, label, class name]"),
        (json!(["b.jpg", 1, " "]), json!(["t.jpg", 0, "a"]), "b.jpg has no class name"),
        (json!(["b.jpg", 0, "b"]), json!(["t.jpg", 0, "a"]), "label 0 is named `a`, but `b` for b.jpg"),
        (json!(["b.jpg", 1, "b"]), json!(["t.jpg", 1, "a"]), "label 1 is named `b`, but `a` for t.jpg"),
        (json!(["b.jpg", 1, "b"]), json!(["t.jpg", 2, "c"]), "t.jpg has label 2, beyond the 2 training classes"),
    ] {
        let split = json!({"train": [["a.jpg", 0, "a"], train], "val": [], "test": [test]});
        assert_refused(open(split.to_string()), &[EUROSAT_SPLIT, problem]);
    }
}

#[test]
fn other_files_under_the_name_are_refused() {
    assert_refused(open("<!DOCTYPE html>"), &["no split file", "drive.google.com"]);
    assert_refused(open(b"\xff\xfe{\0"), &["not UTF-8"]);
    assert_refused(open(r#"{"train": [], "val": [], "test": []}"#), &["is empty"]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let split = json!({"train": [["a.jpg", 0, "a"]], "val": [], "test": [["t.jpg", 0, "a"]]});
    let dataset = open(format!("\u{feff}{split:#}\n\n").replace('\n', "\r\n")).unwrap();
    assert_eq!((listed(&dataset.train), listed(&dataset.test)), (vec![("a.jpg", 0)], vec![("t.jpg", 0)]));
}

#[test]
fn missing_files_are_counted_before_damaged_ones() {
    let tree = Tree::new().images(["eurosat/2750/0.jpg"]);
    tree.write("eurosat/2750/1.jpg", "");
    let entries: Vec<_> = (0..9).map(|index| json!([format!("{index}.jpg"), 0, "a"])).collect();
    tree.write(EUROSAT_SPLIT, json!({"train": entries, "val": [], "test": entries}).to_string());
    let dataset = tree.benchmark("eurosat", Role::Target).unwrap();
    assert!(dataset.train.is_empty());
    assert_refused(check_images(&dataset.test), &["7 of 9 files are missing", "2750/2.jpg"]);
}
