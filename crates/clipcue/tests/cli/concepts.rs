use std::fs;
use std::path::Path;

use serde_json::json;

use crate::Sandbox;

const QUICK: &str = "--backbone tiny --expansion 2 --active 8 --steps 20 --batch 16";

#[test]
fn a_source_is_trained_named_measured_and_used() {
    let sandbox = Sandbox::new();
    sandbox.write_photos("corpus", &["coat", "bag", "boot"]);
    fs::write(sandbox.path("texts.txt"), "a red coat\r\n\r\na small bag\na boot\n").unwrap();
    for (kind, texts, latents) in [("vl-sae", " --texts texts.txt", 48), ("patch-sae", "", 96)] {
        let trained = &sandbox.json(&format!("concepts train {kind} corpus{texts} {QUICK} -o source"))[0];
        assert_eq!(
            [&trained["kind"], &trained["latents"], &trained["named"]],
            [&json!(kind), &json!(latents), &json!(0)]
        );
        assert!(sandbox.stdout("concepts eval source --images corpus").contains("  latent "));
        assert!(sandbox.json("concepts name source corpus")[0]["named"].as_u64().unwrap() > 0);

        let folder = &sandbox.json("concepts eval source --images corpus")[0];
        assert_eq!(
            [&folder["images"], &folder["seen_images"], &folder["zero_shot"]],
            [&json!(12), &json!(12), &json!(null)]
        );
        let demo = &sandbox.json("concepts eval source --dataset demo --test-per-class 2 --top 3")[0];
        assert_eq!([&demo["images"], &demo["seen_images"], &demo["partial"]], [&json!(20), &json!(0), &json!(true)]);
        assert_eq!(demo["text"].is_object(), kind == "vl-sae");
        assert!(demo["zero_shot"]["reconstructed"].is_f64() && demo["vision"]["explained_variance"].is_f64());
        assert_eq!(demo["vision"]["concepts"].as_array().unwrap().len(), 3);

        let run = "run few-shot --datasets demo --backbone tiny --shots 1 --test-per-class 1 --set epochs=1";
        let result = &sandbox.json(&format!("{run} --set concepts=source --set k=16"))[0];
        assert!(result["concepts"][0]["name"].as_str().unwrap().contains('/'), "{result}");
    }
}

#[test]
fn a_run_on_test_images_that_the_source_saw_never_begins() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(["forest", "river", "road", "lake"]);
    // The same files under other names.
    sandbox.write_photos("corpus", &["first"]);
    sandbox.stdout(&format!("concepts train patch-sae corpus {QUICK} -o source"));
    let run = "run base-to-novel --datasets eurosat --root data --backbone tiny --set concepts=source --set k=16";
    sandbox.assert_refused(run, &["source: it was trained on 1 of the 2 test images", "A/3.png"]);
}

#[test]
fn novel_class_names_can_be_left_out_of_the_texts() {
    let sandbox = Sandbox::new();
    sandbox.write_benchmark(["forest", "river", "road", "lake"]);
    fs::write(sandbox.path("texts.txt"), "a forest\na river\ntwo roads\na lake\na coat\na bag\n").unwrap();
    fs::write(sandbox.path("names.txt"), "coat\n").unwrap();
    let texts = "--texts texts.txt --leave-out names.txt --leave-out-novel eurosat --root data";
    let output = sandbox.command(&format!("concepts train vl-sae data {texts} {QUICK} -o source")).output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("16 images and 3 texts"));
}

#[test]
fn a_checkpoint_is_imported_and_bad_input_writes_nothing() {
    let sandbox = Sandbox::new();
    let checkpoint = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sae-concepts/tests/fixtures/patch-object.pt");
    let bytes = fs::read(checkpoint).unwrap();
    fs::write(sandbox.path("out.pt"), &bytes).unwrap();
    fs::write(sandbox.path("cut.pt"), &bytes[..3000]).unwrap();
    fs::write(sandbox.path("long.txt"), "word ".repeat(80)).unwrap();
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.write_photos("corpus", &["coat"]);
    for (arguments, message) in [
        ("import cut.pt --backbone tiny -o source", "cut.pt: this is cut off"),
        ("import out.pt -o source", "--backbone"),
        ("train patch-sae empty --backbone tiny -o source", "empty is not a folder with images"),
        ("train patch-sae corpus --words --backbone tiny -o source", "takes no texts"),
        ("train vl-sae corpus --backbone tiny -o source", "--texts or --words"),
        ("train vl-sae corpus --texts long.txt --backbone tiny -o source", "long.txt: line \"word"),
        ("eval out.pt --images corpus", "out.pt"),
        ("name tiny/open_clip_model.safetensors corpus", "not a concept source"),
    ] {
        sandbox.assert_refused(&format!("concepts {arguments}"), &[message]);
        assert!(!sandbox.path("source").exists());
    }
    let imported = &sandbox.json("concepts import out.pt --backbone tiny -o source")[0];
    assert_eq!(imported["hook"], "image tokens after block 7");
    fs::rename(sandbox.path("tiny"), sandbox.path("moved")).unwrap();
    assert!(sandbox.stdout("concepts eval source --images corpus --backbone moved").contains("an unknown number"));
}
