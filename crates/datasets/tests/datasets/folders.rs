use std::fs;

use datasets::{Decoding, Role, check_images};
use proptest::{collection::vec, prelude::*};

use crate::support::{HEIC, Tree, assert_refused, listed, names, seeded};

fn with_class_sizes(sizes: &[usize]) -> Tree {
    let paths = |(class, &size)| (0..size).map(move |index| format!("photos/{class}/{index}.png"));
    Tree::new().images(sizes.iter().enumerate().flat_map(paths))
}

#[test]
fn a_source_or_target_is_used_whole_without_the_clutter() {
    let tree = Tree::new().images([
        "photos/golden_retriever/B.JPG",
        "photos/golden_retriever/2024/june/a.jpeg",
        "photos/golden_retriever/download",
        "photos/golden_retriever/._B.JPG",
        "photos/golden_retriever/@eaDir/B.JPG/thumb.jpg",
        "photos/train/only.png",
        "photos/.ipynb_checkpoints/a.png",
        "photos/__MACOSX/train/only.png",
    ]);
    for clutter in [".DS_Store", "README.md", "train/.DS_Store", "train/Thumbs.db", "train/notes.txt"] {
        tree.write(format!("photos/{clutter}"), "BMW notes");
    }
    let expected = [
        ("golden_retriever/2024/june/a.jpeg", 0),
        ("golden_retriever/B.JPG", 0),
        ("golden_retriever/download", 0),
        ("train/only.png", 1),
    ];
    let source = tree.folder("photos/", Role::Source).unwrap();
    assert_eq!((source.id.as_str(), source.template.as_str()), ("photos", "a photo of a {}."));
    assert_eq!(source.decoding, Decoding::Photo);
    assert_eq!(source.classes, ["golden_retriever", "train"]);
    assert_eq!((listed(&source.train), source.test.len()), (expected.into(), 0));
    check_images(&source.train).unwrap();

    let target = tree.folder("photos/train/..", Role::Target).unwrap();
    assert_eq!((target.id.as_str(), listed(&target.test), target.train.len()), ("photos", expected.into(), 0));
}

#[test]
fn parts_are_matched_by_name_however_accents_are_stored() {
    let (composed, decomposed) = ("cr\u{e8}me", "cre\u{300}me");
    let tree = Tree::new().images([
        "set/train/apple/1.png".into(),
        "set/train/crust/2.png".into(),
        format!("set/train/{decomposed}/3.png"),
        "set/val/crust/4.png".into(),
        format!("set/test/{composed}/5.png"),
    ]);
    for role in [Role::TrainAndTest, Role::Source] {
        let dataset = tree.folder("set", role).unwrap();
        assert_eq!(dataset.classes, ["apple", "crust", decomposed]);
        assert_eq!(listed(&dataset.val), [("val/crust/4.png", 1)]);
        assert_eq!(listed(&dataset.test), [("test/cr\u{e8}me/5.png", 2)]);
        assert_eq!(dataset.split, "train/, val/ and test/ folders");
    }
    let target = tree.folder("set", Role::Target).unwrap();
    assert_eq!(target.classes, [composed]);
    assert_eq!(listed(&target.test), [("test/cr\u{e8}me/5.png", 0)]);
}

#[test]
fn part_folders_are_never_taken_for_classes() {
    let tree = Tree::new().images(["a/Train/ant/1.png", "a/valid/ant/2.png", "b/train/bee/1.png"]);
    let dataset = tree.folder("a", Role::TrainAndTest).unwrap();
    assert_eq!((names(&dataset.test), dataset.val.len()), (vec!["valid/ant/2.png"], 0));
    assert_eq!(dataset.split, "Train/ and valid/ folders");
    assert_eq!(tree.folder("b", Role::Source).unwrap().classes, ["bee"]);
}

#[test]
fn the_seeded_split_is_fixed_and_stated() {
    let dataset = with_class_sizes(&[10, 1]).folder("photos", Role::TrainAndTest).unwrap();
    // random.seed(0); random.sample(range(10), 10) begins 6, 9, 0, 2.
    assert_eq!(names(&dataset.test), ["0/6.png", "0/9.png", "0/0.png"]);
    assert_eq!((names(&dataset.val), dataset.train.len()), (vec!["0/2.png"], 7));
    assert_eq!(dataset.split, "each class split with seed 0: 60% train, 10% val, 30% test");
}

#[test]
fn folders_that_are_no_dataset_are_named() {
    let tree = Tree::new().images(["flat/1.png", "few/a/1.png", "odd/train/cat/1.png", "odd/test/cats/1.png"]);
    tree.write("bare/cat/notes.txt", "none yet");
    assert_refused(tree.folder("flat", Role::Source), &["flat has no class folders"]);
    assert_refused(tree.folder("bare", Role::Source), &["bare/cat holds no images"]);
    assert_refused(tree.folder("few", Role::TrainAndTest), &["few has no images to test on"]);
    assert_refused(tree.folder("odd", Role::TrainAndTest), &["test/cats is not among the training classes"]);
}

#[test]
fn photos_that_cannot_be_read_are_all_named() {
    let tree = Tree::new().images(["photos/cat/fine.png", "photos/cat/really-png.heic"]);
    tree.write("photos/cat/a.HEIC", HEIC);
    tree.write("photos/cat/b.jpg", HEIC);
    tree.write("photos/cat/c", b"\0\0\0\x1cftypavif");
    tree.write("photos/cat/d.NEF", b"MM\0*\0\0\0\x08");
    assert_refused(
        check_images(&tree.folder("photos", Role::Source).unwrap().train),
        &["4 of 6 images", "a.HEIC is in HEIC", "b.jpg is in HEIC", "c is in AVIF", "d.NEF is in camera raw"],
    );
}

#[test]
fn too_many_classes_are_refused() {
    let tree = Tree::new();
    (0..25_001).for_each(|class| fs::create_dir(tree.root().join(class.to_string())).unwrap());
    assert_refused(tree.folder("", Role::Source), &["25001 class folders", "limit is 25000"]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    use std::os::unix::fs::symlink;

    let tree = Tree::new().images(["photos/cat/1.png", "elsewhere/2.png"]);
    symlink(tree.root().join("elsewhere"), tree.root().join("photos/dog")).unwrap();
    assert_eq!(names(&tree.folder("photos", Role::Source).unwrap().train), ["cat/1.png", "dog/2.png"]);
    symlink(tree.root().join("photos/cat"), tree.root().join("photos/cat/again")).unwrap();
    assert_refused(tree.folder("photos", Role::Source), &["cat/again links back"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_seeded_split_is_a_partition_that_trains_and_tests_every_class(sizes in vec(2..15_usize, 1..4)) {
        let tree = with_class_sizes(&sizes);
        let split = tree.folder("photos", Role::TrainAndTest).unwrap();
        let whole = tree.folder("photos", Role::Source).unwrap();
        let mut together = [listed(&split.train), listed(&split.val), listed(&split.test)].concat();
        together.sort();
        prop_assert_eq!(together, listed(&whole.train));
        for part in [&split.train, &split.test] {
            prop_assert!((0..sizes.len()).all(|label| part.iter().any(|sample| sample.label == label)));
        }
    }
}
