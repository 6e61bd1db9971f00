use std::path::PathBuf;

use anyhow::{Result, ensure};
use clip_core::Clip;
use datasets::{Dataset, Role};
use sae_concepts::{Activation, Architecture, Corpus, LeftOut, Training, Vocabulary, read_lines};

use crate::options::{BackboneOptions, Output};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    VlSae,
    PatchSae,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue concepts train patch-sae CORPUS -o patch-sae.safetensors
  clipcue concepts train vl-sae CORPUS --words --leave-out-novel eurosat --root DATA -o vl-sae.safetensors")]
pub struct Arguments {
    /// What to train
    kind: Kind,
    /// Folders of images, at any depth. Keep test images out of them
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// The source file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Latents, as a multiple of the input's width
    #[arg(long, default_value_t = 8, value_name = "N")]
    expansion: i64,
    /// Active latents for each input [default: 256 for vl-sae, 64 for patch-sae]
    #[arg(long, value_name = "N")]
    active: Option<i64>,
    /// For patch-sae: read the tokens after this many blocks [default: all but the last]
    #[arg(long, value_name = "N")]
    after_block: Option<usize>,
    /// For patch-sae: keep this many random tokens of each crop, to save disk space [default: all]
    #[arg(long, value_name = "N")]
    tokens_per_crop: Option<usize>,
    /// Random crops of each image
    #[arg(long, default_value_t = 1, value_name = "N")]
    crops: usize,
    /// The smallest share of an image that a crop covers
    #[arg(long, default_value_t = 0.5, value_name = "SHARE")]
    min_crop_area: f64,
    /// Steps of the optimiser
    #[arg(long, default_value_t = 2000, value_name = "N")]
    steps: usize,
    /// Inputs of each modality in a step
    #[arg(long, default_value_t = 512, value_name = "N")]
    batch: usize,
    /// Adam's peak rate
    #[arg(long, default_value_t = 0.001, value_name = "RATE")]
    learning_rate: f64,
    /// Noise added to the inputs, in their own deviations; it helps with a small corpus
    #[arg(long, default_value_t = 0.0, value_name = "LEVEL")]
    noise: f64,
    /// Chooses the crops, the first weights and the batches
    #[arg(long, default_value_t = 1)]
    seed: usize,
    #[command(flatten)]
    texts: TextOptions,
    #[command(flatten)]
    backbone: BackboneOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Texts, for vl-sae")]
struct TextOptions {
    /// A file with one text a line
    #[arg(long, value_name = "FILE")]
    texts: Option<PathBuf>,
    /// The built-in words, each in a template
    #[arg(long)]
    words: bool,
    /// A file of names, one a line, that the texts must not give away
    #[arg(long, value_name = "FILE")]
    leave_out: Option<PathBuf>,
    /// Likewise the novel class names of these datasets
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    leave_out_novel: Vec<String>,
    /// The folder that holds those benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl TextOptions {
    fn left_out(&self) -> Result<LeftOut> {
        let mut names = self.leave_out.as_deref().map(read_lines).transpose()?.unwrap_or_default();
        for dataset in &self.leave_out_novel {
            names.extend(Dataset::open(dataset, self.root.as_deref(), Role::Source)?.base_and_novel()?.1.classes);
        }
        Ok(LeftOut::new(&names))
    }
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        if self.kind == Kind::VlSae {
            ensure!(self.texts.words || self.texts.texts.is_some(), "vl-sae needs texts: give --texts or --words");
            ensure!(self.after_block.is_none(), "vl-sae reads the joint features, so it takes no --after-block");
        }
        let mut corpus = Corpus { images: super::images_in(&self.folders)?, texts: Vec::new() };
        let left_out = self.texts.left_out()?;
        let clip = Clip::load(&self.backbone.backbone, self.backbone.runtime()?)?;
        if let Some(path) = &self.texts.texts {
            corpus.add_texts(path, &left_out, &clip)?;
        }
        if self.texts.words {
            corpus.add_words(&Vocabulary::built_in(), &left_out);
        }
        let architecture = match self.kind {
            Kind::VlSae => Architecture::VlSae { active: self.active.unwrap_or(256) },
            Kind::PatchSae => Architecture::PatchSae {
                after_block: self.after_block.unwrap_or(clip.sizes().image.depth.saturating_sub(1)),
                activation: Activation::TopK(self.active.unwrap_or(64)),
            },
        };
        let Self { expansion, crops, min_crop_area, tokens_per_crop, steps, batch, learning_rate, noise, seed, .. } =
            self;
        let training = Training {
            architecture,
            expansion,
            crops,
            min_crop_area,
            tokens_per_crop,
            steps,
            batch,
            learning_rate,
            noise,
            seed,
        };
        let (images, texts) = (corpus.images.len(), corpus.texts.len());
        clip.runtime().progress.notice(&format!("The corpus has {images} images and {texts} texts."));
        super::save(&training.run(&clip, &corpus, &self.out)?, &self.out, output)
    }
}
