//! Models from the checkpoints that the methods' released trainers write.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use clip_core::{Clip, TensorFile, TorchFile};
use datasets::Decoding;
use tch::Tensor;

use crate::parameters::Parameters;
use crate::{Classes, Error, Model, Notes, Override, Protocol, Registry, Result, Situation};

/// The text-only trainers save this one module, so their names lack its prefix.
const MODULE: &str = "prompt_learner.";
/// Embeddings of the training classes' names, and the frozen teacher.
const DERIVED: [&str; 4] = ["token_prefix", "token_suffix", "prompt_embeddings", "ZS_image_encoder"];
/// The trainers with deep prompts save all of CLIP, with their own few tensors among its.
const FROZEN: [&str; 3] = ["image_encoder.", "text_encoder.", "logit_scale"];
const LEARNED_AMONG_FROZEN: [&str; 2] = ["VPT", "proj_rep"];

/// The learned tensors of a checkpoint.
pub struct Shapes(BTreeMap<String, Tensor>);

impl Shapes {
    /// The size of one axis of a tensor. Negative axes count from the last.
    pub fn axis(&self, name: &str, axis: i64) -> Option<i64> {
        let shape = self.0.get(name)?.size();
        shape.get(usize::try_from(if axis < 0 { shape.len() as i64 + axis } else { axis }).ok()?).copied()
    }

    /// How many tensors' names contain `part`.
    pub fn count(&self, part: &str) -> usize {
        self.0.keys().filter(|name| name.contains(part)).count()
    }

    /// The settings of a context stored as `prompt_learner.ctx`. The released trainers keep the words of "a photo of
    /// a" that a short context leaves over only if `keeps_phrase`.
    pub fn context_settings(&self, keeps_phrase: bool) -> Vec<Override> {
        let tokens = self.axis("prompt_learner.ctx", -2).unwrap_or(1);
        let phrase = if keeps_phrase && tokens <= 4 { "a photo of a" } else { "" };
        vec![Override::new("context_tokens", tokens), Override::new("context_init", phrase)]
    }
}

/// How a method reads its released trainer's checkpoints.
#[derive(Default)]
pub struct Released {
    /// What the tensors' shapes imply.
    pub settings: Vec<Override>,
    /// Tensors that the trainer saves but never uses.
    pub unused: &'static [&'static str],
}

impl Model {
    /// Reads a `model.pth.tar-N` of `method`, running no code from it. The file does not record its backbone, its
    /// classes, its template or CoOp's `position`: those must be given as they were in training.
    pub fn import(
        path: &Path,
        registry: &Registry,
        method: &str,
        overrides: &[Override],
        clip: &Clip,
        classes: Classes,
    ) -> Result<Self> {
        let (entry, mut shapes) = (registry.find(method)?, learned_tensors(path)?);
        let unreleased = || Error::Unsuitable(format!("{} has no released trainer to import from", entry.name));
        let Released { settings, unused } = (entry.released)(&shapes).ok_or_else(unreleased)?;
        shapes.0.retain(|name, _| !unused.iter().any(|unused| name.strip_prefix(MODULE) == Some(unused)));
        let situation = Situation { protocol: Protocol::BaseToNovel, dataset: "", shots: 16 };
        let recipe = registry.recipe(method, situation, &[&settings, overrides].concat())?;

        let file = TensorFile::in_memory(&path.to_string_lossy(), shapes.0, String::new());
        let remark = "Imported from a released trainer's checkpoint. Its training settings are not known.".to_owned();
        let model = Self {
            clip: clip.clone(),
            recipe,
            classes,
            decoding: Decoding::Benchmark,
            seed: 0,
            parameters: RefCell::new(Parameters { file: Some(file), only_learned: true, ..Parameters::default() }),
            notes: Notes { remarks: vec![remark], ..Notes::default() },
            mean_feature: Vec::new(),
        };
        model.filled_from_file().map_err(|error| {
            Error::Unsuitable(format!("{error}\nCheck that it was trained by {method}, on {}", clip.name()))
        })
    }
}

fn learned_tensors(path: &Path) -> Result<Shapes> {
    let file = TorchFile::open(path)?;
    let state = file.root().get("state_dict").ok_or_else(|| file.error("it has no state_dict"))?;
    let mut tensors = BTreeMap::new();
    let has = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_learned = |name: &str| !has(name, &DERIVED) && (!has(name, &FROZEN) || has(name, &LEARNED_AMONG_FROZEN));
    for (name, tensor) in state.tensors(is_learned)?.into_tensors() {
        let whole_model =
            [MODULE, "representation_learner.", FROZEN[0], FROZEN[1]].iter().any(|root| name.starts_with(root));
        tensors.insert(if whole_model { name } else { format!("{MODULE}{name}") }, tensor);
    }
    Ok(Shapes(tensors))
}
