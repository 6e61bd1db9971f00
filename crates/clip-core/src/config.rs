//! What the weights cannot say about a model, from its `open_clip_config.json`.

use std::path::Path;

use serde_json::{Map, Value};

use crate::{Error, Result, read_text};

/// Tower options that only repeat the weights' sizes or act in CLIP's own training. Any other changes the arithmetic.
const HARMLESS: [&str; 8] =
    ["layers", "width", "mlp_ratio", "image_size", "patch_size", "patch_dropout", "context_length", "vocab_size"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Config {
    pub quick_gelu: bool,
    pub image_head_width: i64,
    pub text_heads: i64,
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

#[derive(serde::Deserialize)]
struct File {
    model_cfg: Model,
    #[serde(default)]
    preprocess_cfg: Preprocess,
}

#[derive(serde::Deserialize)]
struct Model {
    #[serde(default)]
    quick_gelu: bool,
    vision_cfg: ImageTower,
    text_cfg: TextTower,
}

#[derive(serde::Deserialize)]
struct ImageTower {
    head_width: Option<u16>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(serde::Deserialize)]
struct TextTower {
    heads: Option<u16>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Default, serde::Deserialize)]
struct Preprocess {
    mean: Option<[f32; 3]>,
    std: Option<[f32; 3]>,
    interpolation: Option<String>,
    resize_mode: Option<String>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).map_err(|cause| Error::file(path, cause))
    }

    /// Absent options take OpenCLIP's defaults.
    pub fn parse(json: &str) -> std::result::Result<Self, String> {
        let File { model_cfg: model, preprocess_cfg: preprocess } =
            serde_json::from_str(json).map_err(|cause| format!("this is not an OpenCLIP config: {cause}"))?;
        let mut options = model.vision_cfg.other.keys().chain(model.text_cfg.other.keys());
        if let Some(option) = options.find(|option| !HARMLESS.contains(&option.as_str())) {
            return Err(format!("option {option} is not supported: only OpenAI-style ViT CLIPs are"));
        }
        for (found, supported) in [(preprocess.interpolation, "bicubic"), (preprocess.resize_mode, "shortest")] {
            if let Some(found) = found.filter(|found| found != supported) {
                return Err(format!("resizing by {found:?} is not supported, only by {supported:?}"));
            }
        }
        Ok(Self {
            quick_gelu: model.quick_gelu,
            image_head_width: model.vision_cfg.head_width.unwrap_or(64).into(),
            text_heads: model.text_cfg.heads.unwrap_or(8).into(),
            mean: preprocess.mean.unwrap_or([0.481_454_66, 0.457_827_5, 0.408_210_73]),
            deviation: preprocess.std.unwrap_or([0.268_629_54, 0.261_302_6, 0.275_777_1]),
        })
    }
}
