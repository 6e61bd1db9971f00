use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use datasets::{BENCHMARKS, Benchmark, Dataset, Role, check_images};
use serde::Serialize;

use crate::options::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say which datasets are complete, what is missing and where to get it
    Check(Check),
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue data check --root DATA
  clipcue data check --datasets photos")]
pub struct Check {
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Benchmark ids, `demo`, or folders of class folders [default: every benchmark]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    datasets: Vec<String>,
}

impl Command {
    pub fn execute(self, output: Output) -> Result<()> {
        let Self::Check(Check { root, datasets }) = self;
        let incomplete = if datasets.is_empty() {
            check_root(&root.context("give --root to check every benchmark, or name some --datasets")?, output)?
        } else {
            check_named(&datasets, root.as_deref(), output)?
        };
        ensure!(incomplete.is_empty(), "not complete: {}", incomplete.join(", "));
        Ok(())
    }
}

/// Returns the benchmarks that are there in part. Few people have all fifteen, so an absent one is no failure.
fn check_root(root: &Path, output: Output) -> Result<Vec<&'static str>> {
    ensure!(root.is_dir(), "--root {} is not a folder", root.display());
    let mut present = Vec::new();
    for benchmark in &BENCHMARKS {
        let report = benchmark.check(root);
        print(&report, report.is_complete(), output)?;
        present.extend(report.present.then_some(report));
    }
    ensure!(!present.is_empty(), "{} holds none of the benchmarks", root.display());
    Ok(present.iter().filter(|report| !report.is_complete()).map(|report| report.dataset).collect())
}

/// Returns those that are not complete.
fn check_named<'a>(names: &'a [String], root: Option<&Path>, output: Output) -> Result<Vec<&'a str>> {
    let mut incomplete = Vec::new();
    for name in names {
        let complete = if let (Some(benchmark), Some(root)) = (Benchmark::find(name), root) {
            let report = benchmark.check(root);
            print(&report, report.is_complete(), output)?;
            report.is_complete()
        } else {
            let report = FolderReport::of(name);
            print(&report, report.problem.is_none(), output)?;
            report.problem.is_none()
        };
        incomplete.extend((!complete).then_some(name.as_str()));
    }
    Ok(incomplete)
}

fn print(report: &(impl Serialize + fmt::Display), complete: bool, output: Output) -> Result<()> {
    let mut record = serde_json::to_value(report)?;
    record["complete"] = complete.into();
    output.json(&record)?;
    output.text(&report.to_string())
}

/// The state of a folder of class folders, or of the demo set.
#[derive(Serialize)]
struct FolderReport<'a> {
    dataset: &'a str,
    problem: Option<String>,
    /// None if it cannot be opened.
    #[serde(flatten)]
    contents: Option<Contents>,
}

#[derive(Serialize)]
struct Contents {
    classes: Vec<String>,
    train: usize,
    val: usize,
    test: usize,
    split: String,
}

impl<'a> FolderReport<'a> {
    fn of(dataset: &'a str) -> Self {
        let (error, contents) = match Dataset::open(dataset, None, Role::TrainAndTest) {
            Ok(data) => {
                let choice = data.require_two_classes();
                let Dataset { classes, train, val, test, split, .. } = data;
                let error = choice.and_then(|()| check_images(train.iter().chain(&val).chain(&test))).err();
                (error, Some(Contents { classes, train: train.len(), val: val.len(), test: test.len(), split }))
            }
            Err(error) => (Some(error), None),
        };
        Self { dataset, problem: error.map(|error| error.to_string()), contents }
    }
}

impl fmt::Display for FolderReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        /// Enough to show whether the right folders became classes.
        const NAMES_SHOWN: usize = 10;

        write!(f, "{}: {}", self.dataset, if self.problem.is_none() { "complete" } else { "incomplete" })?;
        if let Some(Contents { classes, train, val, test, split }) = &self.contents {
            let names = classes[..classes.len().min(NAMES_SHOWN)].join(", ");
            let more = if classes.len() > NAMES_SHOWN { ", ..." } else { "" };
            write!(f, "\n  {} classes: {names}{more}", classes.len())?;
            write!(f, "\n  images: {train} train, {val} val, {test} test\n  split: {split}")?;
        }
        self.problem.iter().flat_map(|problem| problem.lines()).try_for_each(|line| write!(f, "\n  {line}"))
    }
}
