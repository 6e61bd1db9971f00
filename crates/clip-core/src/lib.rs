//! A frozen CLIP whose towers take prompts as data.
//!
//! A caller says which tokens go where ([`Text`], [`Prompts`]) and reads the outputs. It never runs a transformer
//! block, so this crate is free to pick the cheapest exact way to compute them.
//!
//! ```no_run
//! use clip_core::{Clip, Runtime, unit};
//!
//! let clip = Clip::load("vit-b32", Runtime::default())?;
//! let photo = clip.preprocessing().center_crop(&image::open("cat.jpg")?.into_rgb8());
//! let classes = unit(&clip.encode_texts(&["a photo of a cat.", "a photo of a dog."])?);
//! let logits = unit(&clip.images(&[photo]).frozen_features()).matmul(&classes.tr()) * clip.logit_scale();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backbone;
mod block;
mod cache;
mod clip;
mod config;
mod error;
mod feature_cache;
mod feed;
mod image_tower;
mod layers;
mod optimizer;
mod packing;
mod progress;
mod prompts;
mod random_clip;
mod rng;
mod runtime;
mod shrunk;
mod storage;
mod tape;
mod text_tower;
mod tokenizer;
mod torch_file;
mod transform;
mod watch;

pub use cache::Cache;
pub use clip::{Clip, Sizes, TowerSizes, unit};
pub use error::{Error, Result};
pub use feature_cache::fingerprints;
pub use feed::Crop;
pub use image_tower::{ImageOutput, Images};
pub use layers::Kernel;
pub use optimizer::{Algorithm, Optimizer};
pub use progress::{Progress, Silent, Task};
pub use prompts::{Prompts, Text, Token};
pub use random_clip::RandomClip;
pub use rng::Rng;
pub use runtime::{Precision, Runtime, retain_freed_memory, select_device, upload};
pub use storage::{TensorFile, read_text, write_atomically};
pub use tape::Tape;
pub use tch;
pub use text_tower::Texts;
pub use torch_file::{TorchFile, TorchValue};
pub use transform::Preprocessing;
