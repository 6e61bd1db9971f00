use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clip_core::write_atomically;
use datasets::{Decoding, Source};
use explain::{Answer, ClassChanges, Detail, Explainer, Overview, Report, Scored};
use metrics::Table;
use prompt_learners::Registry;

use crate::files::{image_files, require_replaceable};
use crate::options::{LoadingOptions, Output};

/// How many of the dictionary's concepts the text names. JSON and the report have them all.
const DICTIONARY_SHOWN: usize = 12;
/// The same for one image's concepts.
const CONTRIBUTIONS_SHOWN: usize = 6;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue explain model.safetensors
  clipcue explain model.safetensors photo.jpg more-photos -o report.html")]
pub struct Arguments {
    /// A model file, from `train` or a run
    model: PathBuf,
    /// Images, and folders of them. With none, only the model is explained
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also write a report with heat maps and charts, of the first 200 images
    #[arg(short = 'o', long = "out", value_name = "REPORT.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    loading: LoadingOptions,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        let files = image_files(&self.paths)?;
        if let Some(report) = &self.report {
            prepare_report(report)?;
        }
        let output = if self.report.is_some() { output.beside_files() } else { output };
        let (model, name) = (self.loading.load(&self.model, registry)?, self.model.display().to_string());
        let explainer = Explainer::new(&model).context(name.clone())?;
        let overview = explainer.overview();
        output.json(&overview)?;
        output.text(&overview_text(&overview, files.is_empty()))?;

        let mut report = Report::new(&name, overview);
        let (shown, others) = files.split_at(self.report.as_ref().map_or(0, |_| files.len().min(Report::MAX_IMAGES)));
        let mut failures = 0;
        for (files, in_report) in [(shown, true), (others, false)].into_iter().filter(|(files, _)| !files.is_empty()) {
            let sources = files.iter().map(|file| Source::file(file, Decoding::Photo));
            for answer in explainer.answers(sources, if in_report { Detail::WithHeatMaps } else { Detail::Margin }) {
                match answer {
                    Ok(answer) => {
                        output.json(&answer)?;
                        output.text(&answer_text(&answer))?;
                        if in_report {
                            report.add(answer);
                        }
                    }
                    Err(error) => {
                        failures += 1;
                        eprintln!("error: {error}");
                        if in_report {
                            report.remark(format!("Left out: {error}"));
                        }
                    }
                }
            }
        }
        if let Some(path) = &self.report {
            if !others.is_empty() {
                let remark = format!("The report holds the first {} of the {} images.", shown.len(), files.len());
                eprintln!("{remark}");
                report.remark(remark);
            }
            write_atomically(path, report.html().as_bytes())?;
            eprintln!("Wrote {}", path.display());
        }
        ensure!(failures == 0, "{failures} of {} images could not be explained", files.len());
        Ok(())
    }
}

/// Fails before any work if writing `report` would destroy something.
fn prepare_report(report: &Path) -> Result<()> {
    let name = report.display();
    let extension = report.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(extension == "html" || extension == "htm", "{name}: a report's name must end in .html");
    // Made now, since a path that goes through a missing folder and back out cannot be resolved.
    fs::create_dir_all(report.parent().unwrap_or(report)).with_context(|| format!("{name}: cannot write"))?;
    require_replaceable(report, "· clipcue</title>", "report")
}

/// The tables are long, so they come only `in_full`.
fn overview_text(overview: &Overview, in_full: bool) -> String {
    let mut lines = vec![format!("{} on {}, {} classes", overview.method, overview.backbone, overview.classes.len())];
    if !overview.dictionary.is_empty() {
        let names = overview.dictionary.iter().take(DICTIONARY_SHOWN).map(|concept| concept.name.as_str());
        lines.push(format!("Top concepts of {}: {}", overview.dictionary.len(), Vec::from_iter(names).join(", ")));
    }
    if let Some(entropy) = overview.attention_entropy {
        let similarity = overview.token_similarity.map(|similarity| format!(", token similarity {similarity:.2}"));
        lines.push(format!("Attention entropy {entropy:.2}{}", similarity.unwrap_or_default()));
    }
    lines.extend(overview.caveat().map(String::from));
    lines.extend(overview.remarks.iter().cloned());
    if in_full {
        lines.extend((!overview.layers.is_empty()).then(|| format!("\n{}", token_table(overview))));
        lines.push(format!("\n{}", class_table(&overview.class_changes)));
    }
    lines.join("\n")
}

fn token_table(overview: &Overview) -> Table {
    let mut table = Table::new(["layer", "token", "by attention", "by cosine"]);
    let listed = |concepts: &[Scored]| {
        let best = concepts.iter().take(3).map(|concept| format!("{} {:.2}", concept.name, concept.score));
        Vec::from_iter(best).join(", ")
    };
    for layer in &overview.layers {
        for (token, number) in layer.tokens.iter().zip(1..) {
            table.row([layer.layer.to_string(), format!("{number}"), listed(&token.attention), listed(&token.cosine)]);
        }
    }
    table
}

fn class_table(changes: &ClassChanges) -> String {
    let changes = match changes {
        ClassChanges::Classes(changes) => changes,
        ClassChanges::Unavailable(reason) => return reason.to_string(),
    };
    let mut table = Table::new(["class", "added by training", "removed"]);
    let listed = |words: &[Scored]| Vec::from_iter(words.iter().map(|word| word.name.as_str())).join(", ");
    for change in changes {
        table.row([change.class.clone(), listed(&change.added), listed(&change.removed)]);
    }
    table.to_string()
}

fn answer_text(answer: &Answer) -> String {
    let Answer { path, label, runner_up, probability, margin, baseline, concepts, unexplained, .. } = answer;
    let named: f64 = concepts.iter().map(|concept| concept.contribution).sum();
    let largest = concepts.iter().take(CONTRIBUTIONS_SHOWN);
    let largest = Vec::from_iter(largest.map(|concept| format!("{} {:+.2}", concept.name, concept.contribution)));
    format!(
        "\n{path}: {label} ({:.1}%), ahead of {runner_up}\n  \
         margin {margin:.2} = baseline {baseline:+.2}, concepts {named:+.2}, unexplained {unexplained:+.2}\n  {}",
        100.0 * probability,
        largest.join(", ")
    )
}
