use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use datasets::{Dataset, Role, Sample, check_images};
use prompt_learners::Classes;
use sae_concepts::{Evaluation, Fit, ZeroShot, read_lines};

use super::SourceOptions;
use crate::options::Output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue concepts eval vl-sae.safetensors --dataset eurosat --root DATA --test-per-class 30
  clipcue concepts eval patch-sae.safetensors --images HELD_OUT")]
pub struct Arguments {
    #[command(flatten)]
    source: SourceOptions,
    /// Use the test images of a benchmark id, `demo`, or a folder of class folders
    #[arg(long, value_name = "A", required_unless_present = "images")]
    dataset: Option<String>,
    /// Use a folder of images without classes, and so measure no accuracy
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dataset", "test_per_class"])]
    images: Option<PathBuf>,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Use each class's first N test images only, and mark the result as partial
    #[arg(long, value_name = "N")]
    test_per_class: Option<NonZero<usize>>,
    /// For a VL-SAE's text side: a file with one text a line [default: the class prompts]
    #[arg(long, value_name = "FILE")]
    texts: Option<PathBuf>,
    /// How many concepts to list
    #[arg(long, default_value_t = 10, value_name = "K")]
    top: usize,
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        let (images, prompts) = self.images_and_prompts()?;
        let texts = self.texts.as_deref().map(read_lines).transpose()?;
        let source = self.source.open()?;
        check_images(&images)?;
        let evaluation = source.evaluate(&images, &prompts, texts.as_ref().unwrap_or(&prompts), self.top)?;
        let mut record = serde_json::to_value(&evaluation)?;
        record["partial"] = self.test_per_class.is_some().into();
        output.json(&record)?;
        output.text(&describe(&evaluation, self.test_per_class.is_some()))
    }

    fn images_and_prompts(&self) -> Result<(Vec<Sample>, Vec<String>)> {
        let Some(name) = &self.dataset else { return Ok((super::images_in(self.images.as_slice())?, Vec::new())) };
        let data = Dataset::open(name, self.root.as_deref(), Role::Target)?;
        let prompts = Classes::of(&data, false).prompts();
        Ok((data.with_test_per_class(self.test_per_class.map_or(usize::MAX, NonZero::get)).test, prompts))
    }
}

fn describe(evaluation: &Evaluation, partial: bool) -> String {
    let Evaluation { images, seen_images, vision, text, zero_shot } = evaluation;
    let seen = seen_images.map_or("an unknown number".into(), |count| count.to_string());
    let partial = if partial { " (partial)" } else { "" };
    let mut lines = vec![format!("{images} images{partial}; the source was trained on {seen} of them")];
    for (modality, fit) in [("vision", Some(vision)), ("text", text.as_ref())] {
        let Some(Fit { explained_variance, cosine, l0, dead_share, concepts }) = fit else { continue };
        let variance = explained_variance.map_or("undefined".into(), |variance| format!("{variance:.3}"));
        let dead = 100.0 * dead_share;
        lines.push(format!(
            "{modality}: explained variance {variance}, cosine {cosine:.3}, L0 {l0:.1}, dead {dead:.1}%"
        ));
        lines.extend(concepts.iter().map(|concept| format!("  {:7.3}  {}", concept.activation, concept.name)));
    }
    if let Some(ZeroShot { original, reconstructed, kept }) = zero_shot {
        let kept = kept.map(|kept| format!(" ({:.1}% kept)", 100.0 * kept)).unwrap_or_default();
        lines.push(format!("zero-shot accuracy: {original:.2}, reconstructed {reconstructed:.2}{kept}"));
    }
    lines.join("\n")
}
