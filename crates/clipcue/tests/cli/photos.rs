//! From a folder of photos to answers.

use std::fs;
use std::path::Path;

use prompt_learners::Registry;
use serde_json::{Value, json};

use crate::Sandbox;

const TRAIN: &str = "train photos -o model --backbone tiny --set epochs=2";

fn trained(classes: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", classes);
    sandbox.stdout(&format!("{TRAIN} --method linear-probe --set gamma=1e4"));
    sandbox
}

fn copy_fixtures(name: &str, to: &Path) -> Vec<String> {
    fs::create_dir_all(to).unwrap();
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("../datasets/tests/fixtures/images").join(name);
    let files = fs::read_dir(from).unwrap().flatten().filter(|entry| entry.path().is_file());
    files
        .map(|file| {
            fs::copy(file.path(), to.join(file.file_name())).map(|_| file.file_name().into_string().unwrap()).unwrap()
        })
        .collect()
}

#[test]
fn every_method_trains_and_then_answers_with_the_photos_gone() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("new", &["cat", "golden_retriever"]);
    for method in Registry::default().names() {
        sandbox.write_photos("photos", &["cat", "golden_retriever"]);
        sandbox.stdout(&format!("{TRAIN} --method {method}"));
        fs::remove_dir_all(sandbox.path("photos")).unwrap();
        let answers = sandbox.json("predict model new");
        let right =
            answers.iter().filter(|line| line["path"].as_str().unwrap().contains(line["label"].as_str().unwrap()));
        let evaluation = &sandbox.json("eval model new")[0];
        assert_eq!((answers.len(), &evaluation["accuracy"]), (8, &json!(12.5 * right.count() as f64)), "{method}");
    }
}

#[test]
fn eval_matches_classes_by_name_and_shows_the_confusions() {
    let sandbox = trained(&["cat", "cr\u{e8}me_br\u{fb}l\u{e9}e", "dog"]);
    // The second class's pictures are now called dogs.
    sandbox.write_photos("test", &["Cat", "DOG", "cre\u{300}me bru\u{302}le\u{301}e"]);
    fs::remove_dir_all(sandbox.path("test/cre\u{300}me bru\u{302}le\u{301}e")).unwrap();
    let evaluation = &sandbox.json("eval model test")[0];
    let per_class =
        json!([{"class": "cat", "accuracy": 100.0, "images": 4}, {"class": "dog", "accuracy": 0.0, "images": 4}]);
    assert_eq!((&evaluation["accuracy"], &evaluation["per_class"]), (&json!(50.0), &per_class));
    assert_eq!(
        evaluation["confusions"],
        json!([{"class": "dog", "taken_for": "cr\u{e8}me_br\u{fb}l\u{e9}e", "images": 4}])
    );
    sandbox.write_photos("test", &["CRE\u{300}ME BRU\u{302}LE\u{301}E", "wolf"]);
    sandbox.assert_refused("eval model test", &["1 of the classes", "wolf", "--classes"]);
}

#[test]
fn each_encoding_of_a_picture_is_classified_as_its_upright_twin() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("photos", &["cat", "dog"]);
    let names = copy_fixtures("readable", &sandbox.path("pictures"));
    copy_fixtures("", &sandbox.path("pictures"));
    for (class, twin) in [("colour", "upright.png"), ("grey", "upright-grey.png")] {
        fs::create_dir(sandbox.path("photos").join(class)).unwrap();
        fs::copy(sandbox.path("pictures").join(twin), sandbox.path("photos").join(class).join(twin)).unwrap();
    }
    sandbox.stdout(&format!("{TRAIN} --method linear-probe --set gamma=1e4"));
    let answers = sandbox.json("predict model pictures");
    let answer = |name: &str| answers.iter().find(|line| line["path"] == format!("pictures/{name}")).unwrap();
    for name in names {
        let (label, twin) =
            if name.starts_with("grey") { ("grey", "upright-grey.png") } else { ("colour", "upright.png") };
        let gap = answer(&name)["cosine"].as_f64().unwrap() - answer(twin)["cosine"].as_f64().unwrap();
        assert!(answer(&name)["label"] == label && gap.abs() < 0.01, "{name}: {}", answer(&name));
    }
}

#[test]
fn damaged_images_are_all_named_and_skipped_only_on_request() {
    let sandbox = trained(&["cat", "dog"]);
    let before = fs::read(sandbox.path("model")).unwrap();
    let mut names = copy_fixtures("damaged", &sandbox.path("photos/dog"));
    fs::write(sandbox.path("photos/cat/phone.HEIC"), "\0\0\0\x18ftypheic\0\0\0\0").unwrap();
    names.push("phone.HEIC".into());
    let names = Vec::from_iter(names.iter().map(String::as_str));
    for command in [TRAIN, "eval model photos"] {
        sandbox.assert_refused(command, &[&names[..], &["--skip-damaged"]].concat());
    }
    assert!(fs::read(sandbox.path("model")).unwrap() == before);

    let output = sandbox.command("predict model photos --json").output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stdout).unwrap().lines().count()), (Some(1), 8));
    assert!(names.iter().all(|name| String::from_utf8_lossy(&output.stderr).contains(name)));
    for command in [TRAIN, "eval model photos"] {
        let line = &sandbox.json(&format!("{command} --skip-damaged"))[0];
        assert_eq!(json!([line["images"], line["skipped"]]), json!([8, 4]));
    }
    copy_fixtures("damaged", &sandbox.path("photos/fox"));
    sandbox.assert_refused(&format!("{TRAIN} --skip-damaged"), &["\"fox\" has no image"]);
}

#[test]
fn a_class_list_from_windows_gives_the_answers_of_a_clean_one() {
    let sandbox = trained(&["cat", "dog"]);
    sandbox.stdout(TRAIN);
    let with = |list: &str| {
        fs::write(sandbox.path("names.txt"), list).unwrap();
        sandbox.json("predict model photos --classes names.txt --top 5")
    };
    let clean = with("giraffe\nsea horse\n");
    assert_eq!(clean[0]["top"].as_array().unwrap().len(), 2);
    assert_eq!(clean, with("\u{feff}giraffe \r\n\r\n  sea horse\r\nGiraffe\r\n\r\n"));
    for (list, cause) in [("\r\n".to_owned(), "found 0"), ("a\n".repeat(25_001), "found 25001")] {
        fs::write(sandbox.path("names.txt"), list).unwrap();
        sandbox.assert_refused("predict model photos --classes names.txt", &["names.txt", cause]);
    }
}

#[test]
fn an_image_below_the_threshold_is_unknown() {
    let sandbox = trained(&["cat", "dog"]);
    let cosine = |line: &Value| line["cosine"].as_f64().unwrap();
    let plain = sandbox.json("predict model photos");
    let threshold = plain.iter().map(cosine).sum::<f64>() / 8.0;
    for (line, plain) in sandbox.json(&format!("predict model photos --unknown-below {threshold}")).iter().zip(&plain) {
        let expected =
            if cosine(plain) < threshold { json!(["unknown", true]) } else { json!([plain["label"], false]) };
        assert_eq!(json!([line["label"], line["unknown"]]), expected);
    }
}

#[test]
fn csv_keeps_names_as_text() {
    let sandbox = trained(&["=1+1", "a, \"b\""]);
    assert_eq!(
        sandbox.stdout("eval model photos --csv"),
        "class,images,accuracy\n'=1+1,4,100.00\n\"a, \"\"b\"\"\",4,100.00\n"
    );
    fs::copy(sandbox.path("photos/=1+1/0.png"), sandbox.path("@cmd.png")).unwrap();
    let sheet = sandbox.stdout("predict model @cmd.png --csv");
    assert!(sheet.starts_with("path,label,nearest,rank,probability,cosine\n'@cmd.png,'=1+1,'=1+1,1,"), "{sheet}");
    assert!(sandbox.stdout("predict model @cmd.png --csv --unknown-below 1").contains(",unknown,'=1+1,1,"));
}
