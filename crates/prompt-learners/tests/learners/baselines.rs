use clip_core::{Rng, unit};
use prompt_learners::{Classes, Model, Observer, Result, accuracies};
use tch::Tensor;

use crate::{assert_refused, demo, logits, tiny_clip, trained, untrained};

fn class_features(model: &Model, names: &[&str]) -> Tensor {
    let classes =
        Classes { names: names.iter().map(|&name| name.into()).collect(), template: "my {}".into(), seen: false };
    let images = model.clip().normalised_images(&Rng::new("", &[]).normal(&[1, 3, 32, 32], 1.0));
    model.learner(&classes).unwrap().scorer()(&images).classes
}

#[test]
fn an_untrained_context_reads_as_its_phrase_around_the_name() {
    let clip = tiny_clip();
    for (position, texts) in [
        ("end", ["red wool winter coat dog.", "red wool winter coat sea horse."]),
        ("middle", ["red wool dog winter coat.", "red wool sea horse winter coat."]),
        ("front", ["dog red wool winter coat.", "sea horse red wool winter coat."]),
    ] {
        let model = untrained(&clip, "coop", &["context_init=red wool winter coat", &format!("position={position}")]);
        let found = class_features(&model.unwrap(), &["dog", "sea_horse"]);
        assert!(found.allclose(&unit(&clip.encode_texts(&texts).unwrap()), 0.0, 1e-5, false), "{position}");
    }
    assert_refused(untrained(&clip, "coop", &["context_tokens=8"]), &["context_tokens", "only 4", "context_init="]);
    assert_refused(untrained(&clip, "coop", &["context_init=", "context_tokens=75"]), &["class", "at most 77"]);
}

#[test]
fn a_class_specific_context_moves_only_its_own_class() {
    let model = untrained(&tiny_clip(), "coop", &["class_specific=true", "position=middle"]).unwrap();
    let before = logits(&model, model.classes());
    let _ = model.tensors()["prompt_learner.ctx"].detach().get(3).neg_();
    let moved = (logits(&model, model.classes()) - before).abs().amax(0, false).gt(1e-4);
    assert_eq!(Vec::<bool>::try_from(moved).unwrap(), [false, false, false, true, false]);
    assert_refused(model.learner(&Classes::of(&demo().1, false)), &["unseen classes"]);
}

#[test]
fn the_ensemble_is_the_normalised_mean_of_eight_unit_features() {
    let clip = tiny_clip();
    let texts = [
        "itap of a dog.",
        "a bad photo of the dog.",
        "a origami dog.",
        "a photo of the large dog.",
        "a dog in a video game.",
        "art of the dog.",
        "a photo of the small dog.",
        "my dog",
    ];
    for (own, count) in [("own_template=true", 8), ("own_template=false", 7)] {
        let expected = unit(&unit(&clip.encode_texts(&texts[..count]).unwrap()).mean_dim(0, true, None));
        let found = class_features(&untrained(&clip, "zero-shot", &["ensemble=true", own]).unwrap(), &["dog"]);
        assert!(found.allclose(&expected, 0.0, 1e-5, false));
    }
}

#[test]
fn promptsrc_ends_on_the_gaussian_average_of_its_epochs() {
    struct Epochs(Tensor, Vec<Tensor>);
    impl Observer for Epochs {
        fn epoch(&mut self) -> Result<()> {
            self.1.push(self.0.copy());
            Ok(())
        }
    }
    // So far from the centre that the weights themselves are zero in floating point, the last epoch has it all.
    for (center, weights) in [("average_center=1", [0.0, -0.5, -2.0]), ("average_center=900", [-1e9, -1e9, 0.0])] {
        let mut model = untrained(&tiny_clip(), "promptsrc", &["epochs=3", center]).unwrap();
        let mut epochs = Epochs(model.tensors()["prompt_learner.ctx"].detach(), Vec::new());
        model.train(&demo().0, &mut epochs).unwrap();
        let weights = Tensor::from_slice::<f32>(&weights).softmax(0, None).view([3, 1, 1]);
        let expected = (Tensor::stack(&epochs.1, 0) * weights).sum_dim_intlist(0, false, None);
        assert!(
            epochs.0.allclose(&expected, 0.0, 1e-6, false) && !epochs.1[1].allclose(&epochs.1[2], 0.0, 1e-5, false)
        );
    }
}

#[test]
fn the_probe_fits_its_images_and_says_where_its_gamma_came_from() {
    let (clip, mut data) = (tiny_clip(), demo().0);
    let loose = trained(&clip, "linear-probe", &["gamma=1e4"]);
    let learner = loose.learner(loose.classes()).unwrap();
    assert_eq!(accuracies(&clip, &[&*learner], &data.train, "").unwrap(), [100.0]);
    assert!(trained(&clip, "linear-probe", &[]).notes().remarks[0].contains("chosen on the validation images"));

    data.val.clear();
    let mut model = untrained(&clip, "linear-probe", &[]).unwrap();
    model.train(&data, &mut ()).unwrap();
    assert!(model.notes().remarks[0].contains("1.00e0, since there are no validation images"));
}
