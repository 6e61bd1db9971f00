use datasets::{BENCHMARKS, Benchmark, Dataset, Decoding, Role, check_images};
use serde_json::json;
use walkdir::WalkDir;

use crate::support::{Tree, assert_refused, listed};

const IMAGENET_NAMES: &str = "n01 great white shark\nn02 missile\nn03 missile\n";

#[test]
fn split_file_benchmarks_load_from_their_layouts_without_writing() {
    for (id, split_file, base, image, class) in [
        ("caltech101", "caltech-101/split_zhou_Caltech101", "101_ObjectCategories", "Faces/image_0274.jpg", "face"),
        ("oxford_pets", "oxford_pets/split_zhou_OxfordPets", "images", "Maine_Coon_1.jpg", "maine_coon"),
        ("stanford_cars", "stanford_cars/split_zhou_StanfordCars", ".", "cars_train/1.jpg", "2012 Ram C/V Cargo Van"),
        ("oxford_flowers", "oxford_flowers/split_zhou_OxfordFlowers", "jpg", "image_00001.jpg", "colt's foot"),
        ("food101", "food-101/split_zhou_Food101", "images", "apple_pie/134.jpg", "apple_pie"),
        ("sun397", "sun397/split_zhou_SUN397", "SUN397", "c/church/outdoor/sun_a.jpg", "outdoor church"),
        ("dtd", "dtd/split_zhou_DescribableTextures", "images", "polka-dotted/polka-dotted_1.jpg", "polka-dotted"),
        ("eurosat", "eurosat/split_zhou_EuroSAT", "2750", "SeaLake/SeaLake_1.jpg", "Sea or Lake"),
        ("ucf101", "ucf101/split_zhou_UCF101", "UCF-101-midframes", "Apply_Eye_Makeup/v_1.jpg", "Apply_Eye_Makeup"),
    ] {
        let folder = split_file.split('/').next().unwrap();
        let tree = Tree::new().images([format!("{folder}/{base}/{image}").replace("/./", "/")]);
        let entry = json!([image, 1, class]);
        let split = json!({"train": [entry, ["unused.jpg", 0, "zebra"]], "val": [entry], "test": [entry]});
        tree.write(format!("{split_file}.json"), split.to_string());
        let files_before = WalkDir::new(tree.root()).into_iter().count();

        let dataset = tree.benchmark(id, Role::TrainAndTest).unwrap().with_shots(1, 1);
        assert_eq!((dataset.id.as_str(), dataset.decoding), (id, Decoding::Benchmark));
        assert_eq!(dataset.classes, ["zebra", class]);
        assert_eq!(listed(&dataset.train), [(image, 1), ("unused.jpg", 0)]);
        assert_eq!(format!("{folder}/{}", dataset.split), format!("{split_file}.json"));
        check_images(dataset.val.iter().chain(&dataset.test)).unwrap();
        assert_eq!(WalkDir::new(tree.root()).into_iter().count(), files_before);
    }
}

fn aircraft(save: impl Fn(&str) -> String) -> Tree {
    let tree = Tree::new().images(["0034", "0012", "0056", "0078"].map(|id| format!("fgvc_aircraft/images/{id}.jpg")));
    tree.write("fgvc_aircraft/variants.txt", save("F/A-18\nCessna 172\n707-320\n"));
    tree.write("fgvc_aircraft/images_variant_train.txt", save("0034 Cessna 172\n0012 F/A-18\n"));
    tree.write("fgvc_aircraft/images_variant_val.txt", save("0056 707-320\n"));
    tree.write("fgvc_aircraft/images_variant_test.txt", save("0078 F/A-18"));
    tree
}

#[test]
fn aircraft_keeps_file_order_however_its_lists_were_saved() {
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', " \r\n\r\n"));
    for tree in [aircraft(str::to_owned), aircraft(from_windows)] {
        let dataset = tree.benchmark("fgvc_aircraft", Role::TrainAndTest).unwrap();
        assert_eq!(dataset.classes, ["F/A-18", "Cessna 172", "707-320"]);
        assert_eq!(dataset.template, "a photo of a {}, a type of aircraft.");
        assert_eq!(listed(&dataset.train), [("0034.jpg", 1), ("0012.jpg", 0)]);
        assert_eq!((listed(&dataset.val), listed(&dataset.test)), (vec![("0056.jpg", 2)], vec![("0078.jpg", 0)]));
        check_images(&dataset.train).unwrap();
    }
}

#[test]
fn a_bad_aircraft_line_is_named() {
    let tree = aircraft(str::to_owned);
    for (list, problem) in [("\n0056 Concorde", "line 2 names `Concorde`"), ("0056", "line 1 is `0056`")] {
        tree.write("fgvc_aircraft/images_variant_val.txt", list);
        assert_refused(tree.benchmark("fgvc_aircraft", Role::Source), &["images_variant_val.txt", problem]);
    }
}

fn imagenet(images: &[&str]) -> Tree {
    let tree = Tree::new().images(images.iter().map(|image| format!("imagenet/images/{image}")));
    tree.write("imagenet/classnames.txt", IMAGENET_NAMES);
    tree
}

#[test]
fn imagenet_is_sorted_keeps_twin_names_and_has_no_val() {
    let tree = imagenet(&[
        "train/n03/c.JPEG",
        "train/n02/b_2.JPEG",
        "train/n02/b_10",
        "train/n02/.hidden",
        "val/n03/y.JPEG",
        "val/n02/x.JPEG",
    ]);
    let dataset = tree.benchmark("imagenet", Role::Source).unwrap();
    assert_eq!(dataset.classes, ["missile", "missile"]);
    assert_eq!(listed(&dataset.train), [("train/n02/b_10", 0), ("train/n02/b_2.JPEG", 0), ("train/n03/c.JPEG", 1)]);
    assert_eq!(listed(&dataset.test), [("val/n02/x.JPEG", 0), ("val/n03/y.JPEG", 1)]);
    assert!(dataset.val.is_empty());
}

#[test]
fn imagenet_as_a_target_needs_no_train_folder() {
    let tree = imagenet(&["val/n01/x.JPEG"]);
    assert_eq!(tree.benchmark("imagenet", Role::Target).unwrap().classes, ["great white shark"]);
    assert_refused(tree.benchmark("imagenet", Role::Source), &["images/train is missing", "image-net.org"]);
}

#[test]
fn imagenet_folders_that_would_give_wrong_labels_are_refused() {
    for (images, problem) in [
        (&["train/n01/a", "train/n02/b", "val/n02/x"][..], "val/n01 is missing"),
        (&["train/n02/b", "val/n01/x", "val/n02/y"], "train/n01 is missing"),
        (&["train/n01/a", "val/ILSVRC2012_val_00000001.JPEG"], "val has no class folders"),
        (&["train/n09/a", "val/n09/x"], "no name for the folder n09"),
    ] {
        assert_refused(imagenet(images).benchmark("imagenet", Role::TrainAndTest), &[problem]);
    }
}

#[test]
fn imagenet_v2_folders_are_numbers_not_text() {
    let base = "imagenetv2/imagenetv2-matched-frequency-format-val";
    let tree = Tree::new().images((0..12).map(|label| format!("{base}/{label}/a.jpeg")));
    let names = |count| (0..count).map(|label| format!("n{label} class {label}\n")).collect::<String>();
    tree.write("imagenetv2/classnames.txt", names(12));
    let dataset = tree.benchmark("imagenetv2", Role::Target).unwrap();
    assert_eq!((listed(&dataset.test)[2], listed(&dataset.test)[10]), (("2/a.jpeg", 2), ("10/a.jpeg", 10)));
    assert_eq!(dataset.classes[10], "class 10");

    tree.write("imagenetv2/classnames.txt", names(11));
    assert_refused(tree.benchmark("imagenetv2", Role::Target), &["classnames.txt", "folder 11"]);
}

#[test]
fn wordnet_variants_have_only_the_classes_of_their_folders() {
    for (id, folder, base) in [
        ("imagenet_sketch", "imagenet-sketch", "images"),
        ("imagenet_a", "imagenet-adversarial", "imagenet-a"),
        ("imagenet_r", "imagenet-rendition", "imagenet-r"),
    ] {
        let tree =
            Tree::new().images(["n03/0.1_a _ b.jpg", "n01/a.jpg"].map(|image| format!("{folder}/{base}/{image}")));
        tree.write(format!("{folder}/{base}/README.txt"), "about");
        tree.write(format!("{folder}/classnames.txt"), IMAGENET_NAMES);
        let dataset = tree.benchmark(id, Role::Target).unwrap();
        assert_eq!(dataset.classes, ["great white shark", "missile"]);
        assert_eq!(listed(&dataset.test), [("n01/a.jpg", 0), ("n03/0.1_a _ b.jpg", 1)]);
        check_images(&dataset.test).unwrap();
    }
}

#[test]
fn only_imagenets_variants_refuse_training() {
    let test_only: Vec<_> = BENCHMARKS.iter().filter(|b| !b.has_training_split()).map(|b| b.id).collect();
    assert_eq!(test_only, ["imagenetv2", "imagenet_sketch", "imagenet_a", "imagenet_r"]);
    for id in test_only {
        for role in [Role::Source, Role::TrainAndTest] {
            assert_refused(Tree::new().benchmark(id, role), &[id, "test images only"]);
        }
    }
}

#[test]
fn every_template_has_one_place_for_the_name() {
    assert!(BENCHMARKS.iter().all(|benchmark| benchmark.template.matches("{}").count() == 1));
    assert_eq!(Benchmark::find("dtd").unwrap().template, "{} texture.");
}

#[test]
fn each_missing_thing_has_its_own_error() {
    let tree = Tree::new();
    assert_refused(Dataset::open("caltech", None, Role::Source), &["`caltech`", "demo", "caltech101", "imagenet_r"]);
    assert_refused(Dataset::open("eurosat", None, Role::Source), &["--root"]);
    assert_refused(Dataset::open("eurosat", Some(&tree.root().join("typo")), Role::Source), &["typo is not a folder"]);
    assert_refused(tree.benchmark("eurosat", Role::Source), &["eurosat is missing", "EuroSAT.zip"]);
    let tree = tree.images(["eurosat/2750/Forest/Forest_1.jpg"]);
    assert_refused(
        tree.benchmark("eurosat", Role::Source),
        &["split_zhou_EuroSAT.json is missing", "1Ip7yaCWFi0eaOFUGga0lUdVi_DDQth1o"],
    );
}
