//! A sparse autoencoder as one safetensors file: its tensors, and a JSON header in the metadata.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clip_core::{Clip, Error, Result, TensorFile};
use datasets::Sample;
use serde::{Deserialize, Serialize};

use crate::autoencoder::{Autoencoder, Modality};
use crate::{Architecture, Label, Signal};

const FORMAT_VERSION: u64 = 1;
/// 64 bits: a million training and a million test images collide by chance once in 18 million times.
const HASH_DIGITS: usize = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    format_version: u64,
    #[serde(flatten)]
    architecture: Architecture,
    /// For people: the architecture decides it.
    hook: String,
    pub backbone: String,
    pub backbone_digest: String,
    width: i64,
    latents: i64,
    /// One for each latent, or none before naming.
    pub labels: Vec<Label>,
    /// Hashes of the training images' contents. Unknown for an imported source.
    pub trained_on: Option<BTreeSet<String>>,
}

impl Header {
    fn of(file: &TensorFile) -> Result<Self> {
        let header = file.metadata().and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok());
        let header = header.unwrap_or_default();
        let cause = match header["format_version"].as_u64().filter(|_| header["kind"].is_string()) {
            Some(FORMAT_VERSION) => match Self::deserialize(header) {
                Ok(header) if [0, header.latents].contains(&(header.labels.len() as i64)) => return Ok(header),
                Ok(header) => format!("it has {} names for {} latents", header.labels.len(), header.latents),
                Err(cause) => format!("its header is damaged: {cause}"),
            },
            Some(other) => format!("its format version is {other}, and this clipcue reads {FORMAT_VERSION}. Upgrade"),
            None => "this is not a concept source. `clipcue concepts import` converts other tools' files".into(),
        };
        Err(file.error(cause))
    }
}

/// A VL-SAE or a PatchSAE with its names and its history. [`SaeSource`](crate::SaeSource) joins it to its backbone.
pub struct Sae {
    /// The file that errors name.
    pub(crate) path: PathBuf,
    pub(crate) header: Header,
    pub(crate) autoencoder: Autoencoder,
}

impl Sae {
    pub(crate) fn new(
        path: &Path,
        clip: &Clip,
        autoencoder: Autoencoder,
        trained_on: Option<BTreeSet<String>>,
    ) -> Result<Self> {
        autoencoder.check().map_err(|cause| Error::file(path, cause))?;
        let header = Header {
            format_version: FORMAT_VERSION,
            architecture: autoencoder.architecture,
            hook: autoencoder.architecture.hook(),
            backbone: clip.name().into(),
            backbone_digest: clip.digest().into(),
            width: autoencoder.width(),
            latents: autoencoder.latents(),
            labels: Vec::new(),
            trained_on,
        };
        let sae = Self { path: path.to_owned(), header, autoencoder };
        sae.check_backbone(clip)?;
        Ok(sae)
    }

    /// Reads and checks a source file, without loading its backbone.
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = TensorFile::read(path)?;
        let header = Header::of(&file)?;
        let autoencoder = Autoencoder::read(&mut file, header.architecture, header.latents, header.width)?;
        Ok(Self { path: path.to_owned(), header, autoencoder })
    }

    /// Writes it by rename, so a failure leaves an existing file as it was.
    pub fn save(&self, path: &Path) -> Result<()> {
        let header = serde_json::to_string(&self.header).expect("a header is JSON");
        TensorFile::write(path, &self.autoencoder.tensors(), &header)
    }

    /// Its kind and its hook point.
    pub fn architecture(&self) -> Architecture {
        self.header.architecture
    }

    /// The name of the backbone whose values it encodes.
    pub fn backbone(&self) -> &str {
        &self.header.backbone
    }

    /// The width of its input and of its directions.
    pub fn width(&self) -> i64 {
        self.header.width
    }

    /// Its number of latents.
    pub fn latents(&self) -> usize {
        self.header.latents as usize
    }

    /// One for each latent, or none if it has not been named.
    pub fn labels(&self) -> &[Label] {
        &self.header.labels
    }

    /// The activations `[..., latents]` of inputs `[..., width]` from its hook point.
    pub fn encode(&self, inputs: &tch::Tensor) -> tch::Tensor {
        self.autoencoder.encode(inputs)
    }

    /// What each decoder makes of `activations`: the vision decoder first, then the text decoder if it has one.
    pub fn decode(&self, activations: &tch::Tensor) -> Vec<tch::Tensor> {
        let modalities = self.architecture().modalities().iter();
        modalities.map(|&modality| self.autoencoder.decode(activations, modality)).collect()
    }

    /// How many concepts it offers under `signal`. Fails if it lacks that signal.
    pub fn concepts(&self, signal: Signal) -> Result<usize> {
        Ok(self.modalities(signal)?.len() * self.latents())
    }

    /// Those of `images` that it was trained on, whatever their names. `None` if its training images are unknown.
    pub fn seen<'a>(&self, images: &'a [Sample]) -> Result<Option<Vec<&'a Sample>>> {
        let Some(trained_on) = &self.header.trained_on else { return Ok(None) };
        let mut seen = Vec::new();
        for sample in images {
            seen.extend(trained_on.contains(&content_hash(sample)?).then_some(sample));
        }
        Ok(Some(seen))
    }

    /// Fails if it is known to have been trained on any of `test_images`.
    pub fn check_unseen(&self, test_images: &[Sample]) -> Result<()> {
        match self.seen(test_images)?.as_deref() {
            Some(seen @ [first, ..]) => Err(self.error(format!(
                "it was trained on {} of the {} test images, such as {}. Train it without them",
                seen.len(),
                test_images.len(),
                first.image.name()
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn modalities(&self, signal: Signal) -> Result<&'static [Modality]> {
        match (signal, self.architecture().modalities()) {
            (Signal::Vision, _) => Ok(&[Modality::Vision]),
            (Signal::Unified, all) => Ok(all),
            (Signal::Text, [_, _]) => Ok(&[Modality::Text]),
            (Signal::Text, _) => Err(self.error("a PatchSAE reads only images, so it has no text signal. Use vision")),
        }
    }

    pub(crate) fn check_backbone(&self, clip: &Clip) -> Result<()> {
        let Header { backbone, backbone_digest, width, architecture, .. } = &self.header;
        let (name, digest) = (clip.name(), clip.digest());
        if digest != backbone_digest {
            return Err(self.error(format!("it encodes {backbone} ({backbone_digest:.12}), not {name} ({digest:.12})")));
        }
        match architecture.width_on(clip).map_err(|cause| self.error(cause))? {
            found if found == *width => Ok(()),
            found => Err(self.error(format!("it is {width} wide, but {name}'s {} are {found}", architecture.hook()))),
        }
    }

    pub(crate) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.path, cause)
    }
}

pub(crate) fn content_hash(sample: &Sample) -> Result<String> {
    Ok(blake3::hash(&sample.image.content()?).to_hex()[..HASH_DIGITS].to_owned())
}
