//! What a user asks for, checked in full before any of it trains.

use std::collections::HashSet;
use std::path::PathBuf;

use clip_core::{Clip, Runtime};
use datasets::{BENCHMARKS, Benchmark, Dataset, Role, check_images};
use prompt_learners::{Override, Registry, Situation, within};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::run::{Run, SEEDS_AT_ONCE, test_together};
use crate::task::Task;
use crate::{Error, Outcome, Protocol, Result};

/// One method under one protocol: a run for each dataset and seed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Experiment {
    /// The protocol.
    pub protocol: Protocol,
    /// The method's name in the registry.
    pub method: String,
    /// Changes to the method's default recipe.
    pub overrides: Vec<Override>,
    /// What to train on: benchmark ids, `demo`, or folders. In a transfer protocol, the source.
    pub datasets: Vec<String>,
    /// What a transfer protocol tests on. Empty means the field's usual targets.
    pub targets: Vec<String>,
    /// The folder that holds the benchmarks.
    pub root: Option<PathBuf>,
    /// Each chooses the shots, the first weights, the batches and the crops.
    pub seeds: Vec<u32>,
    /// Training images a class. 0 means all.
    pub shots: usize,
    /// Keeps only each class's first so many test images, and marks the results as partial.
    pub test_per_class: Option<usize>,
    /// Also scores zero-shot CLIP on the same images.
    pub with_zero_shot: bool,
    /// Where the runs' folders go.
    pub out: PathBuf,
}

impl Experiment {
    /// One run with the field's defaults: seed 1, 16 shots and the whole test set, recorded under `runs`.
    pub fn new(protocol: Protocol, method: &str, dataset: &str) -> Self {
        Self {
            protocol,
            method: method.into(),
            overrides: Vec::new(),
            datasets: vec![dataset.into()],
            targets: Vec::new(),
            root: None,
            seeds: vec![1],
            shots: 16,
            test_per_class: None,
            with_zero_shot: false,
            out: "runs".into(),
        }
    }

    /// Checks all that needs no backbone: the method, the settings, the datasets, and every image that a run uses.
    pub fn plan(&self, registry: &Registry, runtime: &Runtime) -> Result<Plan> {
        let runs = self.runs(registry)?;
        // Every seed tests on the same images.
        let tested = runs.iter().filter(|run| run.seed == self.seeds[0]).flat_map(|run| run.task.test_images());
        let _checking = runtime.task("Checking the images", 0);
        check_images(runs.iter().flat_map(|run| &run.task.training.train).chain(tested))?;
        Ok(Plan { experiment: self.clone(), runs })
    }

    /// Checks what needs no data either.
    pub(crate) fn check(&self, registry: &Registry) -> Result<()> {
        let recipe = registry.recipe(&self.method, self.situation(""), &self.overrides)?;
        if self.protocol != Protocol::FewShot {
            recipe.check_scores_unseen_classes()?;
        }
        self.test_per_class.map(|count| within("test-per-class", count, 1..=1_000_000_000)).transpose()?;
        self.target_names()?;
        refuse_repeats("seed", self.seeds.iter().map(u32::to_string), "Give each once")
    }

    /// Lists the images, but opens none.
    pub(crate) fn runs(&self, registry: &Registry) -> Result<Vec<Run>> {
        // A misspelt name should not wait for a large dataset to be listed.
        self.check(registry)?;
        let role = if self.protocol.is_transfer() { Role::Source } else { Role::TrainAndTest };
        let sources = self.open(&self.datasets, role)?;
        let targets = self.open(&self.target_names()?, Role::Target)?;
        let mut runs = Vec::new();
        for source in &sources {
            let recipe = registry.recipe(&self.method, self.situation(&source.id), &self.overrides)?;
            for &seed in &self.seeds {
                let task = Task::new(self.protocol, source, self.shots, seed, &targets)?;
                let baseline =
                    self.with_zero_shot.then(|| Registry::default().recipe("zero-shot", self.situation(""), &[]));
                runs.push(Run { task, recipe: recipe.clone(), baseline: baseline.transpose()?, seed });
            }
        }
        Ok(runs)
    }

    fn situation<'a>(&self, dataset: &'a str) -> Situation<'a> {
        Situation { protocol: self.protocol, dataset, shots: self.shots }
    }

    fn target_names(&self) -> Result<Vec<String>> {
        let is_source =
            |benchmark: &Benchmark| self.datasets.iter().any(|name| name.eq_ignore_ascii_case(benchmark.id));
        let from_imagenet = Benchmark::find("imagenet").is_some_and(is_source);
        let usual = |trainable: bool| {
            let usual = BENCHMARKS.iter().filter(|benchmark| benchmark.has_training_split() == trainable);
            usual.filter(|benchmark| !is_source(benchmark)).map(|benchmark| benchmark.id.to_owned()).collect()
        };
        match (self.protocol.is_transfer(), self.targets.is_empty()) {
            (false, false) => Err(Error::Unsuitable(format!("{} takes no targets", self.protocol))),
            (true, true) if from_imagenet => Ok(usual(self.protocol == Protocol::CrossDataset)),
            (true, true) => Err(Error::Unsuitable("name the targets: only imagenet has usual ones".into())),
            _ => Ok(self.targets.clone()),
        }
    }

    fn open(&self, names: &[String], role: Role) -> Result<Vec<Dataset>> {
        let open = |name: &String| {
            let dataset = Dataset::open(name, self.root.as_deref(), role)?;
            dataset.require_two_classes()?;
            Ok(dataset.with_test_per_class(self.test_per_class.unwrap_or(usize::MAX)))
        };
        let datasets: Vec<Dataset> = names.iter().map(open).collect::<Result<_>>()?;
        refuse_repeats("dataset name", datasets.iter().map(|dataset| dataset.id.clone()), RENAME)?;
        Ok(datasets)
    }
}

pub(crate) const RENAME: &str = "A folder's results go under its last name, so rename one, or link to it";

/// Results are keyed by these names, and a repeat would be averaged in as if it were another measurement.
pub(crate) fn refuse_repeats(kind: &str, names: impl IntoIterator<Item = String>, remedy: &str) -> Result<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(name.clone())) {
        Some(name) => Err(Error::Unsuitable(format!("the {kind} {name} occurs twice. {remedy}"))),
        None => Ok(()),
    }
}

/// The runs of an [`Experiment`] whose settings and data are in order.
pub struct Plan {
    experiment: Experiment,
    runs: Vec<Run>,
}

impl Plan {
    /// Checks that every run's settings and class names fit `clip`. The iterator then does the runs as it is read.
    ///
    /// A dataset's seeds are all trained first, and then tested in one pass over the images.
    pub fn run<'a>(&'a self, clip: &'a Clip) -> Result<impl Iterator<Item = Result<Outcome>> + 'a> {
        for run in self.runs.iter().filter(|run| run.seed == self.experiment.seeds[0]) {
            run.check(clip)?;
        }
        let datasets = self.runs.chunk_by(|a, b| a.task.training.id == b.task.training.id);
        Ok(datasets.flat_map(|seeds| seeds.chunks(SEEDS_AT_ONCE)).flat_map(move |runs| {
            let train = |run: &'a Run| run.train(clip, Record::of(run, &self.experiment, clip).claim_or_refuse()?);
            // The seeds before a failure are still tested and recorded.
            let mut failure = None;
            let trained =
                Vec::from_iter(runs.iter().map_while(|run| train(run).map_err(|error| failure = Some(error)).ok()));
            match test_together(trained, clip, &self.experiment) {
                Ok(outcomes) => Vec::from_iter(outcomes.into_iter().map(Ok).chain(failure.map(Err))),
                Err(error) => vec![Err(error)],
            }
        }))
    }

    /// Does all the runs, and stops at the first that fails.
    pub fn run_all(&self, clip: &Clip) -> Result<Vec<Outcome>> {
        self.run(clip)?.collect()
    }
}
