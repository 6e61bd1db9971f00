use std::path::PathBuf;

use anyhow::Result;
use datasets::check_images;
use sae_concepts::Vocabulary;

use super::SourceOptions;
use crate::options::Output;

#[derive(clap::Args)]
#[command(after_help = "Example:
  clipcue concepts name patch-sae.safetensors CORPUS")]
pub struct Arguments {
    #[command(flatten)]
    source: SourceOptions,
    /// Folders of images, at any depth
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// A word list, with one entry a line [default: the built-in one]
    #[arg(long, value_name = "FILE")]
    vocabulary: Option<PathBuf>,
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        let vocabulary = self.vocabulary.as_deref().map_or_else(|| Ok(Vocabulary::built_in()), Vocabulary::read)?;
        let images = super::images_in(&self.folders)?;
        let mut source = self.source.open()?;
        check_images(&images)?;
        source.name(&images, vocabulary)?;
        super::save(source.sae(), &self.source.file, output)
    }
}
