//! Methods, training and model files, on a tiny CLIP whose towers differ in width.

mod baselines;
mod classifier;
mod concept_sources;
mod crop_bank;
mod doprompt;
mod ipl;
mod model_file;
mod msgcoop;
mod optimizer;
mod recipes;
mod resume;
mod stored;
mod training;

use clip_core::{Cache, Clip, RandomClip, Rng, Runtime};
use datasets::{Dataset, Role};
use prompt_learners::{Classes, Model, Protocol, Recipe, Registry, Result, Situation};
use sae_concepts::Vocabulary;
use tch::Tensor;

fn tiny_plan() -> RandomClip {
    RandomClip::tiny(Vocabulary::built_in().entries().iter().map(String::as_str).chain(["a", "of", "."]))
}

fn runtime() -> Runtime {
    Runtime { cache: Cache::at(env!("CARGO_TARGET_TMPDIR")), ..Runtime::default() }
}

fn tiny_clip() -> Clip {
    tiny_plan().build(runtime()).unwrap()
}

/// The demo's base and novel halves, with two shots a class.
fn demo() -> (Dataset, Dataset) {
    Dataset::open("demo", None, Role::TrainAndTest).unwrap().with_shots(2, 1).base_and_novel().unwrap()
}

fn recipe_in(method: &str, protocol: Protocol, dataset: &str, shots: usize, settings: &[&str]) -> Result<Recipe> {
    let overrides: Vec<_> = settings.iter().map(|setting| setting.parse()).collect::<Result<_>>()?;
    Registry::default().recipe(method, Situation { protocol, dataset, shots }, &overrides)
}

/// Two epochs, unless `settings` say otherwise.
fn untrained(clip: &Clip, method: &str, settings: &[&str]) -> Result<Model> {
    let recipe = recipe_in(method, Protocol::BaseToNovel, "demo", 2, &[&["epochs=2"], settings].concat())?;
    Model::new(clip, recipe, &demo().0, 1)
}

fn trained(clip: &Clip, method: &str, settings: &[&str]) -> Model {
    let mut model = untrained(clip, method, settings).unwrap();
    model.train(&demo().0, &mut ()).unwrap();
    model
}

/// The logits of three fixed images.
fn logits(model: &Model, classes: &Classes) -> Tensor {
    let (clip, _frozen) = (model.clip(), tch::no_grad_guard());
    let images = clip.normalised_images(&Rng::new("pixels", &[]).normal(&[3, 3, 32, 32], 1.0));
    model.learner(classes).unwrap().scorer()(&images).logits(clip.logit_scale())
}

fn same_tensors(a: &Model, b: &Model) -> bool {
    let (a, b) = (a.tensors(), b.tensors());
    a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| a.equal(b))
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// Keeps the step log.
#[derive(Default)]
struct Log(Vec<prompt_learners::StepRecord>);

impl prompt_learners::Observer for Log {
    fn step(&mut self, record: &prompt_learners::StepRecord) {
        self.0.push(record.clone());
    }
}

impl Log {
    fn of(clip: &Clip, method: &str, settings: &[&str]) -> Self {
        let mut log = Self::default();
        untrained(clip, method, settings).unwrap().train(&demo().0, &mut log).unwrap();
        log
    }

    fn figure(&self, step: usize, name: &str) -> f64 {
        self.0[step].figures[name].as_f64().unwrap()
    }
}
