//! CLIPs with random weights, for tests and for timing where no model can be downloaded.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use tch::Tensor;

use crate::config::Config;
use crate::tokenizer::Tokenizer;
use crate::{Clip, Result, Rng, Runtime, Sizes, TensorFile, TowerSizes, backbone, write_atomically};

const CONTEXT_LENGTH: i64 = 77;
const SPECIAL_TOKENS: [&str; 3] = ["<start>", "<end>", "<unknown>"];

/// The plan of a CLIP with random weights, and a tokenizer that gives one token for each word or punctuation mark.
#[derive(Clone, Debug)]
pub struct RandomClip {
    /// Its widths and depths.
    pub sizes: Sizes,
    /// The width of an attention head in both towers.
    pub head_width: i64,
    /// The side of a patch, in pixels.
    pub patch: i64,
    /// The side of the input, in patches.
    pub grid: i64,
    /// QuickGELU, or else GELU.
    pub quick_gelu: bool,
    /// Lower-case words that get a token of their own. All others share one.
    pub words: Vec<String>,
    /// Chooses the weights.
    pub seed: usize,
}

impl RandomClip {
    /// A very small model whose towers differ in width and depth.
    pub fn tiny(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (image, text) = (TowerSizes { width: 48, depth: 8 }, TowerSizes { width: 32, depth: 7 });
        let sizes = Sizes { image, text, joint_width: 24 };
        let words = words.into_iter().map(Into::into).collect();
        Self { sizes, head_width: 16, patch: 8, grid: 4, quick_gelu: true, words, seed: 0 }
    }

    /// A model with the sizes of `vit-b16`, `vit-b32` or `vit-l14`.
    pub fn like(backbone: &str, words: impl IntoIterator<Item = impl Into<String>>) -> Option<Self> {
        let (patch, image_width, image_depth, width) = match backbone::Backbone::named(backbone).ok()?.name().as_str() {
            "vit-b16" => (16, 768, 12, 512),
            "vit-b32" => (32, 768, 12, 512),
            "vit-l14" => (14, 1024, 24, 768),
            _ => return None,
        };
        let (image, text) = (TowerSizes { width: image_width, depth: image_depth }, TowerSizes { width, depth: 12 });
        let sizes = Sizes { image, text, joint_width: width };
        Some(Self { sizes, head_width: 64, patch, grid: 224 / patch, ..Self::tiny(words) })
    }

    /// Builds the model in memory.
    pub fn build(&self, runtime: Runtime) -> Result<Clip> {
        let name = "random weights";
        let config = Config::parse(&self.config().to_string()).expect("the config is well formed");
        let weights = TensorFile::in_memory(name, self.weights(), format!("{self:?}"));
        Clip::assemble(name.into(), &config, Tokenizer::parse(&self.tokenizer().to_string())?, weights, runtime)
    }

    /// Writes the model as a folder for [`Clip::load`].
    pub fn write(&self, folder: &Path) -> Result<()> {
        write_atomically(&folder.join(backbone::CONFIG), self.config().to_string().as_bytes())?;
        write_atomically(&folder.join(backbone::TOKENIZER), self.tokenizer().to_string().as_bytes())?;
        TensorFile::write(&folder.join(backbone::WEIGHTS), &self.weights(), "random weights")
    }

    /// The weights under OpenAI's names.
    pub fn weights(&self) -> BTreeMap<String, Tensor> {
        let Sizes { image, text, joint_width } = self.sizes;
        let mut shapes: Vec<(String, Vec<i64>)> = vec![
            ("token_embedding.weight".into(), vec![self.vocabulary().len() as i64, text.width]),
            ("positional_embedding".into(), vec![CONTEXT_LENGTH, text.width]),
            ("text_projection".into(), vec![text.width, joint_width]),
            ("visual.conv1.weight".into(), vec![image.width, 3, self.patch, self.patch]),
            ("visual.class_embedding".into(), vec![image.width]),
            ("visual.positional_embedding".into(), vec![1 + self.grid * self.grid, image.width]),
            ("visual.proj".into(), vec![image.width, joint_width]),
        ];
        let mut affine = |prefix: String, weight: &[i64]| {
            shapes.extend([(format!("{prefix}weight"), weight.to_vec()), (format!("{prefix}bias"), vec![weight[0]])]);
        };
        affine("ln_final.".into(), &[text.width]);
        affine("visual.ln_pre.".into(), &[image.width]);
        affine("visual.ln_post.".into(), &[image.width]);
        for (tower, TowerSizes { width, depth }) in [("", text), ("visual.", image)] {
            for block in 0..depth {
                let name = |part: &str| format!("{tower}transformer.resblocks.{block}.{part}");
                affine(name("ln_1."), &[width]);
                affine(name("attn.in_proj_"), &[3 * width, width]);
                affine(name("attn.out_proj."), &[width, width]);
                affine(name("ln_2."), &[width]);
                affine(name("mlp.c_fc."), &[4 * width, width]);
                affine(name("mlp.c_proj."), &[width, 4 * width]);
            }
        }
        let draw = |(name, shape): (String, Vec<i64>)| {
            let inputs = if shape.len() == 1 { 400 } else { shape[1..].iter().product() };
            let mut values = Rng::new(&name, &[self.seed]).uniform(&shape, (inputs as f64).powf(-0.5));
            if name.contains("ln_") && name.ends_with("weight") {
                values += 1.0;
            }
            (name, values)
        };
        shapes.into_iter().map(draw).chain([("logit_scale".into(), Tensor::from(100f32.ln()))]).collect()
    }

    fn config(&self) -> Value {
        json!({"model_cfg": {
            "quick_gelu": self.quick_gelu,
            "vision_cfg": {"head_width": self.head_width},
            "text_cfg": {"heads": self.sizes.text.width / self.head_width},
        }})
    }

    fn vocabulary(&self) -> Map<String, Value> {
        let mut ids = Map::new();
        for word in SPECIAL_TOKENS.into_iter().chain(self.words.iter().map(String::as_str)) {
            let next = ids.len();
            ids.entry(word).or_insert(next.into());
        }
        ids
    }

    fn tokenizer(&self) -> Value {
        let [start, end, unknown] = SPECIAL_TOKENS;
        json!({
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "Whitespace"},
            "post_processor": {"type": "BertProcessing", "cls": [start, 0], "sep": [end, 1]},
            "decoder": null,
            "model": {"type": "WordLevel", "vocab": self.vocabulary(), "unk_token": unknown},
        })
    }
}
