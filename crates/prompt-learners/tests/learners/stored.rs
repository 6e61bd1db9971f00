//! Files that users have stored: our own format, and the released trainers' checkpoints.

use std::path::{Path, PathBuf};

use clip_core::{Clip, Rng};
use prompt_learners::{Classes, Model, Registry, Result};
use serde_json::Value;
use tch::Tensor;

use crate::{assert_refused, demo, runtime};

const RELEASED: [&str; 7] = ["coop", "cocoop", "kgcoop", "msgcoop", "maple", "promptsrc", "mmrl"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn backbone() -> Clip {
    Clip::load(fixture("backbone").to_str().unwrap(), runtime()).unwrap()
}

fn first_logits(model: &Model) -> Tensor {
    let (clip, _frozen) = (model.clip(), tch::no_grad_guard());
    let images = clip.images(&[clip.preprocessing().center_crop(&demo().0.test[0].image.decode().unwrap())]);
    model.learner(model.classes()).unwrap().scorer()(&images).logits(clip.logit_scale()).get(0)
}

fn import(path: &Path, method: &str, clip: &Clip) -> Result<Model> {
    let two_layers = Vec::from_iter((method == "mmrl").then(|| "first_layer=2".parse().unwrap()));
    Model::import(path, &Registry::default(), method, &two_layers, clip, Classes::of(&demo().0, true))
}

/// These files are never rewritten: every later release must open them, and give these logits.
#[test]
fn models_of_format_1_open_whole() {
    let clip = backbone();
    let expected: Value = serde_json::from_slice(&std::fs::read(fixture("format-1/logits.json")).unwrap()).unwrap();
    assert_eq!(expected.as_object().unwrap().len(), 12);
    for (method, logits) in expected.as_object().unwrap() {
        let path = fixture(&format!("format-1/{method}.safetensors"));
        let model = Model::load_onto(&path, &Registry::default(), &clip).unwrap();
        let logits = Tensor::from_slice(&serde_json::from_value::<Vec<f32>>(logits.clone()).unwrap());
        assert!(first_logits(&model).allclose(&logits, 0.0, 2e-3, false), "{method}");
        assert_eq!((&model.classes().names, model.mean_feature().is_empty()), (&demo().0.classes, false));
    }
}

/// Each replica holds the learned tensors of our model of that method, laid out as its released trainer saves them.
#[test]
fn released_checkpoints_give_the_logits_of_their_tensors() {
    let clip = backbone();
    for method in RELEASED {
        let ours = Model::load_onto(&fixture(&format!("format-1/{method}.safetensors")), &Registry::default(), &clip);
        let imported = import(&fixture(&format!("released/{method}.pth.tar")), method, &clip).unwrap();
        assert!(first_logits(&imported).allclose(&first_logits(&ours.unwrap()), 0.0, 1e-4, false), "{method}");
    }
    for (file, method, cause) in
        [("cocoop", "coop", "unexpected"), ("kgcoop", "maple", "missing"), ("coop", "ipl", "no released")]
    {
        assert_refused(import(&fixture(&format!("released/{file}.pth.tar")), method, &clip), &[method, cause]);
    }
}

#[test]
fn cut_off_and_mutated_files_never_panic() {
    let (clip, file) = (backbone(), tempfile::NamedTempFile::new().unwrap());
    let models = Registry::default().names().into_iter().map(|method| (format!("format-1/{method}.safetensors"), None));
    for (name, method) in models.chain(RELEASED.map(|method| (format!("released/{method}.pth.tar"), Some(method)))) {
        let (whole, mut rng) = (std::fs::read(fixture(&name)).unwrap(), Rng::new(&name, &[]));
        let open = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            match method {
                Some(method) => import(file.path(), method, &clip),
                None => Model::load_onto(file.path(), &Registry::default(), &clip),
            }
        };
        for _ in 0..10 {
            assert_refused(open(&whole[..rng.below(whole.len())]), &[file.path().to_str().unwrap()]);
        }
        let refused = (0..150).filter(|_| {
            // The structure comes first in both formats, and digits keep it well formed most often.
            let (mut bytes, place) = (whole.clone(), rng.below(whole.len().min(2500)));
            bytes[place] = if rng.below(2) == 0 { b'0' + rng.below(10) as u8 } else { rng.below(256) as u8 };
            open(&bytes).map(|model| first_logits(&model)).is_err()
        });
        assert!(refused.count() > 30, "{name}");
    }
}
