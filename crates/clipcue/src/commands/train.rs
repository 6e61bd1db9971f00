use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use clip_core::{Clip, Progress};
use datasets::{Dataset, Role};
use indicatif::HumanDuration;
use prompt_learners::{Model, Observer, Override, Protocol, Registry, Situation, StepRecord};

use crate::files::{beside, prepare_model_output, require_each_class, require_readable};
use crate::options::{BackboneOptions, Output, SettingOptions};

/// The crops of an image in the bank of a method that leaves the image tower alone.
const CROP_BANK: usize = 16;
/// The first step is slow for other reasons, so the estimate waits for this one.
const ESTIMATE_AFTER_STEP: usize = 2;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue train photos -o pets.safetensors
  clipcue train photos -o pets.safetensors --backbone vit-b32 --method kgcoop --set template='a {} bird.'")]
pub struct Arguments {
    /// A folder of class folders, `demo`, or a benchmark's id
    data: String,
    /// The model file to write
    #[arg(short = 'o', long, value_name = "MODEL")]
    out: PathBuf,
    /// The method; a wrong name lists them all
    #[arg(long, default_value = "ipl")]
    method: String,
    /// The most images of a class to train on; 0 for all
    #[arg(long, default_value_t = 32, value_name = "K")]
    shots: usize,
    /// Chooses the shots, the first weights, the batches and the crops
    #[arg(long, default_value_t = 1, value_name = "S")]
    seed: u32,
    /// Name images that cannot be read, and go on without them
    #[arg(long)]
    skip_damaged: bool,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    backbone: BackboneOptions,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        let clock = Instant::now();
        let all = Dataset::open(&self.data, self.root.as_deref(), Role::Source)?;
        all.require_two_classes()?;
        let available = all.train.len();
        let mut data = all.with_shots(self.shots, self.seed);
        // Base-to-novel's recipes are the short ones, and are made to keep a model good at new names.
        let situation = Situation { protocol: Protocol::BaseToNovel, dataset: &data.id, shots: self.shots };
        let overrides = self.settings.overrides()?;
        let recipe = registry.recipe(&self.method, situation, &overrides)?;
        let banked = [vec![Override::new("crop_bank", CROP_BANK)], overrides].concat();
        let banked = registry.recipe(&self.method, situation, &banked)?;
        let runtime = self.backbone.runtime()?;
        let left_out = available - data.train.len();
        let skipped = require_readable(&mut data.train, self.skip_damaged)?;
        require_each_class(&data)?;
        prepare_model_output(&self.out)?;

        let clip = Clip::load(&self.backbone.backbone, runtime)?;
        let mut model = Model::new(&clip, recipe, &data, self.seed)?;
        if model.recipe().training().epochs > CROP_BANK && model.leaves_image_tower_alone()? {
            model = Model::new(&clip, banked, &data, self.seed)?;
        }
        let (method, images, classes) = (model.recipe().method(), data.train.len(), data.classes.len());
        eprintln!("Training {method} on {images} images of {classes} classes, over {}", clip.name());
        if left_out > 0 {
            eprintln!("Leaving out {left_out} images beyond {} a class; --shots 0 uses all", self.shots);
        }
        let training = model.recipe().training().clone();
        let mut watcher = Watcher {
            checkpoint: beside(&self.out, ".checkpoint"),
            steps: training.epochs * training.epoch_shape(images).1,
            progress: Arc::clone(&clip.runtime().progress),
        };
        let kept = model.train(&data, &mut watcher)?;
        if let Some((epoch, kept)) = training.keep_epoch.zip(kept) {
            let path = self.out.with_extension(format!("epoch-{epoch}.safetensors"));
            kept.save(&path)?;
            output.text(&format!("Saved epoch {epoch} as {}", path.display()))?;
        }
        model.save(&self.out)?;
        // A short run never wrote one.
        let _ = std::fs::remove_file(&watcher.checkpoint);

        let (path, seconds) = (self.out.display().to_string(), clock.elapsed().as_secs_f64());
        let mut lines = model.notes().remarks.clone();
        lines.extend((skipped > 0).then(|| format!("Skipped {skipped} images that cannot be read.")));
        lines.push(format!("Saved {path} after {seconds:.0} s"));
        output.text(&lines.join("\n"))?;
        output.json(&serde_json::json!({
            "model": path, "method": method, "classes": data.classes, "images": images, "skipped": skipped,
            "crop_bank": training.crop_bank, "remarks": model.notes().remarks, "seconds": seconds,
        }))
    }
}

/// Says how long training will take, and gives it a place to resume from.
struct Watcher {
    checkpoint: PathBuf,
    steps: usize,
    progress: Arc<dyn Progress>,
}

impl Observer for Watcher {
    fn checkpoint(&self) -> Option<PathBuf> {
        Some(self.checkpoint.clone())
    }

    fn step(&mut self, record: &StepRecord) {
        if record.step == ESTIMATE_AFTER_STEP {
            let whole = HumanDuration(Duration::from_secs_f64(record.seconds * self.steps as f64));
            let resume = "If it is stopped, the same command goes on.";
            self.progress.notice(&format!("All {} steps will take about {whole}. {resume}", self.steps));
        }
    }
}
