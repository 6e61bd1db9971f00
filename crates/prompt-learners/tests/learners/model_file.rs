use clip_core::{RandomClip, TensorFile};
use prompt_learners::{Classes, Model, Registry};

use crate::{assert_refused, demo, logits, runtime, tiny_clip, tiny_plan, trained};

#[test]
fn every_method_reloads_to_the_same_logits() {
    let (folder, registry) = (tempfile::tempdir().unwrap(), Registry::default());
    tiny_plan().write(folder.path()).unwrap();
    let clip = clip_core::Clip::load(folder.path().to_str().unwrap(), runtime()).unwrap();
    let path = folder.path().join("model.safetensors");
    for method in registry.names() {
        let model = trained(&clip, method, &[]);
        model.save(&path).unwrap();
        let loaded = Model::load(&path, &registry, runtime()).unwrap();
        let novel = model.recipe().check_scores_unseen_classes().map(|()| Classes::of(&demo().1, false));
        for classes in novel.iter().chain([model.classes()]) {
            assert!(logits(&loaded, classes).equal(&logits(&model, classes)), "{method}");
        }
        assert_eq!((loaded.classes(), loaded.notes()), (model.classes(), model.notes()));
        assert_eq!(loaded.recipe().values(), model.recipe().values());
        assert!(loaded.mean_feature() == model.mean_feature() && model.mean_feature().len() >= 24, "{method}");
    }
}

#[test]
fn a_file_that_does_not_fit_is_refused_by_name() {
    let (folder, registry, clip) = (tempfile::tempdir().unwrap(), Registry::default(), tiny_clip());
    let path = folder.path().join("model.safetensors");
    let model = trained(&clip, "mmrl", &[]);
    model.save(&path).unwrap();
    let other = RandomClip { seed: 1, ..tiny_plan() }.build(runtime()).unwrap();
    let digests = [&clip.digest()[..12], &other.digest()[..12]];
    assert_refused(Model::load_onto(&path, &registry, &other), &["model.safetensors", digests[0], digests[1]]);

    let header = TensorFile::read(&path).unwrap().metadata().unwrap().to_owned();
    for (from, to, cause) in [
        ("\"format_version\":1", "\"format_version\":2", "format version is 2"),
        ("\"format_version\"", "\"other\"", "not a clipcue model"),
        ("\"mmrl\"", "\"mine\"", "unknown method \"mine\""),
        ("\"alpha\"", "\"beta\"", "no setting \"beta\""),
        ("\"tokens\":5", "\"tokens\":4", "expected [4, 512]"),
        ("\"first_layer\":6", "\"first_layer\":7", "unexpected tensors"),
        ("\"first_layer\":6", "\"first_layer\":5", "is missing"),
    ] {
        TensorFile::write(&path, &model.tensors(), &header.replace(from, to)).unwrap();
        assert_refused(Model::load_onto(&path, &registry, &clip), &["model.safetensors", cause]);
    }
}
