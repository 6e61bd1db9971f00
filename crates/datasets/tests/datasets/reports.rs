use datasets::{Benchmark, Report};
use serde_json::json;

use crate::support::{EUROSAT_SPLIT, Tree, assert_mentions};

fn check(id: &str, tree: &Tree) -> Report {
    Benchmark::find(id).unwrap().check(tree.root())
}

#[test]
fn an_absent_benchmark_says_where_to_get_it() {
    let report = check("eurosat", &Tree::new());
    assert!(!report.present && !report.is_complete());
    assert_mentions(&report.to_string(), &["eurosat: absent", "EuroSAT.zip", "split_zhou_EuroSAT.json: https://"]);
}

#[test]
fn missing_files_fail_and_other_counts_only_warn() {
    let tree = Tree::new().images(["eurosat/2750/a.jpg", "eurosat/2750/t.jpg"]);
    let split = json!({"train": [["a.jpg", 0, "a"], ["b.jpg", 1, "b"]], "val": [], "test": [["t.jpg", 0, "a"]]});
    tree.write(EUROSAT_SPLIT, split.to_string());
    let report = check("eurosat", &tree);
    assert!(report.present && !report.is_complete());
    assert_mentions(&report.to_string(), &["train: 1 of 2 files are missing", "2750/b.jpg", "test: all 1 files"]);

    let report = check("eurosat", &tree.images(["eurosat/2750/b.jpg"]));
    assert!(report.is_complete());
    assert_mentions(&report.to_string(), &["warning: 2 train images, where the published benchmark has 13500"]);
}

#[test]
fn imagenets_test_images_are_reported_without_its_train_folder() {
    let tree = Tree::new().images(["imagenet/images/val/n01/x.JPEG"]);
    tree.write("imagenet/classnames.txt", "n01 tench");
    assert_mentions(&check("imagenet", &tree).to_string(), &["incomplete", "train is missing", "test: all 1 files"]);
}
