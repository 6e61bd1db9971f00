//! A run's state in mid-training, from which a rerun reaches the same weights as an unbroken run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clip_core::{TensorFile, fingerprints};
use datasets::Dataset;
use serde_json::json;
use tch::Tensor;

use crate::{Model, Optimizer, Result, StepRecord};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// Training goes on this many times longer than a save took before the next, so saving costs about 2%.
const INTERVAL_FACTOR: u32 = 50;

pub(crate) struct Checkpoint {
    path: PathBuf,
    /// A digest of all that decides the weights. Another run's checkpoint is never used.
    identity: String,
    /// Unless saving has failed.
    due: Option<Instant>,
}

impl Checkpoint {
    pub fn new(path: PathBuf, model: &Model, data: &Dataset) -> Result<Self> {
        let (recipe, classes) = (model.recipe(), model.classes());
        let run = json!([
            [recipe.method(), &model.clip().arithmetic(), &classes.template],
            [recipe.values(), &recipe.file_digests()],
            model.seed(),
            classes.names,
            fingerprints(&data.train)?,
            Vec::from_iter(data.train.iter().map(|sample| sample.label)),
        ]);
        let identity = blake3::hash(run.to_string().as_bytes()).to_string();
        Ok(Self { path, identity, due: Some(Instant::now() + MIN_INTERVAL) })
    }

    /// Puts this run's saved state, if there is one, into the model and the optimiser. Returns its step log and
    /// its kept epoch's model.
    pub fn restore(&self, model: &Model, optimizer: &mut Optimizer) -> Option<(Vec<StepRecord>, Option<Model>)> {
        let mut file = TensorFile::read(&self.path).ok()?;
        let (identity, has_kept, log): (String, bool, Vec<StepRecord>) = serde_json::from_str(file.metadata()?).ok()?;
        if identity != self.identity {
            return None;
        }
        let kept = has_kept.then(|| model.snapshot());
        let live = state(model, optimizer, kept.as_ref()).into_iter();
        let pairs: Option<Vec<_>> =
            live.map(|(name, live)| Some((file.take(&name, &live.size()).ok()?, live))).collect();
        // Nothing is changed until all is known to fit.
        pairs?.into_iter().for_each(|(saved, live)| live.detach().copy_(&saved));
        optimizer.resume_after(log.len());
        let message = format!("Resuming after step {} from {}", log.len(), self.path.display());
        model.clip().runtime().progress.notice(&message);
        Some((log, kept))
    }

    /// A failure to save loses only the means to resume, so training goes on.
    pub fn save_if_due(&mut self, model: &Model, optimizer: &Optimizer, log: &[StepRecord], kept: Option<&Model>) {
        let start = Instant::now();
        if self.due.is_none_or(|due| start < due) {
            return;
        }
        let header = serde_json::to_string(&(&self.identity, kept.is_some(), log)).expect("records are JSON");
        self.due = match TensorFile::write(&self.path, &state(model, optimizer, kept), &header) {
            Ok(()) => Some(Instant::now() + MIN_INTERVAL.max(start.elapsed() * INTERVAL_FACTOR)),
            Err(error) => {
                model.clip().runtime().progress.notice(&format!("Going on without checkpoints: {error}"));
                None
            }
        };
    }
}

/// Every tensor that training changes, not copies.
fn state(model: &Model, optimizer: &Optimizer, kept: Option<&Model>) -> BTreeMap<String, Tensor> {
    let parts = [
        ("model", model.tensors()),
        ("optimizer", optimizer.state()),
        ("kept", kept.map(Model::tensors).unwrap_or_default()),
    ];
    let prefixed = |(part, tensors): (&'static str, BTreeMap<String, Tensor>)| {
        tensors.into_iter().map(move |(name, tensor)| (format!("{part}.{name}"), tensor))
    };
    parts.into_iter().flat_map(prefixed).collect()
}
