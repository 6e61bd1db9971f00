//! Holds clipcue to values recorded from other implementations, on OpenAI's ViT-B/16.

mod inputs;
mod steps;

use clip_core::{Clip, Runtime};
use serde::de::DeserializeOwned;
use tch::Tensor;

fn vit_b16() -> Clip {
    // One download, however many tests start together.
    static LOADING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _one_at_a_time = LOADING.lock();
    Clip::load("vit-b16", Runtime::default()).unwrap_or_else(|error| panic!("{error}"))
}

fn reference<T: DeserializeOwned>(name: &str) -> T {
    let path = format!("{}/tests/parity/reference/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// Pseudo-random values that any language can reproduce: SplitMix64 of the stream and the element's index.
fn noise(stream: u64, shape: &[i64], amplitude: f64) -> Tensor {
    let element = |index: i64| {
        let mut z = (stream << 32).wrapping_add(index as u64).wrapping_add(0x9E37_79B9_7F4A_7C15);
        z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^= z >> 31;
        (((z >> 40) as f64 / f64::from(1 << 23) - 1.0) * amplitude) as f32
    };
    Tensor::from_slice(&Vec::from_iter((0..shape.iter().product()).map(element))).view(shape)
}
