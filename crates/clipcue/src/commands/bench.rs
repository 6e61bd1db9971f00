use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use clip_core::{Clip, Kernel, Precision, Runtime};
use prompt_learners::{Override, Protocol, Registry, Situation, Work, Workload, random_clip};

use crate::options::{BackboneOptions, Output, SettingOptions};

const FP32_TOLERANCE: f64 = 1e-3;
/// bf16 has 8 bits, and the logit scale multiplies their rounding by 100. A wrong kernel is off by about 1.
const HALF_TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum What {
    /// The trainer's step: loss, gradients and the optimiser
    Train,
    /// Predictions for a batch, with the class features computed beforehand
    Eval,
    /// No timing: check one step's loss and gradients against the CPU's plain kernel in fp32
    Parity,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  clipcue bench train ipl --classes 200 --batch 4")]
pub struct Arguments {
    what: What,
    /// The method
    #[arg(default_value = "ipl")]
    method: String,
    /// The number of classes
    #[arg(long, default_value_t = 50, value_name = "C")]
    classes: usize,
    /// Images in a batch
    #[arg(long, default_value_t = 4, value_name = "B")]
    batch: usize,
    /// Batches to time; their median is reported
    #[arg(long, default_value = "5", value_name = "N")]
    steps: NonZeroUsize,
    /// Batches to run first, untimed
    #[arg(long, default_value_t = 2, value_name = "N")]
    warmup: usize,
    /// Use random weights of the backbone's sizes, and download nothing
    #[arg(long)]
    random_weights: bool,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    backbone: BackboneOptions,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        let Self { what, classes, random_weights, .. } = self;
        let overrides = [vec![Override::new("batch", self.batch)], self.settings.overrides()?].concat();
        let situation = Situation { protocol: Protocol::BaseToNovel, dataset: "", shots: 16 };
        let recipe = registry.recipe(&self.method, situation, &overrides)?;
        let (method, batch) = (recipe.method(), recipe.training().batch);
        let (name, runtime) = (&self.backbone.backbone, self.backbone.runtime()?);
        let load = |runtime| -> Result<Clip> {
            Ok(if random_weights { random_clip(name)?.build(runtime)? } else { Clip::load(name, runtime)? })
        };
        let clip = load(runtime)?;
        let (device, precision) = (clip.runtime().device_name(), clip.runtime().precision);
        let case = format!("{method}, {classes} classes, batch {batch}, {name}, {device}, {precision}");
        let mut record = serde_json::json!({
            "work": what, "method": method, "classes": classes, "batch": batch, "backbone": name,
            "random_weights": random_weights, "device": device, "precision": precision,
        });

        let mut workload = Workload::new(&clip, recipe.clone(), classes)?;
        let (work, unit) = match what {
            What::Train => (Work::Train, "training step"),
            What::Eval => (Work::Eval, "batch of predictions"),
            What::Parity => {
                let exact = load(Runtime { kernel: Kernel::Blas, ..crate::runtime("cpu")? })?;
                let found = workload.deviation_from(Workload::new(&exact, recipe, classes)?)?;
                let limit = if precision == Precision::Fp32 { FP32_TOLERANCE } else { HALF_TOLERANCE };
                let (loss, gradient) = (found.loss, found.gradient);
                output.text(&format!(
                    "{case}: the loss is off by {loss:.1e} of its size, and the gradient by {gradient:.1e} (limit {limit})"
                ))?;
                record["deviation"] = serde_json::json!(found);
                output.json(&record)?;
                ensure!(loss <= limit && gradient <= limit, "{precision} may be off by at most {limit}");
                return Ok(());
            }
        };
        let mut repeat = workload.repeater(work);
        let total = self.warmup.saturating_add(self.steps.get());
        let mut task = clip.runtime().task("Timing", total);
        let mut seconds = Vec::new();
        for _ in 0..total {
            let clock = Instant::now();
            repeat()?;
            seconds.push(clock.elapsed().as_secs_f64());
            task.advance(1, "");
        }
        drop(task);

        let timed = &mut seconds[self.warmup..];
        timed.sort_by(f64::total_cmp);
        let median = (timed[(timed.len() - 1) / 2] + timed[timed.len() / 2]) / 2.0;
        output.text(&format!("{case}: {median:.4} s a {unit}"))?;
        record["seconds_per_batch"] = median.into();
        output.json(&record)
    }
}
