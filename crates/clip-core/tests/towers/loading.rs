use std::cell::Cell;
use std::fs;
use std::path::Path;

use clip_core::{Cache, Clip, RandomClip, Rng, Runtime, Silent, TensorFile, select_device};
use image::{Rgb, RgbImage};
use tch::Tensor;

const WEIGHTS: &str = "open_clip_model.safetensors";
const CONFIG: &str = "open_clip_config.json";

fn plan() -> RandomClip {
    RandomClip::tiny(["cat"])
}

fn load_after(change: impl FnOnce(&Path)) -> Result<Clip, String> {
    let folder = tempfile::tempdir().unwrap();
    plan().write(folder.path()).unwrap();
    change(folder.path());
    Clip::load(folder.path().to_str().unwrap(), Runtime::default()).map_err(|error| error.to_string())
}

fn edit(path: &Path, change: impl FnOnce(String) -> String) {
    fs::write(path, change(fs::read_to_string(path).unwrap())).unwrap();
}

#[track_caller]
fn assert_refused(change: impl FnOnce(&Path), parts: &[&str]) {
    let message = load_after(change).err().expect("it loaded");
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn sizes_come_from_the_weights_and_the_activation_from_the_config() {
    let quick = load_after(|folder| edit(&folder.join(CONFIG), |json| format!("\u{feff}{json}\r\n"))).unwrap();
    assert_eq!((quick.sizes(), quick.preprocessing().size), (plan().sizes, 32));
    let exact = load_after(|folder| edit(&folder.join(CONFIG), |json| json.replace("true", "false"))).unwrap();
    assert_ne!(quick.digest(), exact.digest());
    let features = |clip: &Clip| clip.encode_texts(&["cat"]).unwrap();
    assert!(
        features(&exact)
            .equal(&features(&RandomClip { quick_gelu: false, ..plan() }.build(Runtime::default()).unwrap()))
    );
    assert!(!features(&exact).equal(&features(&quick)));
}

#[test]
fn weights_cut_off_anywhere_are_refused_by_name() {
    for length in [0, 5, 100, 100_000] {
        let cut = |folder: &Path| fs::File::options().write(true).open(folder.join(WEIGHTS)).unwrap().set_len(length);
        assert_refused(|folder| cut(folder).unwrap(), &[WEIGHTS, "cut off"]);
    }
}

#[test]
fn weights_load_strictly() {
    for (name, replacement, cause) in [
        ("visual.transformer.resblocks.3.ln_2.bias", None, "missing"),
        ("text_projection", Some(Tensor::from_slice(&[0f32; 3])), "has shape [3]"),
        ("visual.transformer.resblocks.0.ls_1.gamma", Some(Tensor::from_slice(&[0f32; 3])), "unexpected"),
    ] {
        let mut weights = plan().weights();
        weights.remove(name);
        weights.extend(replacement.map(|tensor| (name.to_owned(), tensor)));
        assert_refused(|folder| TensorFile::write(&folder.join(WEIGHTS), &weights, "").unwrap(), &[name, cause]);
    }
}

#[test]
fn other_architectures_and_missing_files_are_named() {
    let pooled = |json: String| json.replace("\"heads\"", "\"pool_type\":\"last\",\"heads\"");
    assert_refused(|folder| edit(&folder.join(CONFIG), pooled), &[CONFIG, "pool_type"]);
    assert_refused(|folder| fs::remove_file(folder.join("tokenizer.json")).unwrap(), &["tokenizer.json"]);
    let unknown = Clip::load("vit-b17", Runtime::default()).err().unwrap().to_string();
    assert!(unknown.contains("vit-b17") && unknown.contains("vit-b16"), "{unknown}");
}

#[test]
fn asking_for_a_gpu_that_is_not_there_never_gives_the_cpu() {
    for name in ["cuda:99", "gpu", "cuda:x"] {
        assert!(select_device(name, &Silent).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn pixels_are_normalised_by_clips_constants() {
    let clip = plan().build(Runtime::default()).unwrap();
    let picture = RgbImage::from_fn(32, 32, |x, y| Rgb([8 * x as u8, 8 * y as u8, 255]));
    let ramp = Tensor::arange(32, tch::kind::FLOAT_CPU).expand([32, 32], false) * 8.0 / 255.0;
    let channels = [
        (&ramp - 0.48145466) / 0.26862954,
        (ramp.tr() - 0.4578275) / 0.26130258,
        (ramp.ones_like() - 0.40821073) / 0.27577711,
    ];
    let expected = clip.normalised_images(&Tensor::stack(&channels, 0).unsqueeze(0)).frozen_features();
    assert!(clip.images(&[picture]).frozen_features().allclose(&expected, 1e-4, 1e-5, false));
}

#[test]
fn pictures_of_any_shape_give_a_square_crop() {
    let clip = plan().build(Runtime::default()).unwrap();
    let mut rng = Rng::new("shapes", &[]);
    let random = Vec::from_iter((0..300).map(|_| (1 + rng.below(200) as u32, 1 + rng.below(200) as u32)));
    for (width, height) in random.into_iter().chain([(1, 1), (1, 50_000), (50_000, 1), (32, 32)]) {
        let (picture, expected) =
            [(width, height), (32, 32)].map(|(w, h)| RgbImage::from_pixel(w, h, Rgb([9, 99, 199]))).into();
        assert_eq!(clip.preprocessing().center_crop(&picture), expected, "{width}x{height}");
        assert_eq!(clip.preprocessing().random_crop(&picture, 0.08, &mut rng), expected, "{width}x{height}");
    }
}

#[test]
fn the_cache_computes_once_and_again_after_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (value, computed) = (Tensor::from_slice(&[1f32, 2.0, 3.0]), Cell::new(0));
    let count_after_fetching = |cache: &Cache, key| {
        let compute = || {
            computed.set(computed.get() + 1);
            value.copy()
        };
        assert!(cache.tensor(key, &[3], compute).equal(&value));
        computed.get()
    };
    let cache = Cache::at(folder.path());
    assert_eq!([count_after_fetching(&cache, "a"), count_after_fetching(&cache, "a")], [1, 1]);

    let entry = fs::read_dir(folder.path().join("tensors")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&entry).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&entry, bytes).unwrap();
    assert_eq!(["a", "a", "b"].map(|key| count_after_fetching(&cache, key)), [2, 2, 3]);
    assert_eq!(count_after_fetching(&Cache::at(entry), "a"), 4, "a cache that cannot be written is no error");
}
