use std::path::PathBuf;

use anyhow::{Result, bail};
use clip_core::Clip;
use prompt_learners::Registry;
use protocols::{Experiment, Protocol};

use crate::options::{BackboneOptions, Output, SettingOptions};
use crate::summary;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue run base-to-novel --datasets demo --backbone vit-b32 --shots 8 --with-zero-shot
  clipcue run few-shot --method mmrl --datasets eurosat,dtd --root DATA --shots 4 --seeds 1,2,3
  clipcue run domain-generalization --source photos --targets sketches,cartoons")]
pub struct Arguments {
    /// base-to-novel, few-shot, cross-dataset or domain-generalization
    protocol: Protocol,
    /// The method; a wrong name lists them all
    #[arg(long, default_value = "ipl")]
    method: String,
    /// For base-to-novel and few-shot: benchmark ids, `demo`, or folders of class folders
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with_all = ["source", "targets"])]
    datasets: Vec<String>,
    /// For the other two protocols: what to train on [default: imagenet]
    #[arg(long, value_name = "A")]
    source: Option<String>,
    /// For the other two protocols: what to test on [default for imagenet: the field's usual ones]
    #[arg(long, value_delimiter = ',', value_name = "B,C")]
    targets: Vec<String>,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// One run for each
    #[arg(long, value_delimiter = ',', default_value = "1", value_name = "1,2,3")]
    seeds: Vec<u32>,
    /// Training images a class; 0 for all
    #[arg(long, default_value_t = 16, value_name = "K")]
    shots: usize,
    /// Test on each class's first N images only, and mark the result as partial
    #[arg(long, value_name = "N")]
    test_per_class: Option<usize>,
    /// Also score zero-shot CLIP on the same images
    #[arg(long)]
    with_zero_shot: bool,
    /// Where the runs' folders go
    #[arg(long, default_value = "runs", value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    backbone: BackboneOptions,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        let Self { protocol, method, targets, root, seeds, shots, test_per_class, with_zero_shot, out, .. } = self;
        let datasets = match (protocol.is_transfer(), self.datasets.is_empty()) {
            (true, true) => vec![self.source.unwrap_or_else(|| "imagenet".into())],
            (true, false) => bail!("{protocol} takes --source and --targets, not --datasets"),
            (false, true) => bail!("{protocol} needs --datasets: benchmark ids, demo, or folders of class folders"),
            (false, false) => self.datasets,
        };
        let overrides = self.settings.overrides()?;
        let experiment = Experiment {
            protocol,
            method,
            overrides,
            datasets,
            targets,
            root,
            seeds,
            shots,
            test_per_class,
            with_zero_shot,
            out,
        };
        let runtime = self.backbone.runtime()?;
        let plan = experiment.plan(registry, &runtime)?;
        let clip = Clip::load(&self.backbone.backbone, runtime)?;

        let mut of_this_dataset = Vec::new();
        for outcome in plan.run(&clip)? {
            let outcome = outcome?;
            output.json(&outcome)?;
            of_this_dataset.push(outcome);
            if of_this_dataset.len() == experiment.seeds.len() {
                output.text(&format!("\n{}", summary(&std::mem::take(&mut of_this_dataset))))?;
            }
        }
        Ok(())
    }
}
