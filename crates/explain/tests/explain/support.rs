//! Tiny models and their explanations.

use std::path::Path;

use clip_core::{Cache, RandomClip, Runtime};
use datasets::{Dataset, Decoding, Role, Source};
use explain::{Detail, Explainer, Report};
use prompt_learners::{Model, Protocol, Registry, Situation};
use sae_concepts::Vocabulary;

pub const MARKED_CLASS: &str = "<b>coat</b> &amp; <script>alert(1)</script>";
pub const MARKED_FILE: &str = "\"><img src=x onerror=alert(1)>.png";

pub fn tiny_plan() -> RandomClip {
    RandomClip::tiny(Vocabulary::built_in().entries().iter().map(String::as_str).chain(["a", "of", "."]))
}

/// Five classes with two shots each, and ten test images: more than one batch.
pub fn demo() -> Dataset {
    let data = Dataset::open("demo", None, Role::TrainAndTest).unwrap();
    data.with_shots(2, 1).with_test_per_class(2).base_and_novel().unwrap().0
}

pub fn untrained(registry: &Registry, method: &str, settings: &[&str], data: &Dataset) -> Model {
    let clip = tiny_plan().build(Runtime { cache: Cache::at(env!("CARGO_TARGET_TMPDIR")), ..Runtime::default() });
    let overrides = Vec::from_iter(["epochs=2"].iter().chain(settings).map(|setting| setting.parse().unwrap()));
    let situation = Situation { protocol: Protocol::BaseToNovel, dataset: "demo", shots: 2 };
    Model::new(&clip.unwrap(), registry.recipe(method, situation, &overrides).unwrap(), data, 1).unwrap()
}

pub fn trained(method: &str, settings: &[&str], data: &Dataset) -> Model {
    let mut model = untrained(&Registry::default(), method, settings, data);
    model.train(data, &mut ()).unwrap();
    model
}

/// A report on one image, written into `folder`, in which every name that a user chooses holds markup.
pub fn marked_report(folder: &Path) -> String {
    let mut data = demo();
    data.classes.iter_mut().for_each(|name| *name = format!("{name} {MARKED_CLASS}"));
    let file = folder.join(MARKED_FILE);
    data.test[0].image.decode().unwrap().save(&file).unwrap();
    let model = trained("ipl", &[], &data);
    let explainer = Explainer::new(&model).unwrap();
    let mut overview = explainer.overview();
    overview.dictionary[0].name = MARKED_CLASS.into();
    let mut report = Report::new(MARKED_FILE, overview);
    report.remark(MARKED_FILE.into());
    for answer in explainer.answers([Source::file(file, Decoding::Photo)], Detail::WithHeatMaps) {
        report.add(answer.unwrap());
    }
    report.html()
}
