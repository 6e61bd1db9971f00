use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use datasets::{Dataset, Role};
use metrics::{Confusion, Table, accuracy};
use prompt_learners::{Registry, distinct_names, match_names, predictions, read_class_names};
use serde::Serialize;

use crate::files::require_readable;
use crate::options::{LoadingOptions, Output};
use crate::spreadsheet::Spreadsheet;

const CONFUSIONS_SHOWN: usize = 5;
const STRANGERS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue eval pets.safetensors test-photos
  clipcue eval pets.safetensors other-animals --classes names.txt --csv > by-class.csv")]
pub struct Arguments {
    /// A model file
    model: PathBuf,
    /// A folder of class folders, `demo`, or a benchmark's id. Its classes are matched to the model's by name
    data: String,
    /// Choose among these names, one a line, in place of the trained ones
    #[arg(long, value_name = "FILE")]
    classes: Option<PathBuf>,
    /// Name images that cannot be read, and go on without them
    #[arg(long)]
    skip_damaged: bool,
    /// Test on each class's first N images only, and mark the result as partial
    #[arg(long, value_name = "N")]
    test_per_class: Option<NonZeroUsize>,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Print each class's accuracy as CSV instead of text
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    loading: LoadingOptions,
}

#[derive(Serialize)]
struct Evaluation<'a> {
    accuracy: f64,
    images: usize,
    skipped: usize,
    partial: bool,
    per_class: Vec<ClassResult<'a>>,
    confusions: Vec<Mistake<'a>>,
}

#[derive(Serialize)]
struct ClassResult<'a> {
    class: &'a str,
    accuracy: f64,
    images: usize,
}

#[derive(Serialize)]
struct Mistake<'a> {
    class: &'a str,
    taken_for: &'a str,
    images: usize,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        ensure!(!(self.csv && output.json), "give --csv or --json, not both");
        let data = Dataset::open(&self.data, self.root.as_deref(), Role::Target)?;
        let mut data = data.with_test_per_class(self.test_per_class.map_or(usize::MAX, usize::from));
        let chosen = self.classes.as_deref().map(read_class_names).transpose()?;
        let skipped = require_readable(&mut data.test, self.skip_damaged)?;
        ensure!(!data.test.is_empty(), "{} has no image to test on", self.data);
        let model = self.loading.load(&self.model, registry)?;
        let names = chosen.map_or_else(|| model.classes().names.clone(), distinct_names);
        let labels = labels_among(&names, &data)?;

        let learner = model.learner_for_names(&names)?;
        let predicted = predictions(model.clip(), &[&*learner], &data.test, "Testing")?.remove(0);
        let confusion = Confusion::of(&predicted, &labels);
        let per_class = names.iter().enumerate().filter_map(|(label, class)| {
            confusion.class(label).map(|(images, accuracy)| ClassResult { class, accuracy, images })
        });
        let mistakes = confusion.mistakes().into_iter();
        let evaluation = Evaluation {
            accuracy: accuracy(&predicted, &labels),
            images: labels.len(),
            skipped,
            partial: self.test_per_class.is_some(),
            per_class: per_class.collect(),
            confusions: mistakes
                .map(|(label, found, images)| Mistake { class: &names[label], taken_for: &names[found], images })
                .collect(),
        };
        if self.csv {
            return evaluation.write_csv();
        }
        output.json(&evaluation)?;
        output.text(&evaluation.text())
    }
}

/// Each test image's class, as a place among the model's `names`.
fn labels_among(names: &[String], data: &Dataset) -> Result<Vec<usize>> {
    let places = match_names(&data.classes, names);
    if let Some(labels) = data.test.iter().map(|sample| places[sample.label]).collect() {
        return Ok(labels);
    }
    let strangers =
        Vec::from_iter(data.classes.iter().zip(&places).filter(|(_, place)| place.is_none()).map(|(name, _)| name));
    bail!(
        "{} of the classes of {} are not among the model's, such as {:?}. Rename their folders, or list all the names \
         to choose among in a file and pass --classes FILE",
        strangers.len(),
        data.id,
        &strangers[..strangers.len().min(STRANGERS_SHOWN)]
    )
}

impl Evaluation<'_> {
    fn write_csv(&self) -> Result<()> {
        let mut sheet = Spreadsheet::new(&["class", "images", "accuracy"])?;
        for ClassResult { class, accuracy, images } in &self.per_class {
            sheet.row(&[class], &[images.to_string(), format!("{accuracy:.2}")])?;
        }
        eprintln!("{}", self.headline());
        Ok(())
    }

    fn text(&self) -> String {
        let mut table = Table::new(["class", "images", "accuracy, %"]);
        for ClassResult { class, accuracy, images } in &self.per_class {
            table.row([class.to_string(), images.to_string(), format!("{accuracy:.2}")]);
        }
        let mut parts = vec![table.to_string()];
        if !self.confusions.is_empty() {
            let mut table = Table::new(["class", "taken for", "images"]);
            for Mistake { class, taken_for, images } in self.confusions.iter().take(CONFUSIONS_SHOWN) {
                table.row([class.to_string(), taken_for.to_string(), images.to_string()]);
            }
            parts.push(table.to_string());
        }
        parts.push(self.headline());
        parts.join("\n\n")
    }

    fn headline(&self) -> String {
        let partial = if self.partial { " (partial)" } else { "" };
        let skipped =
            if self.skipped > 0 { format!("; skipped {} that cannot be read", self.skipped) } else { String::new() };
        format!("Accuracy {:.2}% on {} images{partial}{skipped}", self.accuracy, self.images)
    }
}
