//! A model as one safetensors file: its tensors, and a JSON header in the metadata. It holds no CLIP weights.

use std::cell::RefCell;
use std::path::Path;

use clip_core::{Clip, Preprocessing, Runtime, TensorFile};
use datasets::Decoding;
use serde::{Deserialize, Serialize};

use crate::parameters::Parameters;
use crate::recipe::Values;
use crate::{Classes, Error, Model, Notes, Override, Recipe, Registry, Result};

const FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    method: String,
    settings: Values,
    seed: u32,
    backbone: String,
    backbone_digest: String,
    classes: Vec<String>,
    template: String,
    preprocessing: Preprocessing,
    decoding: Decoding,
    mean_feature: Vec<f32>,
    notes: Notes,
}

impl Header {
    fn of(file: &TensorFile) -> Result<Self> {
        let header = file.metadata().and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
        let header = header.unwrap_or_default();
        let cause = match header["format_version"].as_u64() {
            Some(FORMAT_VERSION) => match Self::deserialize(header) {
                Ok(header) => return Ok(header),
                Err(cause) => format!("its header is damaged: {cause}"),
            },
            Some(other) => format!("its format version is {other}, and this clipcue reads {FORMAT_VERSION}. Upgrade"),
            None => "this is not a clipcue model".into(),
        };
        Err(file.error(cause).into())
    }
}

impl Model {
    /// Writes the model by rename, so a failure leaves an existing file as it was.
    pub fn save(&self, path: &Path) -> Result<()> {
        let header = Header {
            format_version: FORMAT_VERSION,
            method: self.recipe.method().into(),
            settings: self.recipe.values().clone(),
            seed: self.seed,
            backbone: self.clip.name().into(),
            backbone_digest: self.clip.digest().into(),
            classes: self.classes.names.clone(),
            template: self.classes.template.clone(),
            preprocessing: self.clip.preprocessing().clone(),
            decoding: self.decoding,
            mean_feature: self.mean_feature.clone(),
            notes: self.notes.clone(),
        };
        Ok(TensorFile::write(path, &self.tensors(), &serde_json::to_string(&header).expect("a header is JSON"))?)
    }

    /// Whether `path` is a whole model file that this release reads.
    pub fn is_model_file(path: &Path) -> bool {
        TensorFile::read(path).is_ok_and(|file| Header::of(&file).is_ok())
    }

    /// Reads a model, and loads the backbone that it names.
    pub fn load(path: &Path, registry: &Registry, runtime: Runtime) -> Result<Self> {
        Self::load_from(path, registry, None, runtime)
    }

    /// The same, but with the backbone from `moved_to` if that is given.
    pub fn load_from(path: &Path, registry: &Registry, moved_to: Option<&str>, runtime: Runtime) -> Result<Self> {
        Self::read(path, registry, |named| Ok(Clip::load(moved_to.unwrap_or(named), runtime)?))
    }

    /// Reads a model over a backbone that is already loaded, which must be the one that it was trained on.
    pub fn load_onto(path: &Path, registry: &Registry, clip: &Clip) -> Result<Self> {
        Self::read(path, registry, |_| Ok(clip.clone()))
    }

    fn read(path: &Path, registry: &Registry, backbone: impl FnOnce(&str) -> Result<Clip>) -> Result<Self> {
        let in_file = |error: Error| match error {
            Error::Clip(clip_core::Error::File { .. }) => error,
            other => clip_core::Error::file(path, other).into(),
        };
        let file = TensorFile::read(path)?;
        let header = Header::of(&file)?;
        let settings = Vec::from_iter(header.settings.into_iter().map(|(key, value)| Override::new(&key, value)));
        let recipe = registry.find(&header.method).and_then(|method| Recipe::with_changes(method, &settings));
        let recipe = recipe.map_err(in_file)?;
        let clip = backbone(&header.backbone).map_err(in_file)?;
        if clip.digest() != header.backbone_digest {
            let (theirs, ours) = ((&header.backbone, &header.backbone_digest), (clip.name(), clip.digest()));
            let cause =
                format!("it was trained on {} ({:.12}), not on {} ({:.12})", theirs.0, theirs.1, ours.0, ours.1);
            return Err(file.error(cause).into());
        }
        let model = Self {
            clip,
            recipe,
            classes: Classes { names: header.classes, template: header.template, seen: true },
            decoding: header.decoding,
            seed: header.seed,
            parameters: RefCell::new(Parameters { file: Some(file), ..Parameters::default() }),
            notes: header.notes,
            mean_feature: header.mean_feature,
        };
        model.filled_from_file().map_err(in_file)
    }

    /// Lets the method take its tensors from the parameters' file, which must hold no others.
    pub(crate) fn filled_from_file(mut self) -> Result<Self> {
        self.learner(&self.classes)?;
        self.parameters.get_mut().file.take().map_or(Ok(()), |file| file.finish())?;
        Ok(self)
    }
}
