use std::path::PathBuf;

use anyhow::{Result, ensure};
use prompt_learners::{Candidate, Classifier, ClassifierOptions, Picture, Prediction, Registry, read_class_names};

use crate::files::image_files;
use crate::options::{LoadingOptions, Output};
use crate::spreadsheet::Spreadsheet;

const UNKNOWN: &str = "unknown";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue predict pets.safetensors rex.jpg --top 3
  clipcue predict pets.safetensors inbox --unknown-below 0.2 --csv > labels.csv")]
pub struct Arguments {
    /// A model file
    model: PathBuf,
    /// Images, and folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Choose among these names, one a line, in place of the trained ones
    #[arg(long, value_name = "FILE")]
    classes: Option<PathBuf>,
    /// Show the K likeliest classes
    #[arg(long, default_value_t = 1, value_name = "K")]
    top: usize,
    /// Answer "unknown" where even the best class's cosine is lower
    #[arg(long, value_name = "COSINE", allow_negative_numbers = true)]
    unknown_below: Option<f32>,
    /// Print CSV instead of text
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    loading: LoadingOptions,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    path: &'a str,
    #[serde(flatten)]
    best: &'a Candidate,
    /// Tells the threshold's answer from a class that is called "unknown".
    unknown: bool,
    top: &'a [Candidate],
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        ensure!(!(self.csv && output.json), "give --csv or --json, not both");
        let files = image_files(&self.paths)?;
        let options = ClassifierOptions {
            classes: self.classes.as_deref().map(read_class_names).transpose()?,
            top: self.top,
            unknown_below: self.unknown_below,
            registry: registry.clone(),
            progress: self.loading.device.runtime()?.progress,
            backbone: self.loading.backbone,
            device: self.loading.device.device,
            precision: self.loading.device.precision,
        };
        let classifier = Classifier::load_with(&self.model, options)?;
        let header = ["path", "label", "nearest", "rank", "probability", "cosine"];
        let mut sheet = self.csv.then(|| Spreadsheet::new(&header)).transpose()?;
        let mut failures = 0;
        for (file, answer) in files.iter().zip(classifier.classify_all(files.iter().cloned().map(Picture::Path))) {
            match answer {
                Ok(prediction) => print(&file.to_string_lossy(), &prediction, sheet.as_mut(), output)?,
                Err(error) => {
                    failures += 1;
                    eprintln!("error: {error}");
                }
            }
        }
        ensure!(failures == 0, "{failures} of {} images could not be classified", files.len());
        Ok(())
    }
}

fn print(path: &str, prediction: &Prediction, sheet: Option<&mut Spreadsheet>, output: Output) -> Result<()> {
    let Prediction { top, unknown } = prediction;
    let best = Candidate { label: prediction.label().unwrap_or(UNKNOWN).into(), ..top[0] };
    if let Some(sheet) = sheet {
        for (Candidate { label, probability, cosine }, rank) in top.iter().zip(1u32..) {
            let answer = if *unknown { UNKNOWN } else { label };
            sheet.row(
                &[path, answer, label],
                &[rank.to_string(), format!("{probability:.4}"), format!("{cosine:.4}")],
            )?;
        }
        return Ok(());
    }
    let shown = |Candidate { label, probability, cosine }: &Candidate| {
        format!("{label} ({:.1}%, cosine {cosine:.3})", 100.0 * probability)
    };
    let lead = if *unknown { format!("{UNKNOWN}; nearest ") } else { String::new() };
    output.text(&format!("{path}: {lead}{}", Vec::from_iter(top.iter().map(shown)).join(", ")))?;
    output.json(&Line { path, best: &best, unknown: *unknown, top })
}
