mod eval;
mod import;
mod name;
mod train;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clip_core::Clip;
use datasets::{Decoding, Sample, Source, list_images};
use sae_concepts::{Sae, SaeSource};
use serde_json::json;

use crate::options::{DeviceOptions, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Convert a checkpoint of VL-SAE, PatchSAE or SAELens, running no code from it
    Import(import::Arguments),
    /// Train a VL-SAE or a PatchSAE on folders of images
    Train(train::Arguments),
    /// Give each latent of a source words and its top images
    Name(name::Arguments),
    /// Measure a source, and list the concepts that some images activate most
    Eval(eval::Arguments),
}

impl Command {
    pub fn execute(self, output: Output) -> Result<()> {
        match self {
            Self::Import(arguments) => arguments.execute(output),
            Self::Train(arguments) => arguments.execute(output),
            Self::Name(arguments) => arguments.execute(output),
            Self::Eval(arguments) => arguments.execute(output),
        }
    }
}

/// A source file and its backbone.
#[derive(clap::Args)]
struct SourceOptions {
    /// A file from `concepts train` or `concepts import`
    #[arg(value_name = "SOURCE")]
    file: PathBuf,
    /// Where its backbone is now, if that has moved [default: as the file says]
    #[arg(long)]
    backbone: Option<String>,
    #[command(flatten)]
    device: DeviceOptions,
}

impl SourceOptions {
    fn open(&self) -> Result<SaeSource> {
        let runtime = self.device.runtime()?;
        let sae = Sae::read(&self.file)?;
        let clip = Clip::load(self.backbone.as_deref().unwrap_or(sae.backbone()), runtime)?;
        Ok(SaeSource::new(sae, &clip)?)
    }
}

/// The images in and below `folders`, without classes.
fn images_in(folders: &[PathBuf]) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for folder in folders {
        let paths = list_images(folder)?;
        ensure!(!paths.is_empty(), "{} is not a folder with images", folder.display());
        samples.extend(paths.into_iter().map(|path| Sample { image: Source::file(path, Decoding::Photo), label: 0 }));
    }
    Ok(samples)
}

/// Writes the source, and says what it is.
fn save(sae: &Sae, path: &Path, output: Output) -> Result<()> {
    sae.save(path)?;
    let (kind, hook, backbone) = (sae.architecture().kind(), sae.architecture().hook(), sae.backbone());
    let (width, latents) = (sae.width(), sae.latents());
    let named = sae.labels().iter().filter(|label| !label.words.is_empty()).count();
    output.json(&json!({
        "file": path.to_string_lossy(), "kind": kind, "backbone": backbone, "hook": hook,
        "width": width, "latents": latents, "named": named,
    }))?;
    let what = format!("a {kind} of {latents} latents ({named} named) on the {width}-wide {hook} of {backbone}");
    output.text(&format!("Wrote {}: {what}.", path.display()))
}
