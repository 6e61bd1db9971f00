//! The command as a user runs it, on a tiny CLIP.

mod bench;
mod concepts;
mod data;
mod describe;
mod explain;
mod mishaps;
mod photos;
mod protocols;
mod refusals;
mod run;
mod slurm;
mod sweep;
mod table;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use clip_core::RandomClip;
use datasets::{Dataset, Role};
use sae_concepts::Vocabulary;
use serde_json::{Value, json};

/// A working folder that holds the backbone `tiny`.
struct Sandbox(tempfile::TempDir);

impl Sandbox {
    fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        let words = Vocabulary::built_in();
        let words = words.entries().iter().map(String::as_str).chain(["a", "of", "."]);
        RandomClip::tiny(words).write(&sandbox.path("tiny")).unwrap();
        sandbox
    }

    fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    /// `arguments` are split at spaces. Nothing of the caller's environment gets through.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_clipcue"));
        command.args(arguments.split(' ')).current_dir(self.path("")).env_clear();
        command
            .env("CLIPCUE_CACHE", env!("CARGO_TARGET_TMPDIR"))
            .env("HF_HOME", self.path("hub"))
            .env("HF_HUB_OFFLINE", "1");
        command
    }

    #[track_caller]
    fn stdout(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Vec<Value> {
        self.stdout(&format!("{arguments} --json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The command must fail with a message that holds `parts`, and before any run has begun.
    #[track_caller]
    fn assert_refused(&self, arguments: &str, parts: &[&str]) {
        self.assert_command_refused(&mut self.command(arguments), parts);
    }

    #[track_caller]
    fn assert_command_refused(&self, command: &mut Command, parts: &[&str]) {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "{status}: {message}");
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
        assert!(!self.path("runs").exists(), "a run began: {message}");
    }

    /// Writes four of the demo's pictures for each class into `folder/CLASS/`, and returns their paths below it.
    fn write_photos(&self, folder: &str, classes: &[&str]) -> Vec<Vec<String>> {
        let demo = Dataset::open("demo", None, Role::TrainAndTest).unwrap();
        let write_class = |(label, class): (usize, &&str)| {
            fs::create_dir_all(self.path(folder).join(class)).unwrap();
            let samples = demo.train.iter().filter(|sample| sample.label == label).take(4).enumerate();
            Vec::from_iter(samples.map(|(index, sample)| {
                let name = format!("{class}/{index}.png");
                sample.image.decode().unwrap().save(self.path(folder).join(&name)).unwrap();
                name
            }))
        };
        classes.iter().enumerate().map(write_class).collect()
    }

    /// A miniature EuroSAT under `data`, with four classes of these `names`.
    fn write_benchmark(&self, names: [&str; 4]) {
        let files = self.write_photos("data/eurosat/2750", &["A", "B", "C", "D"]);
        let entry = |label: usize, index: usize| json!([files[label][index], label, names[label]]);
        let part = |indices: &[usize]| {
            Vec::from_iter((0..4).flat_map(|label| indices.iter().map(move |&index| entry(label, index))))
        };
        let split = json!({"train": part(&[0, 1]), "val": part(&[2]), "test": part(&[3])});
        fs::write(self.path("data/eurosat/split_zhou_EuroSAT.json"), split.to_string()).unwrap();
    }
}
