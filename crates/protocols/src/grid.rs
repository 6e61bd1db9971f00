//! A plan file: grids of methods, datasets, shots and settings, and the jobs that they expand to.

use std::path::{Path, PathBuf};

use clip_core::{Precision, read_text};
use indexmap::IndexMap;
use itertools::Itertools;
use prompt_learners::{Override, Registry};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::variant::spelled;
use crate::{Error, Experiment, Protocol, Result};

const MAX_RUNS: usize = 100_000;

/// One recipe on one dataset, with a run for each seed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// It has one dataset.
    pub experiment: Experiment,
    /// As [`Clip::load`](clip_core::Clip::load) takes it.
    pub backbone: String,
    /// That of the frozen towers.
    pub precision: Precision,
    /// The settings that the plan gives, as a person reads them.
    settings: String,
}

impl Job {
    /// Its run with `seed` alone.
    pub fn with_seed(&self, seed: u32) -> Self {
        Self { experiment: Experiment { seeds: vec![seed], ..self.experiment.clone() }, ..self.clone() }
    }

    /// Its run with `seed`, in a few words.
    pub fn label(&self, seed: u32) -> String {
        let Experiment { protocol, method, datasets, shots, .. } = &self.experiment;
        let method = format!("{method} {}", self.settings);
        let shots = if *shots == 0 { "all images".into() } else { format!("{shots}-shot") };
        format!("{protocol}, {}, {}, {}, {shots}, seed {seed}", datasets.join(" "), self.backbone, method.trim())
    }
}

/// What a plan leaves to the machine, and changes that win over the plan's own values.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// The folder that holds the benchmarks.
    pub root: Option<PathBuf>,
    /// Where the runs' folders go.
    pub out: PathBuf,
    /// The only ones of the plan's methods to run. Empty means all.
    pub methods: Vec<String>,
    /// For every grid: its datasets, or its targets in a transfer protocol.
    pub datasets: Option<Vec<String>>,
    /// For every grid.
    pub seeds: Option<Vec<u32>>,
    /// For every run.
    pub backbone: Option<String>,
    /// For every run.
    pub precision: Option<Precision>,
    /// For every run.
    pub test_per_class: Option<usize>,
    /// For every run.
    pub overrides: Vec<Override>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grid {
    protocol: String,
    methods: Vec<String>,
    datasets: Option<Vec<String>>,
    source: Option<String>,
    #[serde(default)]
    targets: Vec<String>,
    seeds: Option<Vec<u32>>,
    shots: Option<Vec<usize>>,
    test_per_class: Option<usize>,
    backbone: Option<String>,
    precision: Option<String>,
    #[serde(default)]
    set: Map<String, Value>,
    #[serde(default)]
    vary: IndexMap<String, Vec<Value>>,
}

/// Expands a plan, and checks every method and setting in it. No data is needed.
///
/// ```toml
/// protocol = "base-to-novel"       # Keys at the top hold for every grid that lacks them.
/// datasets = ["eurosat", "dtd"]
///
/// [[grid]]
/// methods = ["ipl", "mmrl"]
/// set = { epochs = 5 }
/// vary = { alpha = [0.3, 0.7], tokens = [3, 5] }   # Every combination.
/// ```
pub fn read_plan(path: &Path, options: &PlanOptions, registry: &Registry) -> Result<Vec<Job>> {
    let refuse = |cause: String| Error::from(clip_core::Error::file(path, cause.trim_end()));
    let mut shared: toml::Table = toml::from_str(&read_text(path)?).map_err(|cause| refuse(cause.to_string()))?;
    let grids = shared.remove("grid").map(toml::Value::try_into::<Vec<toml::Table>>).transpose();
    let grids = grids.map_err(|_| refuse("begin each grid with [[grid]]".into()))?.filter(|grids| !grids.is_empty());
    let (mut jobs, mut planned, mut room) = (Vec::new(), Vec::new(), MAX_RUNS);
    let place = |number| if grids.is_some() { format!("grid {number}: ") } else { String::new() };
    for (own, number) in grids.clone().unwrap_or_else(|| vec![toml::Table::new()]).into_iter().zip(1..) {
        let grid = merged(shared.clone(), own).try_into::<Grid>().map_err(|cause| {
            let hint = "Lists go in brackets, as in shots = [4], and settings in a table, as in set = { epochs = 5 }";
            Error::Unsuitable(format!("{}. {hint}", cause.to_string().trim_end().replace('\n', " ")))
        });
        planned.extend(grid.iter().flat_map(|grid| grid.methods.clone()));
        let expanded = grid.and_then(|grid| grid.expand(options, registry, &mut room));
        jobs.extend(expanded.map_err(|cause| refuse(format!("{}{cause}", place(number))))?);
    }
    if let Some(method) = options.methods.iter().find(|method| !is_among(method, &planned)) {
        let planned = planned.iter().unique().join(", ");
        return Err(refuse(format!("it has no run of {method}. Its methods are {planned}")));
    }
    Ok(jobs)
}

fn is_among(method: &str, methods: &[String]) -> bool {
    methods.iter().any(|other| other.eq_ignore_ascii_case(method))
}

/// `own` over `shared`. Their `set` and `vary` tables add up.
fn merged(mut shared: toml::Table, own: toml::Table) -> toml::Table {
    for (key, value) in own {
        match (shared.get_mut(&key), value) {
            (Some(toml::Value::Table(table)), toml::Value::Table(more)) => table.extend(more),
            (_, value) => drop(shared.insert(key, value)),
        }
    }
    shared
}

impl Grid {
    /// `room` is how many runs the plan may still have.
    fn expand(mut self, options: &PlanOptions, registry: &Registry, room: &mut usize) -> Result<Vec<Job>> {
        let protocol: Protocol = self.protocol.parse().map_err(|cause| Error::setting("protocol", cause))?;
        match options.datasets.clone() {
            Some(names) if protocol.is_transfer() => self.targets = names,
            names => self.datasets = names.or(self.datasets),
        }
        let canonical = |key: &str| Override::new(key, Value::Null).key().to_owned();
        let is_overridden = |key: &str| options.overrides.iter().any(|change| change.key() == canonical(key));
        self.set.retain(|key, _| !is_overridden(key));
        self.vary.retain(|key, _| !is_overridden(key));
        let datasets = match (protocol.is_transfer(), self.datasets, self.source) {
            (true, None, source) => vec![source.unwrap_or_else(|| "imagenet".into())],
            (false, Some(datasets), None) => datasets,
            (true, ..) => Err(Error::Unsuitable(format!("{protocol} takes source and targets, not datasets")))?,
            (false, _, Some(_)) => Err(Error::Unsuitable(format!("{protocol} takes datasets, not a source")))?,
            (false, None, None) => Err(Error::Unsuitable(format!("{protocol} needs datasets")))?,
        };
        let seeds = options.seeds.clone().or(self.seeds).unwrap_or_else(|| vec![1, 2, 3]);
        let shots = self.shots.unwrap_or_else(|| vec![16]);
        let axes = [
            ("methods", self.methods.len()),
            ("datasets", datasets.len()),
            ("seeds", seeds.len()),
            ("shots", shots.len()),
        ];
        let axes = Vec::from_iter(axes.into_iter().chain(self.vary.iter().map(|(key, values)| (&**key, values.len()))));
        if let Some((name, _)) = axes.iter().find(|(_, length)| *length == 0) {
            return Err(Error::Unsuitable(format!("{name} is an empty list")));
        }
        let runs = axes.iter().fold(1usize, |runs, (_, length)| runs.saturating_mul(*length));
        *room = room.checked_sub(runs).ok_or_else(|| Error::Unsuitable(format!("a plan may have {MAX_RUNS} runs")))?;

        let precision =
            self.precision.as_deref().unwrap_or("auto").parse().map_err(|cause| Error::setting("precision", cause))?;
        let backbone = options.backbone.clone().or(self.backbone).unwrap_or_else(|| "vit-b16".into());
        let is_set = |key: &&String| self.set.keys().any(|set| canonical(set) == canonical(key));
        if let Some(key) = self.vary.keys().find(is_set) {
            return Err(Error::setting(key, "it is both set and varied"));
        }
        let combinations = combinations(self.set, &self.vary);
        self.methods.retain(|method| options.methods.is_empty() || is_among(method, &options.methods));
        let mut jobs = Vec::new();
        for (dataset, method, &shots, settings) in itertools::iproduct!(&datasets, &self.methods, &shots, &combinations)
        {
            let planned = settings.iter().map(|(key, value)| Override::new(key, value.clone()));
            let experiment = Experiment {
                overrides: planned.chain(options.overrides.iter().cloned()).collect(),
                targets: self.targets.clone(),
                root: options.root.clone(),
                seeds: seeds.clone(),
                shots,
                test_per_class: options.test_per_class.or(self.test_per_class),
                out: options.out.clone(),
                ..Experiment::new(protocol, method, dataset)
            };
            experiment.check(registry)?;
            let precision = options.precision.unwrap_or(precision);
            jobs.push(Job { experiment, backbone: backbone.clone(), precision, settings: spelled(settings) });
        }
        Ok(jobs)
    }
}

/// `fixed` with each way to choose a value for every varied key.
fn combinations(fixed: Map<String, Value>, varied: &IndexMap<String, Vec<Value>>) -> Vec<Map<String, Value>> {
    varied.iter().fold(vec![fixed], |so_far, (key, values)| {
        let with = |(settings, value): (&Map<String, Value>, &Value)| {
            Map::from_iter(settings.clone().into_iter().chain([(key.clone(), value.clone())]))
        };
        itertools::iproduct!(&so_far, values).map(with).collect()
    })
}
