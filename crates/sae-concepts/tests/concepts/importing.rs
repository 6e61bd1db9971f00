use std::fs;

use clip_core::{RandomClip, Sizes, TensorFile};
use sae_concepts::{Activation, Architecture, Import, Sae};
use serde_json::{Value, json};
use tch::Tensor;

use crate::{VL_SAE, assert_refused, fixture, imported, runtime, tiny_clip, tiny_plan};

#[test]
fn every_layout_computes_what_pytorch_does_after_saving_and_reading() {
    let (clip, file) = (tiny_clip(), tempfile::NamedTempFile::new().unwrap());
    let mut expected = TensorFile::read(&fixture("expected.safetensors")).unwrap();
    let patch = |after_block, activation| Architecture::PatchSae { after_block, activation };
    for (name, architecture, width, decoders) in [
        (VL_SAE, Architecture::VlSae { active: 3 }, 24, 2),
        ("patch-object.pt", patch(7, Activation::Relu), 48, 1),
        ("patch-dict.pt", patch(3, Activation::Relu), 48, 1),
        ("standard", patch(5, Activation::Relu), 48, 1),
        ("topk", patch(5, Activation::TopK(3)), 48, 1),
        ("jumprelu", patch(5, Activation::JumpRelu), 48, 1),
    ] {
        imported(name, &clip).save(file.path()).unwrap();
        let sae = Sae::read(file.path()).unwrap();
        assert_eq!(sae.architecture(), architecture);
        let mut take = |part, shape: &[i64]| expected.take(&format!("{name}/{part}"), shape).unwrap();
        let activations = sae.encode(&take("inputs", &[4, width]));
        assert!(activations.allclose(&take("activations", &[4, 10]), 1e-4, 1e-4, false), "{name}");
        let outputs = Tensor::stack(&sae.decode(&activations), 0);
        assert!(outputs.allclose(&take("outputs", &[decoders, 4, width]), 1e-4, 1e-4, false), "{name}");
    }
    expected.finish().unwrap();
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let (clip, folder) = (tiny_clip(), tempfile::tempdir().unwrap());
    fs::copy(fixture("jumprelu/sae_weights.safetensors"), folder.path().join("sae_weights.safetensors")).unwrap();
    for (key, value, message) in [
        ("architecture", json!("gated"), "architecture gated"),
        ("architecture", json!("standard"), "unexpected tensors, such as threshold"),
        ("architecture", json!("topk"), "needs a k"),
        ("activation_fn_str", json!("tanh-relu"), "activation tanh-relu"),
        ("normalize_activations", json!("layer_norm"), "layer_norm"),
        ("metadata", json!({"hook_name": "blocks.4.hook_mlp_out"}), "hook_mlp_out"),
        ("metadata", json!({"hook_name": "blocks.7.hook_resid_post"}), "after block 7 at the latest"),
        ("metadata", json!({}), "--after-block"),
    ] {
        let mut config: Value = serde_json::from_slice(&fs::read(fixture("jumprelu/cfg.json")).unwrap()).unwrap();
        config[key] = value;
        fs::write(folder.path().join("cfg.json"), config.to_string()).unwrap();
        assert_refused(Import::default().read(folder.path(), &clip), &[folder.path().to_str().unwrap(), message]);
    }
}

#[test]
fn a_vl_sae_needs_its_sparsity_and_a_backbone_of_its_width() {
    let (clip, file) = (tiny_clip(), tempfile::NamedTempFile::new().unwrap());
    fs::copy(fixture(VL_SAE), &file).unwrap();
    let with_active = |active| Import { active, after_block: None }.read(file.path(), &clip);
    assert_refused(with_active(None), &["--active"]);
    assert_refused(with_active(Some(10)), &["1 to 9 can be active"]);
    assert_eq!(with_active(Some(2)).unwrap().architecture(), Architecture::VlSae { active: 2 });
    let narrow = RandomClip { sizes: Sizes { joint_width: 16, ..clip.sizes() }, ..tiny_plan() };
    let narrow = narrow.build(runtime()).unwrap();
    assert_refused(Import::default().read(&fixture(VL_SAE), &narrow), &[VL_SAE, "24 wide", "are 16"]);
}

#[test]
fn a_source_file_is_read_strictly() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let clip = tiny_clip();
    for (key, value, message) in [
        ("format_version", json!(2), "format version is 2"),
        ("kind", json!(null), "not a concept source"),
        ("kind", json!("gated-sae"), "gated-sae"),
        ("latents", json!(11), "expected [11, 48]"),
        ("activation", json!("jumprelu"), "encoder.threshold is missing"),
        ("activation", json!({"topk": 0}), "not 0"),
        ("labels", json!([{"words": [], "text_words": [], "images": []}]), "1 names for 10 latents"),
    ] {
        imported("standard", &clip).save(file.path()).unwrap();
        let mut saved = TensorFile::read(file.path()).unwrap();
        let mut header: Value = serde_json::from_str(saved.metadata().unwrap()).unwrap();
        header[key] = value;
        let shapes: [(_, &[i64]); 4] = [
            ("encoder.weight", &[10, 48]),
            ("encoder.bias", &[10]),
            ("vision_decoder.directions", &[10, 48]),
            ("vision_decoder.bias", &[48]),
        ];
        let tensors = shapes.map(|(name, shape)| (name.to_owned(), saved.take(name, shape).unwrap()));
        TensorFile::write(file.path(), &tensors.into(), &header.to_string()).unwrap();
        assert_refused(Sae::read(file.path()), &[file.path().to_str().unwrap(), message]);
    }
}
