//! A run's folder. Every file is written by rename, and the result last: a run is finished when that exists.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use clip_core::{Clip, write_atomically};
use datasets::{Dataset, Sample};
use prompt_learners::{Model, Observer, StepRecord};
use serde::Serialize;
use serde_json::{Value, json};

use crate::run::Run;
use crate::task::digest;
use crate::{Error, Experiment, Outcome, Result};

const CHECKPOINT: &str = "checkpoint.safetensors";
const LOCK: &str = ".lock";
pub(crate) const RECIPE: &str = "recipe.json";
pub(crate) const RESULT: &str = "result.json";

pub(crate) struct Record {
    folder: PathBuf,
    /// The digest of the recipe, which names the folder, so other settings never share it.
    pub identity: String,
    recipe: Value,
    /// JSON Lines.
    steps: String,
    /// The system releases it when the process ends, however it ends.
    lock: Option<File>,
}

impl Record {
    /// Finds the run's folder, and writes nothing.
    pub fn of(run: &Run, experiment: &Experiment, clip: &Clip) -> Self {
        let mut recipe = describe(run, experiment, clip);
        let identity = format!("{:.10}", blake3::hash(recipe.to_string().as_bytes()).to_hex().as_str());
        // Where a run is done is no part of what it is.
        recipe["backbone"] = clip.name().into();
        recipe["device"] = clip.runtime().device_name().into();
        recipe["kernel"] = json!(clip.runtime().kernel);
        recipe["seed"] = run.seed.into();
        let name = format!("{}-{identity}", run.recipe.method());
        let parts = [experiment.protocol.to_string(), run.task.training.id.clone(), name, format!("seed-{}", run.seed)];
        Self {
            folder: experiment.out.join(PathBuf::from_iter(parts)),
            identity,
            recipe,
            steps: String::new(),
            lock: None,
        }
    }

    /// The result, if the run is finished.
    pub fn outcome(&self) -> Option<Outcome> {
        Outcome::read(&self.folder.join(RESULT)).ok()
    }

    /// Takes the folder for this process, and says whether it could. It can, unless another has it and it may not `wait`.
    pub fn claim(&mut self, wait: bool) -> Result<bool> {
        let lock = || -> io::Result<Option<File>> {
            fs::create_dir_all(&self.folder)?;
            let file = File::create(self.folder.join(LOCK))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) if wait => file.lock().map(|()| Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(cause)) => Err(cause),
            }
        };
        self.lock = lock().map_err(|cause| clip_core::Error::file(&self.folder, format!("cannot write: {cause}")))?;
        Ok(self.lock.is_some())
    }

    pub fn claim_or_refuse(mut self) -> Result<Self> {
        if self.claim(false)? {
            Ok(self)
        } else {
            Err(Error::Unsuitable(format!("another process is doing the run in {}", self.folder())))
        }
    }

    /// Writes the recipe and the shots.
    pub fn begin(&self, run: &Run) -> Result<()> {
        // An earlier result must not vouch for files that this run is about to replace.
        match fs::remove_file(self.folder.join(RESULT)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(clip_core::Error::file(&self.folder, cause))?,
            _ => self.write_json(RECIPE, &self.recipe)?,
        }
        let training = &run.task.training;
        let listed = |samples: &[Sample]| {
            let entry = |sample: &Sample| json!([sample.image.name(), sample.label, training.classes[sample.label]]);
            Vec::from_iter(samples.iter().map(entry))
        };
        self.write_json("shots.json", &json!({"train": listed(&training.train), "val": listed(&training.val)}))?;
        self.write_steps()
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
        let _ = fs::remove_file(self.folder.join(CHECKPOINT));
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
    let training = &run.task.training;
    let template = |data: &Dataset| run.recipe.training().template.as_ref().unwrap_or(&data.template).clone();
    let tests = run.task.tests.iter().map(|test| {
        let data = &test.data;
        json!({
            "name": test.name, "dataset": data.id, "split": data.split, "template": template(data),
            "classes": data.classes.len(), "images": data.test.len(),
            "digest": digest(data, &data.test),
        })
    });
    json!({
        "clipcue": env!("CARGO_PKG_VERSION"),
        "protocol": experiment.protocol,
        "method": run.recipe.method(),
        "settings": run.recipe.values(),
        "file_digests": run.recipe.file_digests(),
        "backbone_digest": clip.digest(),
        "precision": clip.runtime().precision,
        "crops": if run.recipe.training().crop_bank == 0 { "fresh" } else { "bank" },
        "dataset": training.id,
        "split": training.split,
        "template": template(training),
        "training_digest": run.task.pool_digest,
        "classes": training.classes,
        "shots": experiment.shots,
        "test_per_class": experiment.test_per_class,
        "tests": Vec::from_iter(tests),
    })
}
