use std::collections::BTreeSet;

use clip_core::{Rng, unit};
use datasets::{Dataset, Role};
use prompt_learners::{Batch, Classes, Model, Override, Protocol, Registry, Situation};
use serde::Deserialize;
use tch::{Kind, Tensor};

use crate::{noise, reference, vit_b16};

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
    let situation = Situation { protocol: Protocol::BaseToNovel, dataset: "", shots: 16 };
    let model =
        Model::new(&clip, Registry::default().recipe(method, situation, &overrides).unwrap(), &data, 1).unwrap();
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
    let mut batch = Batch { images, labels, logit_scale: clip.logit_scale(), rng: Rng::new("step", &[]) };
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
    check_step("ipl", &["concepts=random"]);
}
