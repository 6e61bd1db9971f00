use std::path::Path;

use clip_core::{Clip, RandomClip, Sizes, TowerSizes};
use datasets::Sample;
use prompt_learners::{Model, Registry, Result};
use sae_concepts::{Activation, Architecture, Corpus, Import, Training};

use crate::{assert_refused, demo, logits, runtime, tiny_clip, tiny_plan, trained, untrained};

const VL: Architecture = Architecture::VlSae { active: 8 };
const PATCH: Architecture = Architecture::PatchSae { after_block: 6, activation: Activation::TopK(8) };

/// Trains a source into `folder`, and returns the setting that chooses it.
fn write_source(folder: &Path, clip: &Clip, architecture: Architecture, images: Vec<Sample>) -> String {
    let training = Training {
        architecture,
        expansion: 2,
        crops: 1,
        min_crop_area: 0.5,
        tokens_per_crop: None,
        steps: 3,
        batch: 8,
        learning_rate: 0.001,
        noise: 0.0,
        seed: 1,
    };
    let texts = if architecture == VL { demo().0.classes } else { Vec::new() };
    let path = folder.join("Source.safetensors");
    training.run(clip, &Corpus { images, texts }, &path).unwrap().save(&path).unwrap();
    format!("concepts={}", path.display())
}

fn check(clip: &Clip, settings: &[&str]) -> Result<()> {
    let model = untrained(clip, "ipl", settings)?;
    model.learner(model.classes())?.check_unseen(&demo().0.test)
}

fn remarks_on(model: &Model, topic: &str) -> bool {
    model.notes().remarks.iter().any(|remark| remark.contains(topic))
}

#[test]
fn ipl_trains_with_each_source_and_signal_and_then_needs_no_source() {
    let (clip, saved) = (tiny_clip(), tempfile::NamedTempFile::new().unwrap());
    for (architecture, signal) in [(VL, "vision"), (VL, "text"), (VL, "unified"), (PATCH, "vision"), (PATCH, "unified")]
    {
        let folder = tempfile::tempdir().unwrap();
        let source = write_source(folder.path(), &clip, architecture, demo().0.train);
        let model = trained(&clip, "ipl", &[&source, "k=20", &format!("signal={signal}")]);
        let concepts = &model.notes().concepts;
        assert!(concepts.len() == 20 && concepts[0].name.starts_with("latent ") && concepts[0].activation > 0.0);
        let squares = model.tensors()["concepts"].square().sum(None).double_value(&[]);
        approx::assert_abs_diff_eq!(squares, 20.0, epsilon = 1e-4);
        assert_eq!(remarks_on(&model, "vision signal"), (architecture, signal) == (PATCH, "unified"));
        assert!(!remarks_on(&model, "backbone") && !remarks_on(&model, "imported"));

        model.save(saved.path()).unwrap();
        folder.close().unwrap();
        let loaded = Model::load_onto(saved.path(), &Registry::default(), &clip).unwrap();
        assert!(logits(&loaded, loaded.classes()).equal(&logits(&model, model.classes())));
        assert_eq!(loaded.notes(), model.notes());
    }
}

#[test]
fn a_source_that_saw_a_test_image_is_refused() {
    let (clip, folder, (base, _)) = (tiny_clip(), tempfile::tempdir().unwrap(), demo());
    check(&clip, &[&write_source(folder.path(), &clip, PATCH, base.train.clone()), "k=20"]).unwrap();
    let source = write_source(folder.path(), &clip, PATCH, [&base.train[..], &base.test[7..8]].concat());
    assert_refused(
        check(&clip, &[&source, "k=20"]),
        &["Source.safetensors", "1 of the 100", base.test[7].image.name()],
    );
}

#[test]
fn a_source_that_does_not_fit_is_refused_before_training() {
    let (clip, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    let source = write_source(folder.path(), &clip, PATCH, demo().0.train);
    assert_refused(check(&clip, &[&source, "k=97"]), &["setting k", "only 96"]);
    assert_refused(check(&clip, &[&source, "k=20", "signal=text"]), &["no text signal"]);
    assert_refused(check(&clip, &["concepts=splcie"]), &["splice, random or a file", "splcie"]);
    let sizes = Sizes { image: TowerSizes { width: 64, depth: 8 }, ..clip.sizes() };
    let wide = RandomClip { sizes, ..tiny_plan() }.build(runtime()).unwrap();
    let source = write_source(folder.path(), &wide, PATCH, demo().0.train);
    assert_refused(check(&clip, &[&source, "k=20"]), &["64 wide", "only 48"]);
}

#[test]
fn the_result_says_when_a_source_is_imported_or_has_another_backbone() {
    let (clip, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    RandomClip { seed: 1, ..tiny_plan() }.write(folder.path()).unwrap();
    let own = Clip::load(folder.path().to_str().unwrap(), runtime()).unwrap();
    let checkpoint = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sae-concepts/tests/fixtures/patch-object.pt");
    let path = folder.path().join("source.safetensors");
    Import::default().read(&checkpoint, &own).unwrap().save(&path).unwrap();
    let settings = [&format!("concepts={}", path.display()), "k=10"];
    check(&clip, &settings).unwrap();
    let model = trained(&clip, "ipl", &settings);
    assert!(remarks_on(&model, own.name()) && remarks_on(&model, "imported"), "{:?}", model.notes());
}
