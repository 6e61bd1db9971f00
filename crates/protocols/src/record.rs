//! A run's folder. Every file is written by rename, and the result last: a run is finished when that exists.

use std::io::ErrorKind;
use std::path::PathBuf;

use clip_core::{Clip, write_atomically};
use datasets::Sample;
use prompt_learners::{Model, Observer, StepRecord};
use serde::Serialize;
use serde_json::{Value, json};

use crate::run::Run;
use crate::{Experiment, Outcome, Result};

const CHECKPOINT: &str = "checkpoint.safetensors";
const RESULT: &str = "result.json";

pub(crate) struct Record {
    folder: PathBuf,
    /// JSON Lines.
    steps: String,
}

impl Record {
    /// Writes the recipe and the shots into a folder named after the whole recipe, so other settings never share it.
    pub fn begin(run: &Run, experiment: &Experiment, clip: &Clip) -> Result<Self> {
        let mut recipe = describe(run, experiment, clip);
        let name =
            format!("{}-{:.10}", run.recipe.method(), blake3::hash(recipe.to_string().as_bytes()).to_hex().as_str());
        recipe["seed"] = run.seed.into();
        let training = &run.task.training;
        let parts = [experiment.protocol.to_string(), training.id.clone(), name, format!("seed-{}", run.seed)];
        let record = Self { folder: experiment.out.join(PathBuf::from_iter(parts)), steps: String::new() };

        // An earlier result must not vouch for files that this run is about to replace.
        match std::fs::remove_file(record.folder.join(RESULT)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(clip_core::Error::file(&record.folder, cause))?,
            _ => record.write_json("recipe.json", &recipe)?,
        }
        let listed = |samples: &[Sample]| {
            let entry = |sample: &Sample| json!([sample.image.name(), sample.label, training.classes[sample.label]]);
            Vec::from_iter(samples.iter().map(entry))
        };
        record.write_json("shots.json", &json!({"train": listed(&training.train), "val": listed(&training.val)}))?;
        record.write_steps()?;
        Ok(record)
    }

    pub fn folder(&self) -> String {
        self.folder.display().to_string()
    }

    pub fn write_steps(&self) -> Result<()> {
        Ok(write_atomically(&self.folder.join("steps.jsonl"), self.steps.as_bytes())?)
    }

    pub fn write_models(&self, last: &Model, kept: Option<&(usize, Model)>) -> Result<()> {
        if let Some((epoch, model)) = kept {
            model.save(&self.folder.join(format!("model-epoch-{epoch}.safetensors")))?;
        }
        last.save(&self.folder.join("model.safetensors"))
    }

    pub fn finish(self, outcome: &Outcome) -> Result<()> {
        self.write_steps()?;
        self.write_json(RESULT, outcome)?;
        // A short run never wrote one.
        let _ = std::fs::remove_file(self.folder.join(CHECKPOINT));
        Ok(())
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string_pretty(value).expect("records are JSON") + "\n";
        Ok(write_atomically(&self.folder.join(name), text.as_bytes())?)
    }
}

impl Observer for Record {
    fn step(&mut self, record: &StepRecord) {
        self.steps += &(serde_json::to_string(record).expect("records are JSON") + "\n");
    }

    fn checkpoint(&self) -> Option<PathBuf> {
        Some(self.folder.join(CHECKPOINT))
    }

    fn epoch(&mut self) -> Result<()> {
        self.write_steps()
    }
}

/// Everything but the seed that decides a run's result.
fn describe(run: &Run, experiment: &Experiment, clip: &Clip) -> Value {
    let (training, runtime) = (&run.task.training, clip.runtime());
    let tests = run.task.tests.iter().map(|test| {
        let data = &test.data;
        let names = Vec::from_iter(data.test.iter().map(|sample| (sample.image.name(), sample.label)));
        json!({
            "name": test.name, "dataset": data.id, "split": data.split, "template": data.template,
            "classes": data.classes.len(), "images": data.test.len(),
            "digest": blake3::hash(json!([data.classes, names]).to_string().as_bytes()).to_string(),
        })
    });
    json!({
        "clipcue": env!("CARGO_PKG_VERSION"),
        "protocol": experiment.protocol,
        "method": run.recipe.method(),
        "settings": run.recipe.values(),
        "file_digests": run.recipe.file_digests(),
        "backbone": clip.name(),
        "backbone_digest": clip.digest(),
        "device": runtime.device_name(),
        "precision": runtime.precision,
        "kernel": runtime.kernel,
        "crops": if run.recipe.training().crop_bank == 0 { "fresh" } else { "bank" },
        "dataset": training.id,
        "split": training.split,
        "template": training.template,
        "classes": training.classes,
        "shots": experiment.shots,
        "test_per_class": experiment.test_per_class,
        "tests": Vec::from_iter(tests),
    })
}
