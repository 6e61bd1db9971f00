//! Sparse autoencoders on a tiny CLIP. The fixtures are PyTorch's own output, from scripts/make_checkpoints.py.

mod importing;
mod sources;
mod training;

use std::path::{Path, PathBuf};

use clip_core::{Cache, Clip, RandomClip, Result, Runtime};
use datasets::{Dataset, Role};
use sae_concepts::{Import, Sae, Vocabulary};

const VL_SAE: &str = "tiny_VL_SAE_3_8_best.pth";

fn tiny_plan() -> RandomClip {
    RandomClip::tiny(Vocabulary::built_in().entries().iter().map(String::as_str).chain(["a", "of", "."]))
}

fn runtime() -> Runtime {
    Runtime { cache: Cache::at(env!("CARGO_TARGET_TMPDIR")), ..Runtime::default() }
}

fn tiny_clip() -> Clip {
    tiny_plan().build(runtime()).unwrap()
}

fn demo() -> Dataset {
    Dataset::open("demo", None, Role::TrainAndTest).unwrap().with_test_per_class(4)
}

fn prompts() -> Vec<String> {
    demo().classes.iter().map(|name| format!("a photo of a {name}.")).collect()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn imported(name: &str, clip: &Clip) -> Sae {
    Import::default().read(&fixture(name), clip).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
