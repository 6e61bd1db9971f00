//! A run: train, save, test, record.

use std::time::Instant;

use clip_core::Clip;
use indexmap::IndexMap;
use prompt_learners::{Classes, Learner, Model, Recipe, Selection, accuracies};

use crate::record::Record;
use crate::task::{Task, Test, digest};
use crate::{Accuracies, Experiment, KeptEpoch, Outcome, Result};

/// How many of the dictionary's concepts a result names. The model file has them all.
const TOP_CONCEPTS: usize = 12;
/// How many trained models may wait in memory to be tested together.
pub(crate) const SEEDS_AT_ONCE: usize = 5;

pub(crate) struct Run {
    pub task: Task,
    pub recipe: Recipe,
    /// Zero-shot CLIP, if it is to be scored too.
    pub baseline: Option<Recipe>,
    pub seed: u32,
}

impl Run {
    /// Fails now if training would miss a file, or any test would fail after it.
    pub fn check(&self, clip: &Clip) -> Result<()> {
        for recipe in std::iter::once(&self.recipe).chain(&self.baseline) {
            let model = self.untrained(clip, recipe)?;
            model.learner(model.classes())?.check_files(&self.task.training)?;
            for test in &self.task.tests {
                model.learner(&Classes::of(&test.data, test.seen))?.check_unseen(&test.data.test)?;
            }
        }
        Ok(())
    }

    /// Trains and saves the model in a `record` that has been claimed.
    pub fn train(&self, clip: &Clip, mut record: Record) -> Result<Trained<'_>> {
        record.begin(self)?;
        let clock = Instant::now();
        let mut model = self.untrained(clip, &self.recipe)?;
        let kept = model.train(&self.task.training, &mut record).inspect_err(|_| {
            // The steps before a failure show what went wrong, and the failure is the error to report.
            let _ = record.write_steps();
        })?;
        let seconds = clock.elapsed().as_secs_f64();
        let kept = self.recipe.training().keep_epoch.zip(kept);
        record.write_models(&model, kept.as_ref())?;
        Ok(Trained { run: self, record, model, kept, seconds })
    }

    fn untrained(&self, clip: &Clip, recipe: &Recipe) -> Result<Model> {
        Model::new(clip, recipe.clone(), &self.task.training, self.seed)
    }

    /// Each model's accuracy on each test.
    fn test(&self, clip: &Clip, models: &[&Model]) -> Result<Vec<Accuracies>> {
        let mut scores = vec![Accuracies::new(); models.len()];
        for test in &self.task.tests {
            let classes = Classes::of(&test.data, test.seen);
            let learners: Vec<_> = models.iter().map(|model| model.learner(&classes)).collect::<Result<_>>()?;
            let learners: Vec<&dyn Learner> = learners.iter().map(AsRef::as_ref).collect();
            let found = accuracies(clip, &learners, &test.data.test, &format!("Testing on {}", test.name))?;
            for (scores, accuracy) in scores.iter_mut().zip(found) {
                scores.insert(test.name.clone(), accuracy);
            }
        }
        Ok(scores)
    }
}

/// A run that only waits to be tested.
pub(crate) struct Trained<'a> {
    run: &'a Run,
    record: Record,
    model: Model,
    kept: Option<(usize, Model)>,
    seconds: f64,
}

/// Tests and finishes seeds of one recipe on one dataset. They share the decoding and the frozen blocks.
pub(crate) fn test_together(seeds: Vec<Trained>, clip: &Clip, experiment: &Experiment) -> Result<Vec<Outcome>> {
    let Some(first) = seeds.first().map(|trained| trained.run) else { return Ok(Vec::new()) };
    let clock = Instant::now();
    let baseline = first.baseline.as_ref().map(|recipe| first.untrained(clip, recipe)).transpose()?;
    let models = seeds.iter().flat_map(|seed| std::iter::once(&seed.model).chain(seed.kept.iter().map(|kept| &kept.1)));
    let mut scores = first.test(clip, &Vec::from_iter(models.chain(&baseline)))?;
    let zero_shot = baseline.and_then(|_| scores.pop());
    let testing_seconds = clock.elapsed().as_secs_f64() / seeds.len() as f64;

    let digest = |test: &Test| (test.name.clone(), format!("{:.6}", digest(&test.data, &test.data.test)));
    let tests = IndexMap::from_iter(first.task.tests.iter().map(digest));
    let mut scores = scores.into_iter();
    let mut next_scores = || scores.next().expect("each model has scores");
    let finish = |Trained { run, record, model, kept, seconds }| {
        let concepts = model.notes().concepts.iter().filter(|concept| concept.activation > 0.0);
        let selection = model.learner(model.classes())?.selection();
        let too_few = run.task.too_few(experiment.shots);
        let outcome = Outcome {
            protocol: experiment.protocol,
            dataset: run.task.training.id.clone(),
            method: run.recipe.method().into(),
            seed: run.seed,
            scores: next_scores(),
            kept_epoch: kept.map(|(epoch, _)| KeptEpoch { epoch, scores: next_scores() }),
            zero_shot: zero_shot.clone(),
            partial: experiment.test_per_class.is_some(),
            test_per_class: experiment.test_per_class,
            shots: experiment.shots,
            short_of_shots: too_few.is_some(),
            backbone: clip.name().into(),
            precision: clip.runtime().precision,
            recipe: record.identity.clone(),
            tests: tests.clone(),
            settings: run.recipe.values().clone(),
            changes: run.recipe.changes().clone(),
            concepts: concepts.take(TOP_CONCEPTS).cloned().collect(),
            attention_entropy: selection.as_ref().map(Selection::attention_entropy),
            token_similarity: selection.as_ref().and_then(Selection::token_similarity),
            remarks: model.notes().remarks.iter().cloned().chain(too_few).collect(),
            training_seconds: seconds,
            testing_seconds,
            folder: record.folder(),
        };
        record.finish(&outcome)?;
        Ok(outcome)
    };
    seeds.into_iter().map(finish).collect()
}
