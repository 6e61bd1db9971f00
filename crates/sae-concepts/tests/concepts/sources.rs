use approx::assert_abs_diff_eq;
use clip_core::{Clip, RandomClip, unit};
use sae_concepts::{ConceptSource, SaeSource, Signal, Splice, Vocabulary};
use tch::Tensor;

use crate::{VL_SAE, assert_refused, demo, imported, prompts, runtime, tiny_clip, tiny_plan};

fn source(name: &str, clip: &Clip) -> SaeSource {
    SaeSource::new(imported(name, clip), clip).unwrap()
}

fn number(tensor: Tensor) -> f64 {
    tensor.double_value(&[])
}

/// `[images, tokens, width]` at the hook point of `patch-dict.pt`.
fn tokens(clip: &Clip) -> Tensor {
    clip.per_image(&demo().test, "", |images| images.frozen_state(3)).unwrap()
}

#[test]
fn each_decoder_is_ranked_by_its_own_modality() {
    let clip = tiny_clip();
    let source = source(VL_SAE, &clip);
    let features = [clip.encode_images(&demo().test).unwrap(), clip.encode_texts(&prompts()).unwrap()];
    let means = features.map(|features| source.sae().encode(&features).mean_dim(0, false, None));
    let one_hot = Tensor::eye(10, tch::kind::FLOAT_CPU);
    let [rows, biases] = [&one_hot, &one_hot.zeros_like()].map(|activations| source.sae().decode(activations));
    for (signal, size) in [(Signal::Vision, 10), (Signal::Text, 10), (Signal::Unified, 20)] {
        let dictionary = source.dictionary(&demo().test, &prompts(), signal, 99).unwrap();
        assert_eq!(dictionary.concepts.len(), size);
        assert!(dictionary.concepts.is_sorted_by(|a, b| a.activation >= b.activation));
        for (concept, direction) in dictionary.concepts.iter().zip(dictionary.directions.unbind(0)) {
            let side = usize::from(signal == Signal::Text || concept.name.ends_with(" (text)"));
            let latent = concept.name.trim_start_matches("latent ").trim_end_matches(" (text)").parse().unwrap();
            assert_abs_diff_eq!(concept.activation, number(means[side].get(latent)), epsilon = 1e-5);
            assert!(direction.allclose(&unit(&(&rows[side] - &biases[side]).get(latent)), 0.0, 1e-5, false));
        }
    }
}

#[test]
fn a_patch_sae_averages_tokens_after_encoding_and_has_only_the_vision_signal() {
    let clip = tiny_clip();
    let source = source("patch-dict.pt", &clip);
    let dictionary = |signal| source.dictionary(&demo().test, &prompts(), signal, 4);
    let (best, latent) = source.sae().encode(&tokens(&clip)).flatten(0, 1).mean_dim(0, false, None).max_dim(0, false);
    let vision = dictionary(Signal::Vision).unwrap().concepts;
    assert_eq!(vision[0].name, format!("latent {}", latent.int64_value(&[])));
    assert_abs_diff_eq!(vision[0].activation, number(best), epsilon = 1e-4);
    assert_eq!(dictionary(Signal::Unified).unwrap().concepts, vision);
    assert_eq!(source.remarks(Signal::Unified).len(), source.remarks(Signal::Vision).len() + 1);
    assert_refused(dictionary(Signal::Text), &["patch-dict.pt", "no text signal"]);
}

#[test]
fn a_source_encodes_with_its_own_backbone_or_not_at_all() {
    let (adapted, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    let write = |seed| RandomClip { seed, ..tiny_plan() }.write(folder.path()).unwrap();
    write(1);
    let own = Clip::load(folder.path().to_str().unwrap(), runtime()).unwrap();
    let concepts =
        |source: &SaeSource| source.dictionary(&demo().test, &prompts(), Signal::Unified, 8).unwrap().concepts;
    let beside = SaeSource::beside(imported(VL_SAE, &own), &adapted).unwrap();
    assert_eq!(concepts(&beside), concepts(&source(VL_SAE, &own)));
    assert_ne!(concepts(&beside), concepts(&source(VL_SAE, &adapted)));
    assert!([own.name(), adapted.name()].iter().all(|name| beside.remarks(Signal::Vision)[0].contains(name)));

    assert_refused(SaeSource::new(imported(VL_SAE, &own), &adapted), &[own.name(), adapted.name()]);
    write(2);
    assert_refused(SaeSource::beside(imported(VL_SAE, &own), &adapted), &[own.name(), &own.digest()[..12]]);
}

#[test]
fn the_figures_follow_their_definitions() {
    let clip = tiny_clip();
    let (source, images) = (source("patch-dict.pt", &clip), demo().test);
    let evaluation = source.evaluate(&images, &prompts(), &prompts(), 3).unwrap();
    let x = tokens(&clip).flatten(0, 1);
    let z = source.sae().encode(&x);
    let error = (&source.sae().decode(&z)[0] - &x).square().sum(None);
    let explained = 1.0 - number(error / (&x - x.mean_dim(0, false, None)).square().sum(None));
    approx::assert_relative_eq!(evaluation.vision.explained_variance.unwrap(), explained, max_relative = 1e-4);
    assert_abs_diff_eq!(evaluation.vision.l0, number(z.gt(0.0).sum(None)) / x.size()[0] as f64, epsilon = 0.01);
    assert_eq!(evaluation.vision.dead_share, number(z.amax(0, false).eq(0.0).sum(None)) / 10.0);
    assert!(evaluation.text.is_none() && evaluation.seen_images.is_none());

    // Labelled with CLIP's own answers, the images score 100 until they are reconstructed.
    let classes = unit(&clip.encode_texts(&prompts()).unwrap()).tr();
    let answers = |replace: &dyn Fn(Tensor) -> Tensor| {
        let features =
            clip.per_image(&images, "", |all| all.with_state(3, replace(all.frozen_state(3))).frozen_features());
        features.unwrap().matmul(&classes).argmax(1, false)
    };
    let original = clip.encode_images(&images).unwrap().matmul(&classes).argmax(1, false);
    assert!(answers(&|state| state).equal(&original));
    let rebuilt = answers(&|state| source.sae().decode(&source.sae().encode(&state)).remove(0));
    let mut relabelled = images.clone();
    relabelled.iter_mut().zip(original.iter::<i64>().unwrap()).for_each(|(image, label)| image.label = label as usize);
    let zero_shot = source.evaluate(&relabelled, &prompts(), &[], 3).unwrap().zero_shot.unwrap();
    assert!(zero_shot.original == 100.0 && zero_shot.reconstructed < 100.0, "{zero_shot:?}");
    assert_abs_diff_eq!(zero_shot.kept.unwrap(), number(rebuilt.eq_tensor(&original).sum(None)) / 40.0, epsilon = 1e-9);
}

#[test]
fn a_patch_latent_is_named_after_its_top_images() {
    let clip = tiny_clip();
    let (mut source, images) = (source("patch-dict.pt", &clip), demo().test);
    source.name(&images, Vocabulary::built_in()).unwrap();
    let splice = Splice::new(&clip, Vocabulary::built_in()).unwrap();
    let features = unit(&clip.encode_images(&images).unwrap());
    let centred = &features - features.mean_dim(0, false, None);
    let activations = source.sae().encode(&tokens(&clip)).mean_dim(1, false, None);
    for (label, activations) in source.sae().labels().iter().zip(activations.unbind(1)) {
        let (weights, places) = activations.topk(16, 0, true, true);
        if number(weights.get(0)) == 0.0 {
            assert!(label.words.is_empty() && label.images.is_empty());
            continue;
        }
        assert_eq!(label.images[0], images[places.int64_value(&[0]) as usize].image.name());
        let direction = unit(&weights.matmul(&centred.index_select(0, &places)));
        let (cosine, word) = splice.directions().mv(&direction).max_dim(0, false);
        assert_eq!(label.words[0].0, splice.words()[word.int64_value(&[]) as usize]);
        assert_abs_diff_eq!(f64::from(label.words[0].1), number(cosine), epsilon = 1e-3);
    }
    let top = &source.dictionary(&images, &prompts(), Signal::Vision, 1).unwrap().concepts[0];
    assert!(top.name.contains('/'), "{top:?}");
}

#[test]
fn a_vl_direction_is_named_after_its_nearest_words() {
    let clip = tiny_clip();
    let mut source = source(VL_SAE, &clip);
    source.name(&demo().test, Vocabulary::built_in()).unwrap();
    let splice = Splice::new(&clip, Vocabulary::built_in()).unwrap();
    let dictionary = source.dictionary(&demo().test, &prompts(), Signal::Unified, 20).unwrap();
    for (concept, direction) in dictionary.concepts.iter().zip(dictionary.directions.unbind(0)) {
        let word = &splice.words()[splice.directions().mv(&direction).argmax(0, false).int64_value(&[]) as usize];
        assert!(concept.name.starts_with(&format!("{word}/")), "{concept:?} {word}");
    }
}
