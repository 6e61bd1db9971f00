use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use prompt_learners::Registry;
use protocols::{PlanOptions, read_plan};
use serde_json::Value;

use crate::Sandbox;

/// Seven runs. The last trains long enough to save a checkpoint.
pub const PLAN: &str = r#"
protocol = "base-to-novel"
datasets = ["demo"]
backbone = "tiny"
shots = [2]
seeds = [1, 2]
set = { epochs = 2 }

[[grid]]
methods = ["zero-shot"]

[[grid]]
methods = ["mmrl"]
vary = { alpha = [0.3, 0.7] }

[[grid]]
methods = ["maple"]
seeds = [1]
set = { epochs = 300, depth = 2 }
"#;

impl Sandbox {
    pub fn with_plan(plan: &str) -> Self {
        let sandbox = Self::new();
        fs::write(sandbox.path("plan.toml"), plan).unwrap();
        sandbox
    }

    /// With one thread, so that several can share the machine and all round alike.
    pub fn start_sweep(&self, more: &str) -> Child {
        let mut command = self.command(&format!("sweep plan.toml --json {more}"));
        command.env("OMP_NUM_THREADS", "1").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// The contents of the files called `name` below `folder`, in the order of their paths.
    pub fn files_named(&self, folder: impl AsRef<Path>, name: &str) -> Vec<Vec<u8>> {
        let entries = walkdir::WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().flatten();
        entries.filter(|entry| entry.file_name() == name).flat_map(|entry| fs::read(entry.path())).collect()
    }

    pub fn wait_for_checkpoint(&self, folder: &str) {
        let waits = (0..3000).take_while(|_| self.files_named(folder, "checkpoint.safetensors").is_empty());
        assert!(waits.map(|_| std::thread::sleep(Duration::from_millis(20))).count() < 3000, "no checkpoint came");
    }
}

/// Whether it succeeded, and each run's state.
pub fn finish(sweep: Child) -> (bool, Vec<String>) {
    let output = sweep.wait_with_output().unwrap();
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    (output.status.success(), lines.map(|line| line.unwrap()["state"].as_str().unwrap().to_owned()).collect())
}

fn count(states: &[String], state: &str) -> usize {
    states.iter().filter(|found| *found == state).count()
}

#[test]
fn killed_doubled_or_spread_over_devices_a_sweep_gives_the_same_models_and_table() {
    let sandbox = Sandbox::with_plan(PLAN);
    assert_eq!(finish(sandbox.start_sweep("--out unbroken --dry-run")), (true, vec!["to do".to_owned(); 7]));
    assert!(!sandbox.path("unbroken").exists());
    assert_eq!(finish(sandbox.start_sweep("--out unbroken")), (true, vec!["done".to_owned(); 7]));

    let mut killed = sandbox.start_sweep("--out killed");
    sandbox.wait_for_checkpoint("killed");
    killed.kill().unwrap();
    killed.wait().unwrap();
    let (succeeded, states) = finish(sandbox.start_sweep("--out killed"));
    assert_eq!((succeeded, count(&states, "kept"), count(&states, "done")), (true, 6, 1));

    let rivals = [(); 2].map(|()| sandbox.start_sweep("--out doubled")).map(finish);
    assert!(rivals.iter().all(|(succeeded, states)| *succeeded && states.len() == 7));
    assert_eq!(count(&rivals[0].1, "done") + count(&rivals[1].1, "done"), 7);

    assert_eq!(finish(sandbox.start_sweep("--out spread --devices cpu,cpu")), (true, vec!["done".to_owned(); 7]));
    let left = |out| (sandbox.stdout(&format!("table {out}")), sandbox.files_named(out, "model.safetensors"));
    for out in ["killed", "doubled", "spread"] {
        assert!(left(out) == left("unbroken"), "{out}");
    }
}

#[test]
fn failures_fail_the_command_and_stop_nothing_else() {
    let plan = "protocol = 'few-shot'\nmethods = ['coop']\ndatasets = ['absent', 'demo']\nseeds = [1]\nshots = [1]\n\
                vary = { context_tokens = [200, 2] }";
    let sandbox = Sandbox::with_plan(plan);
    let (succeeded, states) = finish(sandbox.start_sweep("--backbone tiny --set epochs=1"));
    assert_eq!((succeeded, states.join(" ")), (false, "failed failed failed done".into()));
}

#[test]
fn a_finished_run_is_kept_only_while_its_data_and_files_are_the_same() {
    let plan = "protocol = 'cross-dataset'\nmethods = ['msgcoop']\nsource = 'photos'\ntargets = ['demo']\nseeds = [1]\n\
                backbone = 'tiny'\nset = { epochs = 1, descriptions = 'said' }";
    let sandbox = Sandbox::with_plan(plan);
    sandbox.write_photos("photos", &["cat", "dog"]);
    let say = |cat: &str| {
        let json = format!(r#"{{"cat": ["{cat}"], "dog": ["a tail"]}}"#);
        clip_core::write_atomically(&sandbox.path("said/photos.json"), json.as_bytes()).unwrap();
    };
    let sweep = || finish(sandbox.start_sweep("--out runs")).1.remove(0);
    say("soft fur");
    assert_eq!([sweep(), sweep()], ["done", "kept"]);
    say("green eyes");
    assert_eq!(sweep(), "done");
    fs::remove_file(sandbox.path("photos/cat/0.png")).unwrap();
    assert_eq!(sweep(), "done");
    assert_eq!(sandbox.stdout("table runs").matches("(recipe ").count(), 3, "they are not averaged");
}

#[test]
fn two_folders_of_one_name_are_never_compared() {
    let sandbox =
        Sandbox::with_plan("protocol = 'few-shot'\nmethods = ['zero-shot']\ndatasets = ['a/photos', 'b/photos']");
    sandbox.write_photos("a/photos", &["cat", "dog"]);
    // The same file names, and other pictures.
    sandbox.write_photos("b/photos", &["dog", "cat"]);
    sandbox.stdout("sweep plan.toml --backbone tiny");
    assert_eq!(sandbox.stdout("table runs").matches(" photos (images ").count(), 2);
}

#[test]
fn a_dry_run_finds_missing_files() {
    let plan = "protocol = 'few-shot'\ndatasets = ['eurosat']\nseeds = [1]\nbackbone = 'tiny'\n\
                [[grid]]\nmethods = ['coop']\n[[grid]]\nmethods = ['msgcoop']\nset = { descriptions = 'absent.json' }";
    let sandbox = Sandbox::with_plan(plan);
    sandbox.write_benchmark(["forest", "river", "lake", "road"]);
    fs::remove_file(sandbox.path("data/eurosat/2750/D/3.png")).unwrap();
    let lines = sandbox.json("sweep plan.toml --root data --dry-run");
    for (line, file) in lines.iter().zip(["D/3.png", "absent.json"]) {
        assert!(line["error"].as_str().unwrap().contains(file), "{line}");
    }
}

#[test]
fn a_wrong_plan_is_refused_before_any_run() {
    let sandbox = Sandbox::new();
    let huge = format!("vary = {{ alpha = {0:?}, tokens = {0:?} }}", [1; 400]);
    for (from, to, parts) in [
        ("\"maple\"", "\"marple\"", ["grid 3", "marple"]),
        ("alpha =", "alpa =", ["grid 2", "alpa"]),
        ("shots =", "shot =", ["plan.toml", "unknown field `shot`"]),
        ("seeds = [1]", "seeds = []", ["grid 3", "seeds is an empty list"]),
        ("datasets = [\"demo\"]", "source = 'demo'", ["plan.toml", "takes datasets"]),
        ("vary = { alpha = [0.3, 0.7] }", &huge, ["grid 2", "100000 runs"]),
        ("alpha = [0.3, 0.7]", "epochs = [1, 2]", ["epochs", "both set and varied"]),
        ("shots = [2]", "shots = [2", ["plan.toml", "line 6"]),
    ] {
        fs::write(sandbox.path("plan.toml"), PLAN.replace(from, to)).unwrap();
        sandbox.assert_refused("sweep plan.toml", &parts);
    }
    fs::write(sandbox.path("plan.toml"), format!("\u{feff}{}", PLAN.replace('\n', "\r\n"))).unwrap();
    assert_eq!(sandbox.json("sweep plan.toml --dry-run").len(), 7);
}

#[test]
fn flags_narrow_a_plan_and_win_over_it() {
    let sandbox = Sandbox::with_plan(PLAN);
    sandbox.write_photos("photos", &["cat", "dog", "cow", "hen"]);
    let runs = |flags: &str| {
        Vec::from_iter(
            sandbox.json(&format!("sweep plan.toml --dry-run {flags}")).iter().map(|line| line["run"].clone()),
        )
    };
    let narrowed = runs("--methods MMRL --datasets photos --seeds 5 --set alpha=0.5");
    assert_eq!(narrowed, ["base-to-novel, photos, tiny, mmrl epochs=2, 2-shot, seed 5"]);
    sandbox.assert_refused("sweep plan.toml --methods ipl", &["no run of ipl", "zero-shot, mmrl, maple"]);
    sandbox.assert_refused("sweep plan.toml --dry-run --out plan.toml", &["is a file"]);

    let plan = "protocol = 'cross-dataset'\nmethods = ['zero-shot']\nsource = 'demo'\nset = { optimizer = 'AdamW' }";
    fs::write(sandbox.path("plan.toml"), plan).unwrap();
    let lines = sandbox.json("sweep plan.toml --datasets photos --seeds 1 --backbone tiny");
    assert_eq!(Vec::from_iter(lines[0]["scores"].as_object().unwrap().keys()), ["source", "photos"]);
}

#[test]
fn the_table_marks_shots_that_a_class_did_not_have() {
    let sandbox =
        Sandbox::with_plan("protocol = 'few-shot'\nmethods = ['zero-shot']\ndatasets = ['demo']\nshots = [16, 17]");
    sandbox.stdout("sweep plan.toml --backbone tiny --seeds 1");
    let table = sandbox.stdout("table runs --format md");
    assert!(table.contains("| 16 | 1 |") && table.contains("| 17‡ | 1 |") && table.contains("‡ Some"), "{table}");
}

#[test]
fn every_shipped_plan_expands() {
    let plans = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plans");
    let runs = |plan: &Path| -> usize {
        let jobs = read_plan(plan, &PlanOptions::default(), &Registry::default()).unwrap();
        let names = jobs.iter().flat_map(|job| job.experiment.datasets.iter().chain(&job.experiment.targets));
        names.for_each(|name| assert!(datasets::Benchmark::find(name).is_some() || name.contains("pacs/"), "{name}"));
        jobs.iter().map(|job| job.experiment.seeds.len()).sum()
    };
    let files = walkdir::WalkDir::new(&plans).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    assert!(files.map(|file| runs(file.path())).all(|runs| runs > 0));
    assert_eq!(runs(&plans.join("base-to-novel.toml")), 12 * 11 * 3);
    assert_eq!(runs(&plans.join("ablations/ipl-losses.toml")), 8 * 3);
}
