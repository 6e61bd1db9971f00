use datasets::BENCHMARKS;
use prompt_learners::Protocol::{BaseToNovel, CrossDataset, DomainGeneralization, FewShot};
use prompt_learners::{Override, Registry, Situation};
use serde_json::{Value, json};

use crate::{assert_refused, recipe_in, tiny_clip, untrained};

#[test]
fn every_default_recipe_resolves() {
    for method in Registry::default().names() {
        for protocol in [BaseToNovel, FewShot, CrossDataset, DomainGeneralization] {
            for benchmark in &BENCHMARKS {
                assert_eq!(recipe_in(method, protocol, benchmark.id, 16, &[]).unwrap().method(), method);
            }
        }
    }
}

#[test]
fn default_recipes_are_the_published_ones() {
    for (method, protocol, dataset, shots, expected) in [
        ("ipl", BaseToNovel, "dtd", 16, json!({"epochs": 10, "batch": 4, "learning_rate": 0.001, "lambda": 3.0})),
        ("ipl", FewShot, "dtd", 4, json!({"epochs": 50, "batch": 32, "optimizer": "adamw"})),
        ("ipl", CrossDataset, "imagenet", 16, json!({"epochs": 1, "batch": 32, "warmup_epochs": 0})),
        ("mmrl", BaseToNovel, "eurosat", 16, json!({"anchor_weight": 0.01, "token_width": 2048, "batch": 4})),
        ("mmrl", BaseToNovel, "imagenet", 16, json!({"epochs": 5, "batch": 32, "optimizer": "adamw"})),
        ("mmrl", FewShot, "stanford_cars", 1, json!({"epochs": 50, "batch": 32, "anchor_weight": 7.0})),
        ("mmrl", DomainGeneralization, "imagenet", 16, json!({"epochs": 1, "anchor_weight": 0.2})),
        ("doprompt-mmrl", BaseToNovel, "eurosat", 16, json!({"anchor_weight": 0.01, "token_width": 512})),
        ("doprompt-maple", CrossDataset, "imagenet", 16, json!({"epochs": 2, "depth": 3, "learning_rate": 0.0026})),
        ("maple", FewShot, "dtd", 16, json!({"epochs": 5, "depth": 9, "context_tokens": 2})),
        ("promptsrc", FewShot, "eurosat", 16, json!({"epochs": 50, "average_center": 45.0, "average_spread": 5.0})),
        ("msgcoop", BaseToNovel, "dtd", 16, json!({"epochs": 100, "batch": 128, "contexts": 4})),
        ("msgcoop", CrossDataset, "imagenet", 16, json!({"epochs": 100, "contexts": 3})),
        ("coop", BaseToNovel, "dtd", 16, json!({"epochs": 200, "context_init": "a photo of a"})),
        ("coop", FewShot, "dtd", 4, json!({"epochs": 100, "context_init": "", "context_tokens": 16})),
        ("coop", FewShot, "imagenet", 16, json!({"epochs": 50})),
        ("cocoop", CrossDataset, "imagenet", 16, json!({"epochs": 10, "batch": 1})),
    ] {
        let recipe = recipe_in(method, protocol, dataset, shots, &[]).unwrap();
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&recipe.values()[key], value, "{method} {protocol} {dataset} {key}");
        }
    }
}

#[test]
fn the_papers_ipl_is_one_setting_away() {
    let recipe = recipe_in("ipl", BaseToNovel, "dtd", 16, &["selector=paper"]).unwrap();
    let found = ["optimizer", "learning_rate", "anchor_weight", "concept_scale"].map(|key| &recipe.values()[key]);
    assert_eq!(json!(found), json!(["sgd", 0.0035, 0.0, 1.0]));
    assert_refused(untrained(&tiny_clip(), "ipl", &["selector=paper", "heads=5"]), &["setting heads", "48"]);
}

#[test]
fn values_are_read_as_people_type_them() {
    for (typed, key, expected) in [
        ("alpha=.5", "alpha", json!(0.5)),
        (" Learning-Rate = 1e-3", "learning_rate", json!(0.001)),
        ("optimizer=AdamW", "optimizer", json!("adamw")),
        ("text_loss=False", "text_loss", json!(false)),
        ("vocabulary=2024", "vocabulary", json!("2024")),
        ("template=A {} = B.", "template", json!("A {} = B.")),
        ("last_layer=null", "last_layer", Value::Null),
    ] {
        assert_eq!(recipe_in("ipl", BaseToNovel, "", 16, &[typed]).unwrap().values()[key], expected, "{typed}");
    }
}

#[test]
fn a_config_file_from_windows_gives_its_settings() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}epochs = 3\r\n\r\nalpha = 1\r\n").unwrap();
    let situation = Situation { protocol: BaseToNovel, dataset: "", shots: 16 };
    let recipe = Registry::default().recipe("ipl", situation, &Override::read_all(file.path()).unwrap()).unwrap();
    assert_eq!((recipe.training().epochs, recipe.values()["alpha"].as_f64()), (3, Some(1.0)));
}

#[test]
fn a_bad_setting_is_refused_by_its_key() {
    let clip = tiny_clip();
    for (setting, parts) in [
        ("epoch=3", ["no setting \"epoch\"", "epochs"]),
        ("epochs", ["epochs", "KEY=VALUE"]),
        ("epochs=-1", ["setting epochs", "-1"]),
        ("batch=0", ["setting batch", "found 0"]),
        ("signal=sound", ["setting signal", "unified"]),
        ("alpha=1.5", ["setting alpha", "1.5"]),
        ("first_layer=8", ["setting first_layer", "1 to 7"]),
        ("tokens=0", ["setting tokens", "found 0"]),
        ("temperature=0", ["setting temperature", "found 0"]),
        ("template=a photo", ["setting template", "{}"]),
        ("keep_epoch=3", ["setting keep_epoch", "1 to 2"]),
    ] {
        assert_refused(untrained(&clip, "ipl", &[setting]), &parts);
    }
}
