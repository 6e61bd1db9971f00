use approx::assert_abs_diff_eq;
use datasets::{Decoding, Source};
use explain::{Answer, Detail, Explainer, MAX_CONCEPTS};
use prompt_learners::Registry;
use sae_concepts::{Splice, Vocabulary};
use tch::Tensor;

use crate::support::{demo, trained, untrained};
use crate::{answers, label, test_images};

#[test]
fn the_parts_add_up_to_every_methods_own_margin() {
    let data = demo();
    for method in Registry::default().names() {
        let model = trained(method, &[], &data);
        let scores = model.learner(model.classes()).unwrap().scorer()(&test_images(&model, &data));
        let (logits, labels) = scores.logits(model.clip().logit_scale()).topk(2, 1, true, true);
        let answers = answers(&model, &data, Detail::WithHeatMaps);
        assert_eq!(answers.len(), data.test.len());
        for (answer, image) in answers.iter().zip(0..) {
            let margin = logits.double_value(&[image, 0]) - logits.double_value(&[image, 1]);
            let named: f64 = answer.concepts.iter().map(|concept| concept.contribution).sum();
            assert!((answer.margin - margin).abs() < 1e-3, "{method}");
            assert!((answer.baseline + named + answer.unexplained - margin).abs() < 1e-3, "{method}");
            assert_eq!(label(&data, &answer.label), labels.int64_value(&[image, 0]), "{method}");
            assert_eq!(label(&data, &answer.runner_up), labels.int64_value(&[image, 1]), "{method}");
            assert!((1..=MAX_CONCEPTS).contains(&answer.concepts.len()), "{method}");
            let heat = &answer.view.as_ref().unwrap().heat;
            assert_eq!((heat.side, heat.heat.iter().copied().fold(0.0, f64::max)), (4, 1.0), "{method}");
        }
    }
}

#[test]
fn each_part_follows_its_formula() {
    let data = demo();
    let model = trained("mmrl", &[], &data);
    let scores = model.learner(model.classes()).unwrap().scorer()(&test_images(&model, &data));
    let words = Splice::new(model.clip(), Vocabulary::built_in()).unwrap();
    let mean = Tensor::from_slice(model.mean_feature());
    for (answer, feature) in answers(&model, &data, Detail::Margin).iter().zip(scores.images.unbind(0)) {
        let [top, second] = [&answer.label, &answer.runner_up].map(|name| scores.classes.get(label(&data, name)));
        let share = |x: &Tensor| x.dot(&(&top - &second)).double_value(&[]) * model.clip().logit_scale();
        let mut rest = &feature - &mean;
        for concept in &answer.concepts {
            let row = words.words().iter().position(|word| *word == concept.name).unwrap();
            let term = words.directions().get(row as i64) * concept.weight;
            assert_abs_diff_eq!(concept.contribution, share(&term), epsilon = 1e-4);
            rest -= term;
        }
        assert_abs_diff_eq!(answer.baseline, share(&mean), epsilon = 1e-4);
        assert_abs_diff_eq!(answer.unexplained, share(&rest), epsilon = 1e-4);
        assert!(rest.norm().double_value(&[]) < 0.5 * (feature - &mean).norm().double_value(&[]));
        assert!(answer.view.is_none());
    }
}

#[test]
fn the_words_and_their_weights_do_not_depend_on_the_classes() {
    let (data, mut renamed) = (demo(), demo());
    renamed.classes = ["river", "forest", "road", "field", "lake"].map(String::from).into();
    let [first, second] = [data, renamed].map(|data| answers(&trained("zero-shot", &[], &data), &data, Detail::Margin));
    let words = |answer: &Answer| {
        let mut words = Vec::from_iter(answer.concepts.iter().map(|concept| (concept.name.clone(), concept.weight)));
        words.sort_by(|a, b| a.0.cmp(&b.0));
        words
    };
    for (first, second) in first.iter().zip(&second) {
        assert_eq!(words(first), words(second));
        assert_ne!(first.margin, second.margin);
    }
}

#[test]
fn an_unreadable_image_keeps_its_place_and_spoils_no_other() {
    let data = demo();
    let model = trained("zero-shot", &[], &data);
    let missing = Source::file("missing.png", Decoding::Photo);
    let images = [data.test[0].image.clone(), missing.clone(), data.test[1].image.clone()];
    let explainer = Explainer::new(&model).unwrap();
    let found = Vec::from_iter(explainer.answers(images, Detail::WithHeatMaps));
    let [Ok(first), Err(error), Ok(last)] = &found[..] else { panic!("{found:?}") };
    assert!(error.to_string().contains("missing.png"));
    for (answer, expected) in [first, last].into_iter().zip(answers(&model, &data, Detail::Margin)) {
        assert_eq!(answer.path, expected.path);
        assert_abs_diff_eq!(answer.margin, expected.margin, epsilon = 1e-3);
    }
    assert!(matches!(Vec::from_iter(explainer.answers([missing], Detail::Margin))[..], [Err(_)]));
}

#[test]
fn a_model_with_no_mean_or_no_runner_up_is_refused() {
    let mut data = demo();
    let refusal =
        |data: &_| Explainer::new(&untrained(&Registry::default(), "zero-shot", &[], data)).err().unwrap().to_string();
    assert!(refusal(&data).contains("mean feature"));
    data.classes.truncate(1);
    assert!(refusal(&data).contains("no runner-up"));
}
