use std::fs;

use serde_json::{Value, json};

use crate::Sandbox;

impl Sandbox {
    /// A base-to-novel result under `results`, with `more` laid over it.
    fn write_result(&self, dataset: &str, method: &str, seed: u32, [base, novel]: [f64; 2], more: Value) {
        let mut result = json!({
            "protocol": "base-to-novel", "dataset": dataset, "method": method, "seed": seed,
            "scores": {"base": base, "novel": novel}, "partial": false, "shots": 16, "backbone": "vit-b16",
            "precision": "fp32", "recipe": "0", "tests": {}, "settings": {}, "changes": {}, "concepts": [], "remarks": [],
            "training_seconds": 1, "testing_seconds": 1, "folder": "",
        });
        result.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let count = self.files_named("results", "result.json").len();
        let path = self.path(format!("results/{count}/result.json"));
        clip_core::write_atomically(&path, result.to_string().as_bytes()).unwrap();
    }
}

#[test]
fn the_table_follows_the_fields_rules_and_marks_what_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.write_result("eurosat", "coop", 1, [90.0, 20.0], json!({}));
    sandbox.write_result("eurosat", "coop", 2, [70.0, 60.0], json!({}));
    sandbox.write_result("dtd", "coop", 1, [40.0, 80.0], json!({}));
    sandbox.write_result("dtd", "maple", 1, [50.0, 50.0], json!({}));
    sandbox.write_result("dtd", "maple", 2, [60.0, 50.0], json!({"partial": true, "test_per_class": 5}));
    let table = sandbox.stdout("table results --format md --published");
    let expected = [
        "| dtd | coop | 16 | 1† | 40.00 | 80.00 | 53.33 | 79.44 | 41.18 | 54.24 |",
        "| dtd | maple | 16 | 1† | 50.00 | 50.00 | 50.00 | 80.36 | 59.18 | 68.16 |",
        "| eurosat | coop | 16 | 2 | 80.00 ± 10.00 | 40.00 ± 20.00 | 53.33 | 92.19 | 54.74 | 68.69 |",
        "| eurosat | maple | 16 | – | – | – | – | 94.07 | 73.23 | 82.35 |",
        "| average | coop | 16 | 1† | 60.00 | 60.00 | 60.00 | 85.81 | 47.96 | 61.53 |",
        "| average | maple | 16 | – | – | – | – | 87.22 | 66.20 | 75.27 |",
    ];
    assert_eq!(Vec::from_iter(table.lines().skip(4).take(6)), expected, "{table}");
    let (_, partial) = table.split_once("(partial: at most 5 test images a class)").unwrap();
    assert!(partial.contains("| dtd | maple | 16 | 1 | 60.00 |"), "{table}");
    let csv = sandbox.stdout("table results --format csv");
    assert!(csv.contains("eurosat,coop,novel,16,2,40.00,20.00,false,false,,false\n"), "{csv}");
    assert!(csv.contains("average,maple,HM,16,0,,,false,false,,false\n"), "{csv}");
}

#[test]
fn the_published_figures_average_to_the_papers_own() {
    let sandbox = Sandbox::new();
    let trainable = datasets::BENCHMARKS.iter().filter(|benchmark| benchmark.has_training_split());
    let targets = trainable.clone().skip(1).map(|benchmark| (benchmark.id.to_owned(), json!(50)));
    let scores = Value::Object(targets.chain([("source".into(), json!(99))]).collect());
    sandbox.write_result("imagenet", "mmrl", 1, [0.0; 2], json!({"protocol": "cross-dataset", "scores": scores}));
    for benchmark in trainable {
        ["coop", "msgcoop"]
            .iter()
            .for_each(|method| sandbox.write_result(benchmark.id, method, 1, [50.0; 2], json!({})));
    }
    let averages = sandbox.json("table results --published").into_iter().filter(|line| line["dataset"] == "average");
    let printed = [82.69, 63.22, 71.66, 81.40, 75.05, 78.10, 67.25];
    assert_eq!(averages.clone().count(), printed.len());
    for (line, printed) in averages.zip(printed) {
        assert!(line["mean"] == 50.0 && (line["published"].as_f64().unwrap() - printed).abs() < 0.015, "{line}");
    }
}

#[test]
fn an_ablation_stands_beside_no_published_figure() {
    let sandbox = Sandbox::new();
    for changes in [json!({"concepts": "random"}), json!({"epochs": 5}), json!({"selector": "paper"})] {
        sandbox.write_result("eurosat", "ipl", 1, [50.0; 2], json!({"changes": changes}));
    }
    let bases = sandbox.json("table results --published").into_iter().filter(|line| line["score"] == "base");
    assert_eq!(Vec::from_iter(bases.map(|line| line["published"].as_f64())), [None, Some(97.1), Some(97.1)]);
}

#[test]
fn a_swept_value_that_is_one_datasets_default_fills_its_cell() {
    let sandbox = Sandbox::new();
    sandbox.write_result("dtd", "mmrl", 1, [10.0; 2], json!({"settings": {"weight": 6}}));
    sandbox.write_result("eurosat", "mmrl", 1, [30.0; 2], json!({"settings": {"weight": 6}, "changes": {"weight": 6}}));
    let table = sandbox.stdout("table results --format md");
    assert!(table.contains("| average | mmrl weight=6 | 16 | 1 | 20.00 |"), "{table}");
    assert!(table.contains("| average | mmrl | 16 | – |"), "{table}");
}

#[test]
fn plots_order_their_values_and_names_stay_text() {
    let sandbox = Sandbox::new();
    for k in [256, 16, 1024] {
        sandbox.write_result("=<b>&", "ipl", 1, [50.0, 60.0], json!({"settings": {"k": k}, "changes": {"k": k}}));
    }
    assert!(sandbox.stdout("table results --format latex").contains(r"=\textless{}b\textgreater{}\& & ipl k=16 &"));
    assert!(sandbox.stdout("table results --format csv --plot k.svg --against k").contains(",'=<b>&,"));
    let svg = fs::read_to_string(sandbox.path("k.svg")).unwrap();
    let places = ["16", "256", "1024"].map(|label| svg.find(&format!("\n{label}\n")).unwrap());
    assert!(places.is_sorted() && svg.contains("=&lt;b&gt;&amp;"), "{svg}");
    sandbox.assert_refused("table results --plot k.svg", &["differ in shots"]);
    fs::write(sandbox.path("logo.svg"), "<svg/>").unwrap();
    sandbox.assert_refused("table results --plot logo.svg --against k", &["not a clipcue plot"]);
}

#[test]
fn a_folder_without_results_and_a_damaged_result_are_named() {
    let sandbox = Sandbox::new();
    sandbox.assert_refused("table tiny", &["tiny", "no finished run"]);
    sandbox.assert_refused("table absent", &["absent"]);
    sandbox.write_result("dtd", "coop", 1, [0.0; 2], json!({"scores": {"base": 1}}));
    sandbox.assert_refused("table results", &["results/0/result.json", "no novel score"]);
}
