use std::path::PathBuf;

use anyhow::Result;
use clip_core::Clip;
use datasets::{Dataset, PLAIN_TEMPLATE, Role};
use prompt_learners::{Classes, Model, Registry, read_class_names};

use crate::files::prepare_model_output;
use crate::options::{BackboneOptions, Output, SettingOptions};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue import model.pth.tar-50 --method coop --classes names.txt -o coop.safetensors --set position=middle
  clipcue import model.pth.tar-5 --method mmrl --dataset imagenet --root DATA -o mmrl.safetensors")]
pub struct Arguments {
    /// A model.pth.tar-N file. No code in it is run
    checkpoint: PathBuf,
    /// The method that wrote it: coop, cocoop, kgcoop, msgcoop, maple, promptsrc or mmrl
    #[arg(long)]
    method: String,
    /// The names of the classes that it was trained on, one a line, in the order of their labels
    #[arg(long, value_name = "FILE", required_unless_present = "dataset", conflicts_with = "dataset")]
    classes: Option<PathBuf>,
    /// Or take all the names, and the template, of this dataset
    #[arg(long)]
    dataset: Option<String>,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The model file to write
    #[arg(short = 'o', long, value_name = "MODEL")]
    out: PathBuf,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    backbone: BackboneOptions,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        let classes = match &self.classes {
            Some(file) => Classes { names: read_class_names(file)?, template: PLAIN_TEMPLATE.into(), seen: true },
            None => Classes::of(
                &Dataset::open(&self.dataset.unwrap_or_default(), self.root.as_deref(), Role::Target)?,
                true,
            ),
        };
        let overrides = self.settings.overrides()?;
        prepare_model_output(&self.out)?;
        let clip = Clip::load(&self.backbone.backbone, self.backbone.runtime()?)?;
        let model = Model::import(&self.checkpoint, registry, &self.method, &overrides, &clip, classes)?;
        model.save(&self.out)?;
        let (path, method, classes) = (self.out.display().to_string(), model.recipe().method(), &model.classes().names);
        output.text(&format!("Saved {path}: {method} on {}, {} classes", clip.name(), classes.len()))?;
        output.json(&serde_json::json!({"model": path, "method": method, "classes": classes}))
    }
}
