use std::path::PathBuf;

use anyhow::Result;
use clip_core::Clip;
use sae_concepts::Import;

use crate::options::Output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue concepts import out.pt --backbone vit-b16 -o patch-sae.safetensors
  clipcue concepts import SAELENS_FOLDER --backbone vit-b32 -o sae.safetensors")]
pub struct Arguments {
    /// A checkpoint of VL-SAE or PatchSAE, or a folder with SAELens's cfg.json and sae_weights.safetensors
    checkpoint: PathBuf,
    /// The source file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// The backbone that it was trained for; only its width can be checked. The released VL-SAEs use OpenCLIP's
    #[arg(long)]
    backbone: String,
    /// For VL-SAE: active latents for each input [default: from the file's name]
    #[arg(long, value_name = "N")]
    active: Option<i64>,
    /// For the others: it reads the image tokens after this many blocks [default: from its config]
    #[arg(long, value_name = "N")]
    after_block: Option<usize>,
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        let clip = Clip::load(&self.backbone, crate::runtime("cpu")?)?;
        let import = Import { active: self.active, after_block: self.after_block };
        super::save(&import.read(&self.checkpoint, &clip)?, &self.out, output)
    }
}
