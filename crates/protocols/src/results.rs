//! The finished runs under a folder, combined by the field's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use datasets::BENCHMARKS;
use metrics::{Spread, harmonic_mean};
use prompt_learners::Precision;
use serde_json::{Map, Value};
use walkdir::WalkDir;

use crate::published::published;
use crate::record::{RECIPE, RESULT};
use crate::{Accuracies, Outcome, Protocol, Result, Variant};

/// Every table that a folder of runs gives.
pub struct Results {
    /// Runs under other conditions are never in one table.
    pub sections: Vec<Section>,
    /// Runs that have begun and have no result.
    pub unfinished: usize,
}

/// What the runs of one table have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Conditions {
    /// The protocol.
    pub protocol: Protocol,
    /// What a transfer protocol trained on.
    pub source: Option<String>,
    /// The backbone's name.
    pub backbone: String,
    /// That of the frozen towers.
    pub precision: Precision,
    /// The most test images that a class kept, if the results are partial.
    pub test_per_class: Option<usize>,
}

/// One table.
pub struct Section {
    /// What its runs have in common.
    pub conditions: Conditions,
    /// Each variant on each dataset, and then each variant's average if there are several datasets.
    pub rows: Vec<Row>,
    /// By method, the remarks that all its runs carry.
    pub remarks: BTreeMap<String, Vec<String>>,
}

/// One variant on one dataset.
#[derive(Clone)]
pub struct Row {
    /// The dataset that was tested on, or `source`. None for the average, which leaves the source out.
    pub dataset: Option<String>,
    /// What was trained.
    pub variant: Variant,
    /// The settings that all its runs have.
    pub settings: Map<String, Value>,
    /// Base and novel, or the one accuracy. Empty if there is no run, or for an average if any dataset has none.
    pub scores: Vec<Spread>,
    /// Whether it rests on fewer seeds than another row of its table.
    pub short_of_seeds: bool,
    /// Whether some class had fewer training images than its shots.
    pub short_of_shots: bool,
    /// The same scores as published for the method's own recipe, if there are any for these conditions.
    pub published: Vec<f64>,
}

impl Row {
    /// The one figure that ranks it: the accuracy, or the harmonic mean of the mean base and novel accuracies.
    pub fn overall(&self) -> Option<f64> {
        Self::overall_of(&Vec::from_iter(self.scores.iter().map(|score| score.mean)))
    }

    /// The same figure of any scores.
    pub fn overall_of(scores: &[f64]) -> Option<f64> {
        scores.iter().copied().reduce(harmonic_mean)
    }
}

impl Results {
    /// Reads every `result.json` in and below `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let (mut outcomes, mut unfinished) = (BTreeMap::<Conditions, Vec<Outcome>>::new(), 0);
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| {
                let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
                clip_core::Error::file(error.path().unwrap_or(folder), cause)
            })?;
            if entry.file_name() == RESULT {
                let outcome = Outcome::read(entry.path())?;
                outcomes.entry(Conditions::of(&outcome)).or_default().push(outcome);
            }
            unfinished += usize::from(entry.file_name() == RECIPE && !entry.path().with_file_name(RESULT).exists());
        }
        if outcomes.is_empty() {
            return Err(clip_core::Error::file(folder, format!("there is no finished run here: no {RESULT}")).into());
        }
        let sections = outcomes.into_iter().map(|(conditions, outcomes)| Section::new(conditions, &outcomes));
        Ok(Self { sections: sections.collect(), unfinished })
    }
}

impl Conditions {
    fn of(outcome: &Outcome) -> Self {
        let Outcome { protocol, precision, test_per_class, .. } = *outcome;
        let source = protocol.is_transfer().then(|| outcome.dataset.clone());
        Self { protocol, source, backbone: outcome.backbone.clone(), precision, test_per_class }
    }
}

/// The scores of one recipe on one dataset, by seed, so that a copied run counts once.
struct Cell<'a> {
    settings: &'a Map<String, Value>,
    short_of_shots: bool,
    seeds: BTreeMap<u32, Vec<f64>>,
}

type Cells<'a> = BTreeMap<Variant, Cell<'a>>;

impl Section {
    fn new(conditions: Conditions, outcomes: &[Outcome]) -> Self {
        let mut datasets = Vec::from_iter(cells(outcomes));
        let place = |name: &str| BENCHMARKS.iter().position(|benchmark| benchmark.id == name).unwrap_or(usize::MAX);
        datasets.sort_by_key(|(name, _)| (!is_source(name), place(name)));
        let variants = BTreeSet::from_iter(datasets.iter().flat_map(|(_, cells)| cells.keys()));
        let most_seeds = datasets.iter().flat_map(|(_, cells)| cells.values()).map(|cell| cell.seeds.len()).max();

        let mut rows =
            Vec::from_iter(itertools::iproduct!(&datasets, &variants).map(|((dataset, cells), &variant)| {
                let cell = find(cells, variant);
                let seeds = Vec::from_iter(cell.iter().flat_map(|cell| cell.seeds.values()));
                let spread = |score: usize| {
                    Spread::of(&Vec::from_iter(seeds.iter().filter_map(|seed| seed.get(score).copied())))
                };
                Row {
                    dataset: Some(dataset.clone()),
                    variant: variant.clone(),
                    settings: cell.map(|cell| cell.settings.clone()).unwrap_or_default(),
                    scores: (0..).map_while(spread).collect(),
                    short_of_seeds: cell.is_some() && Some(seeds.len()) < most_seeds,
                    short_of_shots: cell.is_some_and(|cell| cell.short_of_shots),
                    published: published(&conditions, variant, dataset),
                }
            }));
        let is_target = |row: &&Row| conditions.source.is_none() || !row.dataset.as_deref().is_some_and(is_source);
        let averages = Vec::from_iter(variants.iter().filter_map(|&variant| {
            average(&Vec::from_iter(rows.iter().filter(is_target).filter(|row| row.variant == *variant)))
        }));
        rows.extend(averages);

        let mut remarks = BTreeMap::new();
        for outcome in outcomes {
            let common = remarks.entry(outcome.method.clone()).or_insert_with(|| outcome.remarks.clone());
            common.retain(|remark| outcome.remarks.contains(remark));
        }
        Self { conditions, rows, remarks }
    }
}

fn is_source(dataset: &str) -> bool {
    dataset == "source" || dataset.starts_with("source (images ")
}

/// By the dataset that was tested on.
fn cells(outcomes: &[Outcome]) -> BTreeMap<String, Cells<'_>> {
    let mut recipes = BTreeMap::<(String, Variant), BTreeMap<&String, Cell>>::new();
    let mut digests = BTreeMap::<&String, BTreeSet<&str>>::new();
    for (dataset, digest, _) in outcomes.iter().flat_map(|outcome| by_dataset(outcome, &outcome.scores)) {
        digests.entry(dataset).or_default().insert(digest);
    }
    for outcome in outcomes {
        let kept = outcome.kept_epoch.iter().map(|kept| (Some(kept.epoch), &kept.scores));
        for (epoch, scores) in kept.chain([(None, &outcome.scores)]) {
            let Outcome { method, changes, shots, settings, recipe, seed, .. } = outcome;
            let variant =
                Variant { method: method.clone(), changes: changes.clone(), shots: *shots, epoch, recipe: None };
            for (name, digest, scores) in by_dataset(outcome, scores) {
                let ambiguous = name == "average" || digests.get(name).is_some_and(|digests| digests.len() > 1);
                let dataset = if ambiguous { format!("{name} (images {digest})") } else { name.clone() };
                let recipes = recipes.entry((dataset, variant.clone())).or_default();
                recipes
                    .entry(recipe)
                    .or_insert_with(|| Cell {
                        settings,
                        short_of_shots: outcome.short_of_shots,
                        seeds: BTreeMap::new(),
                    })
                    .seeds
                    .insert(*seed, scores);
            }
        }
    }
    let mut cells = BTreeMap::<String, Cells>::new();
    for ((dataset, variant), recipes) in recipes {
        let ambiguous = recipes.len() > 1;
        let named = |(recipe, cell): (&String, _)| {
            (Variant { recipe: ambiguous.then(|| recipe.clone()), ..variant.clone() }, cell)
        };
        cells.entry(dataset).or_default().extend(recipes.into_iter().map(named));
    }
    cells
}

/// Each dataset's name, the digest of its test images, and its scores.
fn by_dataset<'a>(outcome: &'a Outcome, scores: &'a Accuracies) -> Vec<(&'a String, &'a str, Vec<f64>)> {
    let digest = |test: &str| outcome.tests.get(test).map_or("", String::as_str);
    match outcome.protocol {
        Protocol::BaseToNovel => vec![(&outcome.dataset, digest("base"), vec![scores["base"], scores["novel"]])],
        Protocol::FewShot => vec![(&outcome.dataset, digest("all"), vec![scores["all"]])],
        _ => scores.iter().map(|(target, &score)| (target, digest(target), vec![score])).collect(),
    }
}

/// Defaults differ between datasets, so a variant's change may be no change on this one.
fn find<'a>(cells: &'a Cells, wanted: &Variant) -> Option<&'a Cell<'a>> {
    let is_the_same = |(variant, cell): &(&Variant, &Cell)| {
        variant.changes.keys().all(|key| wanted.changes.contains_key(key))
            && wanted.changes.iter().all(|(key, value)| cell.settings.get(key) == Some(value))
            && Variant { changes: wanted.changes.clone(), ..(*variant).clone() } == *wanted
    };
    cells.get(wanted).or_else(|| cells.iter().find(is_the_same).map(|(_, cell)| cell))
}

/// The unweighted mean over several datasets. Its deviation is not given, and its n is their smallest.
fn average(rows: &[&Row]) -> Option<Row> {
    let [first, _, ..] = rows else { return None };
    let mean = |figure: &dyn Fn(&Row) -> Option<f64>| {
        Some(Spread::of(&rows.iter().map(|row| figure(row)).collect::<Option<Vec<_>>>()?)?.mean)
    };
    let n = rows.iter().filter_map(|row| row.scores.first()).map(|score| score.n).min().unwrap_or(0);
    let scores = (0..).map_while(|score| mean(&|row| row.scores.get(score).map(|spread| spread.mean)));
    let scores = Vec::from_iter(scores.map(|mean| Spread { mean, deviation: 0.0, n }));
    let shared = |(key, value): &(String, Value)| rows.iter().all(|row| row.settings.get(key) == Some(value));
    Some(Row {
        dataset: None,
        variant: first.variant.clone(),
        settings: first.settings.clone().into_iter().filter(shared).collect(),
        short_of_seeds: !scores.is_empty() && rows.iter().any(|row| row.short_of_seeds),
        short_of_shots: rows.iter().any(|row| row.short_of_shots),
        scores,
        published: (0..).map_while(|score| mean(&|row| row.published.get(score).copied())).collect(),
    })
}
