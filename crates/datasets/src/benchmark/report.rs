//! The state of one benchmark under a data root.

use std::{fmt, path::Path};

use serde::Serialize;

use super::{Benchmark, Layout};
use crate::{Dataset, Role, Sample, check::missing_files, error::EXAMPLES};

/// What [`Benchmark::check`] found. It prints as a few lines for a person.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The benchmark's id.
    pub dataset: &'static str,
    /// Whether the benchmark's folder exists at all.
    pub present: bool,
    /// Why it cannot be opened, or cannot be opened for training.
    pub problem: Option<String>,
    /// Its lists of images, as far as they could be read.
    pub parts: Vec<PartReport>,
    /// Counts that differ from the published ones, so that results may not be comparable.
    pub warnings: Vec<String>,
    /// Where to get the images.
    pub data_address: &'static str,
    /// The split file or list of names that belongs in the benchmark's folder.
    pub class_file: String,
    /// Where to get that file.
    pub class_file_address: String,
}

/// The state of one list of images.
#[derive(Clone, Debug, Serialize)]
pub struct PartReport {
    /// `train`, `val` or `test`.
    pub name: &'static str,
    /// How many images it lists.
    pub listed: usize,
    /// How many of them do not exist.
    pub missing: usize,
    /// The paths of the first few that do not.
    pub examples: Vec<String>,
}

impl Benchmark {
    /// Looks for every file of this benchmark under `root`, without decoding any.
    pub fn check(&self, root: &Path) -> Report {
        let (class_file, class_file_address) = self.class_file();
        let mut report = Report {
            dataset: self.id,
            present: root.join(self.folder).is_dir(),
            problem: None,
            parts: Vec::new(),
            warnings: Vec::new(),
            data_address: self.address,
            class_file,
            class_file_address,
        };
        match self.open(root, if self.has_training_split() { Role::TrainAndTest } else { Role::Target }) {
            Ok(dataset) => report.count(self, &dataset),
            Err(error) => {
                report.problem = Some(error.to_string());
                // Many keep only ImageNet's test images, which are enough for a target.
                if self.layout == Layout::ImageNet
                    && let Ok(dataset) = self.open(root, Role::Target)
                {
                    report.count(self, &dataset);
                }
            }
        }
        report
    }
}

impl Report {
    /// Whether every list was read and every file in it exists. Warnings do not count against that.
    pub fn is_complete(&self) -> bool {
        self.problem.is_none() && self.parts.iter().all(|part| part.missing == 0)
    }

    fn count(&mut self, benchmark: &Benchmark, dataset: &Dataset) {
        self.compare("classes", dataset.classes.len(), benchmark.classes);
        let parts = [("train", &dataset.train), ("val", &dataset.val), ("test", &dataset.test)];
        for ((name, samples), published) in parts.into_iter().zip(benchmark.images) {
            self.compare(&format!("{name} images"), samples.len(), published);
            if !samples.is_empty() {
                self.parts.push(PartReport::of(name, samples));
            }
        }
    }

    fn compare(&mut self, what: &str, found: usize, published: usize) {
        if found != published {
            self.warnings.push(format!("{found} {what}, where the published benchmark has {published}"));
        }
    }
}

impl PartReport {
    fn of(name: &'static str, samples: &[Sample]) -> Self {
        let missing = missing_files(samples);
        let examples = missing.iter().take(EXAMPLES).map(|path| path.display().to_string()).collect();
        PartReport { name, listed: samples.len(), missing: missing.len(), examples }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = match (self.present, self.is_complete()) {
            (false, _) => "absent",
            (true, false) => "incomplete",
            (true, true) => "complete",
        };
        write!(f, "{}: {state}", self.dataset)?;
        // An absent benchmark's only problem is that, and its addresses follow.
        if let Some(problem) = self.problem.as_ref().filter(|_| self.present) {
            write!(f, "\n  {problem}")?;
        }
        for PartReport { name, listed, missing, examples } in &self.parts {
            match missing {
                0 => write!(f, "\n  {name}: all {listed} files are present")?,
                _ => write!(f, "\n  {name}: {missing} of {listed} files are missing, such as:")?,
            }
            examples.iter().try_for_each(|path| write!(f, "\n    {path}"))?;
        }
        self.warnings.iter().try_for_each(|warning| write!(f, "\n  warning: {warning}"))?;
        if !self.is_complete() {
            write!(f, "\n  images: {}\n  {}: {}", self.data_address, self.class_file, self.class_file_address)?;
        }
        Ok(())
    }
}
