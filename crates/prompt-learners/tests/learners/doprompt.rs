use clip_core::Rng;
use prompt_learners::{Classes, Model};

use crate::{Log, demo, logits, tiny_clip, trained, untrained};

const HOSTS: [(&str, &str); 2] = [("doprompt-maple", "maple"), ("doprompt-mmrl", "mmrl")];

fn assert_same_logits(a: &Model, b: &Model) {
    for classes in [a.classes(), &Classes::of(&demo().1, false)] {
        assert!(logits(a, classes).allclose(&logits(b, classes), 0.0, 1e-3, false));
    }
}

#[test]
fn with_a_zero_latent_it_is_its_host() {
    let clip = tiny_clip();
    for (wrapped, host) in HOSTS {
        // The posterior's mean starts at zero.
        assert_same_logits(&untrained(&clip, wrapped, &[]).unwrap(), &untrained(&clip, host, &[]).unwrap());
        let sgd = ["optimizer=sgd", "latent_scale=0"];
        assert_same_logits(&trained(&clip, wrapped, &sgd), &trained(&clip, host, &sgd[..1]));
    }
}

#[test]
fn inference_is_deterministic_and_ignores_the_rest_of_the_batch() {
    let clip = tiny_clip();
    for (wrapped, _) in HOSTS {
        let model = trained(&clip, wrapped, &["latent_scale=1", "learning_rate=0.01"]);
        assert!(model.tensors()["text_latent"].abs().max().double_value(&[]) > 0.0);
        assert!(logits(&model, model.classes()).equal(&logits(&model, model.classes())));

        let (learner, pixels) =
            (model.learner(model.classes()).unwrap(), Rng::new("", &[]).normal(&[3, 3, 32, 32], 1.0));
        let first = |count| learner.scorer()(&clip.normalised_images(&pixels.narrow(0, 0, count))).logits(100.0).get(0);
        assert!(first(1).allclose(&first(3), 0.0, 1e-3, false));
    }
}

#[test]
fn the_text_latent_is_the_training_images_mean_of_the_posterior_mean() {
    let clip = tiny_clip();
    let tensors = trained(&clip, "doprompt-mmrl", &[]).tensors();
    let map = |x: tch::Tensor, name: &str| {
        x.linear(&tensors[&format!("{name}.weight")], Some(&tensors[&format!("{name}.bias")]))
    };
    let outputs = clip.per_image(&demo().0.train, "", |images| {
        let summary = clip.image_head(&images.frozen_state(5).select(1, 0));
        let summary = summary.layer_norm([24], None::<tch::Tensor>, None, 1e-5, false);
        map(map(summary, "posterior.1.hidden").gelu("none"), "posterior.1.output")
    });
    let expected = outputs.unwrap().mean_dim(0, false, None).view([2, 5, 512]).get(0);
    assert!(tensors["text_latent"].get(1).allclose(&expected, 1e-4, 1e-6, false));
}

#[test]
fn each_part_has_a_switch() {
    let clip = tiny_clip();
    let log = |settings: &[&str]| Log::of(&clip, "doprompt-maple", &[&["latent_scale=1"], settings].concat());
    let total = |log: &Log, kl_weight: f64| {
        let consistency = log.0[0].figures.get("consistency_loss").map_or(0.0, |figure| figure.as_f64().unwrap());
        let expected = log.figure(0, "cross_entropy") + kl_weight * log.figure(0, "kl_loss") + consistency;
        approx::assert_abs_diff_eq!(log.figure(0, "loss"), expected, epsilon = 1e-5);
        consistency
    };
    let only = |operator: &str| total(&log(&["mask=false", "swap=false", "resample=false", operator]), 0.001);
    let mut drifts = vec![only("mask=true"), only("swap=true"), only("resample=true")];
    drifts.push(total(&log(&["swap=false", "resample=false", "split=false"]), 0.001));
    drifts.sort_by(f64::total_cmp);
    assert!(drifts[0] > 0.0 && drifts.is_sorted_by(|a, b| a < b), "{drifts:?}");
    assert_eq!([only("mask=false"), total(&log(&["consistency=false"]), 0.001)], [0.0; 2]);

    // Without the bottleneck nothing is sampled, so the first latent is zero and masking it changes nothing.
    let plain = log(&["bottleneck=false", "swap=false", "resample=false"]);
    assert_eq!((total(&plain, 0.0), plain.figure(0, "changed_predictions")), (0.0, 0.0));
    let resampled = log(&["mask=false", "swap=false"]);
    assert!((0..4).any(|step| resampled.figure(step, "changed_predictions") > 0.0));
}
