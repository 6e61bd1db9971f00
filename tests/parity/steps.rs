use std::collections::BTreeSet;

use clip_core::{Rng, unit};
use datasets::{Dataset, Role};
use prompt_learners::{Batch, Classes, Model, Override, Protocol, Registry, Situation};
use serde::Deserialize;
use tch::{Kind, Tensor};

use crate::{noise, reference, vit_b16};

const SITUATION: Situation = Situation { protocol: Protocol::BaseToNovel, dataset: "", shots: 16 };

#[derive(Deserialize)]
struct Step {
    classes: Vec<String>,
    labels: Vec<i64>,
    loss: f64,
    logits: Vec<Vec<f32>>,
    logits_rep: Option<Vec<Vec<f32>>>,
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    shape: Vec<i64>,
    stream: u64,
    amplitude: f64,
    grad_norm: f64,
    grad_probe: f64,
}

fn check_step(method: &str, settings: &[&str]) {
    let (step, clip) = (reference::<Step>(&format!("steps/{method}")), vit_b16());
    let data = Dataset { classes: step.classes.clone(), ..Dataset::open("demo", None, Role::TrainAndTest).unwrap() };
    let overrides = Vec::from_iter(settings.iter().map(|setting| setting.parse::<Override>().unwrap()));
    let model =
        Model::new(&clip, Registry::default().recipe(method, SITUATION, &overrides).unwrap(), &data, 1).unwrap();
    let mut learner = model.learner(model.classes()).unwrap();

    let mut tensors = model.tensors();
    let trainable = BTreeSet::from_iter(tensors.iter().filter(|(_, t)| t.requires_grad()).map(|(name, _)| name));
    assert_eq!(trainable, BTreeSet::from_iter(step.parameters.iter().map(|parameter| &parameter.name)));
    tch::no_grad(|| {
        learner.prepare(&data, &mut Rng::new("prepare", &[])).unwrap();
        for Parameter { name, shape, stream, amplitude, .. } in &step.parameters {
            assert_eq!(&tensors[name].size(), shape, "{name}");
            tensors.get_mut(name).unwrap().copy_(&noise(*stream, shape, *amplitude));
        }
        if let Some(concepts) = tensors.get_mut("concepts") {
            concepts.copy_(&unit(&noise(999, &[256, 768], 1.0)));
        }
    });

    let images = clip.normalised_images(&noise(0, &[3, 3, 224, 224], 1.5));
    let labels = Tensor::from_slice(&step.labels);
    let mut batch = Batch { images, labels, logit_scale: clip.logit_scale(), step: 1, rng: Rng::new("step", &[]) };
    let loss = learner.loss(&mut batch);
    approx::assert_abs_diff_eq!(loss.read()[0].1, step.loss, epsilon = 1e-3);
    loss.total().unwrap().backward();
    for Parameter { name, shape, stream, grad_norm, grad_probe, .. } in &step.parameters {
        let gradient = tensors[name].grad().to_kind(Kind::Double);
        let norm = gradient.norm().double_value(&[]);
        let probe = (gradient * noise(1000 + stream, shape, 1.0)).sum(None).double_value(&[]);
        let worst = (norm - grad_norm).abs().max((probe - grad_probe).abs());
        assert!(worst <= 1e-3 * grad_norm + 1e-5, "{name}: {norm} and {probe}, not {grad_norm} and {grad_probe}");
    }

    let _frozen = tch::no_grad_guard();
    let unseen = Tensor::from_slice2(&step.logits);
    let seen = step.logits_rep.map_or(unseen.copy(), |rep| &unseen * 0.7 + Tensor::from_slice2(&rep) * 0.3);
    for (seen, expected) in [(false, unseen), (true, seen)] {
        let learner = model.learner(&Classes::of(&data, seen)).unwrap();
        let logits = learner.scorer()(&batch.images).logits(clip.logit_scale());
        let worst = (logits - expected).abs().max().double_value(&[]);
        assert!(worst <= 1e-3, "logits are off by {worst} (seen: {seen})");
    }
}

#[test]
fn mmrl() {
    check_step("mmrl", &["anchor_weight=0.5"]);
}

#[test]
fn ipl() {
    check_step("ipl", &["selector=paper", "concepts=random"]);
}

#[test]
fn coop() {
    check_step("coop", &["context_init=", "context_tokens=16"]);
}

#[test]
fn cocoop() {
    check_step("cocoop", &[]);
}

#[test]
fn kgcoop() {
    check_step("kgcoop", &[]);
}

#[test]
fn msgcoop() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, reference::<serde_json::Value>("steps/msgcoop")["descriptions"].to_string()).unwrap();
    check_step("msgcoop", &[&format!("descriptions={}", file.path().display())]);
}

#[test]
fn maple() {
    check_step("maple", &[]);
}

#[test]
fn promptsrc() {
    check_step("promptsrc", &[]);
}

/// The counts follow from the papers' shapes; Do-Prompt's poster gives 4.0M and 7.0M more than its hosts.
#[test]
fn trainable_values_are_as_published() {
    let (clip, data) = (vit_b16(), Dataset::open("demo", None, Role::TrainAndTest).unwrap());
    let count = |method: &str| -> usize {
        let recipe = Registry::default().recipe(method, SITUATION, &[]).unwrap();
        let tensors = Model::new(&clip, recipe, &data, 1).unwrap().tensors();
        tensors.values().filter(|tensor| tensor.requires_grad()).map(Tensor::numel).sum()
    };
    let methods = ["cocoop", "msgcoop", "promptsrc", "maple", "mmrl"];
    assert_eq!(methods.map(count), [35_360, 8_192, 46_080, 3_555_072, 4_992_256]);
    assert_eq!(count("doprompt-maple") - count("maple"), 4_075_056);
    assert_eq!(count("doprompt-mmrl") - count("mmrl"), 6_975_696);
}

#[test]
fn a_checkpoint_of_coops_trainer_gives_its_recorded_logits() {
    let (step, clip) = (reference::<Step>("steps/coop"), vit_b16());
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parity/reference/model.pth.tar-1");
    let classes = Classes { names: step.classes, template: "{}".into(), seen: true };
    let model = Model::import(path.as_ref(), &Registry::default(), "coop", &[], &clip, classes).unwrap();
    let images = clip.normalised_images(&noise(0, &[3, 3, 224, 224], 1.5));
    let logits = model.learner(model.classes()).unwrap().scorer()(&images).logits(clip.logit_scale());
    assert!(logits.allclose(&Tensor::from_slice2(&step.logits), 0.0, 1e-3, false));
}
