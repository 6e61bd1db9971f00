//! Measures how well a model's explanations hold on test images of its own classes, beside zero-shot CLIP's.
//!
//!     cargo run --example faithfulness MODEL DATASET ROOT SHOTS PRECISION
//!
//! SHOTS is that of the model's run: zero-shot CLIP takes its mean feature from the same training images.

use anyhow::{Context, bail};
use clip_core::{Rng, Runtime};
use datasets::{Dataset, Role, Source};
use explain::{Detail, Explainer, View};
use image::{Rgb, RgbImage, imageops};
use prompt_learners::{Model, Protocol, Registry, Situation};
use tch::Tensor;

const IMAGES: usize = 500;
const BLANKED_IMAGES: usize = 100;
const RANDOM_DRAWS: usize = 3;

fn main() -> anyhow::Result<()> {
    let [model, dataset, root, shots, precision] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("expected MODEL DATASET ROOT SHOTS PRECISION");
    };
    let (registry, shots) = (Registry::default(), shots.parse().context("SHOTS")?);
    let runtime = Runtime { precision: precision.parse().map_err(anyhow::Error::msg)?, ..clipcue::runtime("auto")? };
    let model = Model::load(model.as_ref(), &registry, runtime)?;
    let all = Dataset::open(dataset, Some(root.as_ref()), Role::TrainAndTest)?.with_shots(shots, model.seed());
    let data = [all.base_and_novel()?.0, all].into_iter().find(|data| data.classes == model.classes().names);
    let data = data.filter(|data| !data.test.is_empty()).context("the dataset does not test the model's classes")?;

    let situation = Situation { protocol: Protocol::FewShot, dataset: &data.id, shots };
    let mut zero_shot = Model::new(model.clip(), registry.recipe("zero-shot", situation, &[])?, &data, model.seed())?;
    zero_shot.train(&data, &mut ())?;

    let mut images = Vec::from_iter(data.test.iter().map(|sample| sample.image.clone()));
    Rng::new("faithfulness", &[]).shuffle(&mut images);
    images.truncate(IMAGES);
    [&model, &zero_shot].into_iter().try_for_each(|model| measure(model, &images))
}

fn measure(model: &Model, images: &[Source]) -> anyhow::Result<()> {
    let explainer = Explainer::new(model)?;
    let (blanked, others) = images.split_at(BLANKED_IMAGES.min(images.len()));
    let answers = explainer.answers(blanked.to_vec(), Detail::WithHeatMaps);
    let answers: Vec<_> =
        answers.chain(explainer.answers(others.to_vec(), Detail::Margin)).collect::<Result<_, _>>()?;

    let mut shares = Vec::from_iter(answers.iter().map(|answer| answer.unexplained.abs() / answer.margin));
    shares.sort_by(f64::total_cmp);
    let median = (shares[(shares.len() - 1) / 2] + shares[shares.len() / 2]) / 2.0;
    let gaps = answers.iter().map(|answer| {
        let named: f64 = answer.concepts.iter().map(|concept| concept.contribution).sum();
        (answer.baseline + named + answer.unexplained - answer.margin).abs()
    });
    println!("{}, {} images", model.recipe().method(), answers.len());
    println!("  median |unexplained| / margin: {median:.3}");
    println!("  largest gap between the parts and the margin: {:.0e}", gaps.fold(0.0, f64::max));

    let drops = drops(model, &Vec::from_iter(answers.into_iter().filter_map(|answer| answer.view)))?;
    let (means, errors) =
        (drops.mean_dim(0, false, None), drops.std_dim(0, true, false) / (blanked.len() as f64).sqrt());
    println!("  fall of the top logit over {} images, with its standard error, on blanking", blanked.len());
    for (column, patches) in [(0, "the hottest"), (1, "a random")] {
        println!("    {patches} fifth: {:.2} ± {:.2}", means.double_value(&[column]), errors.double_value(&[column]));
    }
    Ok(())
}

/// How far the top logit falls when the hottest fifth of the patches is blanked, and a random fifth: `[views, 2]`.
fn drops(model: &Model, views: &[View]) -> anyhow::Result<Tensor> {
    let (clip, _frozen) = (model.clip(), tch::no_grad_guard());
    let learner = model.learner(model.classes())?;
    let scorer = learner.scorer();
    let colour = Rgb(clip.preprocessing().mean.map(|channel| (channel * 255.0).round() as u8));
    let (mut rng, mut rows) = (Rng::new("blanking", &[]), Vec::new());
    for view in views {
        let mut order = Vec::from_iter(0..view.heat.heat.len());
        order.sort_by(|&a, &b| view.heat.heat[b].total_cmp(&view.heat.heat[a]));
        let mut crops = vec![view.crop.clone(), blank_a_fifth(view, &order, colour)];
        for _ in 0..RANDOM_DRAWS {
            rng.shuffle(&mut order);
            crops.push(blank_a_fifth(view, &order, colour));
        }
        let logits = scorer(&clip.images(&crops)).logits(clip.logit_scale());
        let top = logits.select(1, logits.get(0).argmax(0, false).int64_value(&[]));
        let drops = top.get(0) - &top;
        rows.push(Tensor::stack(&[drops.get(1), drops.slice(0, 2, None, 1).mean(None)], 0));
    }
    Ok(Tensor::stack(&rows, 0))
}

/// The crop with the first fifth of the patches in `order` painted over.
fn blank_a_fifth(view: &View, order: &[usize], colour: Rgb<u8>) -> RgbImage {
    let (mut crop, side) = (view.crop.clone(), view.heat.side);
    let patch = crop.width() / side as u32;
    let blank = RgbImage::from_pixel(patch, patch, colour);
    for index in &order[..(order.len() as f64 / 5.0).round() as usize] {
        let [left, top] = [index % side, index / side].map(|place| place as i64 * i64::from(patch));
        imageops::replace(&mut crop, &blank, left, top);
    }
    crop
}
