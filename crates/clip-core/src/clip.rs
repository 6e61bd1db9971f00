use std::cell::RefCell;
use std::rc::Rc;

use image::RgbImage;
use tch::{Device, Kind, Tensor};

use crate::backbone::{self, Backbone};
use crate::config::Config;
use crate::image_tower::ImageTower;
use crate::layers::Loader;
use crate::packing::indices;
use crate::tape::Ledger;
use crate::text_tower::TextTower;
use crate::tokenizer::Tokenizer;
use crate::{Error, Images, Preprocessing, Result, Runtime, TensorFile, Text, Texts, Token, upload};

/// `x` scaled to unit length along its last axis. A zero vector stays zero.
pub fn unit(x: &Tensor) -> Tensor {
    x / x.linalg_norm(2.0, [-1].as_slice(), true, None).clamp_min(1e-12)
}

/// The sizes of one tower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TowerSizes {
    /// The width of its tokens.
    pub width: i64,
    /// Its number of blocks.
    pub depth: usize,
}

/// The sizes of a CLIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// The image tower.
    pub image: TowerSizes,
    /// The text tower.
    pub text: TowerSizes,
    /// The width of the features that the towers share.
    pub joint_width: i64,
}

/// A frozen CLIP with its tokenizer and preprocessing. Clones share the weights.
#[derive(Clone)]
pub struct Clip(Rc<Parts>);

struct Parts {
    name: String,
    digest: String,
    runtime: Runtime,
    tokenizer: Tokenizer,
    preprocessing: Preprocessing,
    image: ImageTower,
    text: TextTower,
    joint_width: i64,
    logit_scale: f64,
    /// Of the step that is being taped, if one is.
    ledger: RefCell<Option<Ledger>>,
}

impl Clip {
    /// Loads `vit-b16`, `vit-b32` or `vit-l14` (OpenAI's), a hub id, or a folder in OpenCLIP's layout.
    pub fn load(backbone: &str, runtime: Runtime) -> Result<Self> {
        let backbone = Backbone::named(backbone)?;
        let config = backbone.read(backbone::CONFIG, &runtime.progress, Config::read)?;
        let tokenizer = backbone.read(backbone::TOKENIZER, &runtime.progress, Tokenizer::read)?;
        let weights = backbone.read(backbone::WEIGHTS, &runtime.progress, TensorFile::read)?;
        Self::assemble(backbone.name(), &config, tokenizer, weights, runtime)
    }

    pub(crate) fn assemble(
        name: String,
        config: &Config,
        tokenizer: Tokenizer,
        mut weights: TensorFile,
        runtime: Runtime,
    ) -> Result<Self> {
        let runtime = Runtime { precision: runtime.precision.on(runtime.device), ..runtime };
        // The same weights under another activation or normalisation are another model.
        let Config { quick_gelu, image_head_width, text_heads, mean, deviation } = *config;
        let identity = serde_json::json!([weights.digest(), quick_gelu, image_head_width, text_heads, mean, deviation]);
        let digest = blake3::hash(identity.to_string().as_bytes()).to_string();

        let [_, joint_width] = weights.shape("visual.proj")?;
        let logit_scale = weights.take("logit_scale", &[])?.exp().double_value(&[]);
        let mut loader = Loader { file: &mut weights, runtime: &runtime };
        let image = ImageTower::load(&mut loader, config, joint_width)?;
        let text = TextTower::load(&mut loader, config, joint_width)?;
        weights.finish()?;
        let preprocessing = Preprocessing { size: image.size as u32, mean, deviation };
        Ok(Self(Rc::new(Parts {
            name,
            digest,
            runtime,
            tokenizer,
            preprocessing,
            image,
            text,
            joint_width,
            logit_scale,
            ledger: RefCell::default(),
        })))
    }

    /// A name by which [`Clip::load`] finds this model again.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Identifies the weights and the config, wherever they are stored.
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    /// All that decides the last bit of a frozen feature, for the keys of what is kept between runs.
    pub fn arithmetic(&self) -> String {
        let (runtime, version) = (self.runtime(), env!("CARGO_PKG_VERSION"));
        // Not which GPU, so that a run may go on with another.
        let device = if runtime.device.is_cuda() { "cuda" } else { "cpu" };
        format!("{} {} {device} {:?} {version}", self.digest(), runtime.precision, runtime.kernel)
    }

    /// Where and how it runs.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Where its tensors live.
    pub fn device(&self) -> Device {
        self.0.runtime.device
    }

    /// Its widths and depths.
    pub fn sizes(&self) -> Sizes {
        Sizes { image: self.0.image.sizes(), text: self.0.text.sizes(), joint_width: self.0.joint_width }
    }

    /// The factor from cosines to logits: 100 for OpenAI's models.
    pub fn logit_scale(&self) -> f64 {
        self.0.logit_scale
    }

    /// How pictures become its input.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.0.preprocessing
    }

    /// Tokenises `text` as OpenAI's tokenizer does. A text too long for the tower is an error.
    pub fn tokenize(&self, text: &str) -> Result<Text> {
        let ids = self.0.tokenizer.encode(text)?;
        let (vocabulary, limit) = (self.0.text.words.size()[0], self.0.text.positions.size()[0] as usize);
        if ids.len() > limit {
            return Err(Error::TextTooLong { tokens: ids.len(), limit });
        }
        if ids.len() < 2 || ids.iter().any(|&id| i64::from(id) >= vocabulary) {
            return Err(Error::Tokenizer(format!("it does not belong to the weights of {}", self.name())));
        }
        Ok(Text { tokens: ids.into_iter().map(Token::Word).collect() })
    }

    /// The input embeddings `[words, text width]` of the words between a text's start and end tokens.
    pub fn word_embeddings(&self, text: &Text) -> Tensor {
        let words = text.tokens[1..=text.word_count()].iter().filter_map(|token| token.word());
        self.0.text.words.index_select(0, &indices(words.map(|word| word as usize), self.device()))
    }

    /// Prepares at least one text for passes with prompts.
    pub fn texts(&self, texts: &[Text]) -> Texts {
        Texts::new(self, texts)
    }

    /// Frozen features `[texts, joint width]` of any positive number of texts, not normalised.
    pub fn frozen_text_features(&self, texts: &[Text]) -> Tensor {
        self.texts(texts).frozen_features()
    }

    /// Tokenises `texts` and gives their [`Clip::frozen_text_features`].
    pub fn encode_texts(&self, texts: &[impl AsRef<str>]) -> Result<Tensor> {
        let texts: Result<Vec<Text>> = texts.iter().map(|text| self.tokenize(text.as_ref())).collect();
        Ok(self.frozen_text_features(&texts?))
    }

    /// A batch of at least one crop from [`Clip::preprocessing`].
    pub fn images(&self, crops: &[RgbImage]) -> Images {
        let Preprocessing { size, mean, deviation } = *self.preprocessing();
        assert!(crops.iter().all(|crop| crop.dimensions() == (size, size)), "crops must be {size} pixels square");
        let bytes = Vec::from_iter(crops.iter().map(|crop| crop.as_raw().as_slice())).concat();
        let bytes = upload(&Tensor::from_slice(&bytes).view([-1, size.into(), size.into(), 3]), self.device());
        let [mean, deviation] = [mean, deviation]
            .map(|channels| upload(&(Tensor::from_slice(&channels) * 255.0), self.device()).view([3, 1, 1]));
        let mut pixels = bytes.permute([0, 3, 1, 2]).contiguous().to_kind(Kind::Float);
        pixels -= mean;
        pixels /= deviation;
        Images::new(self, pixels)
    }

    /// A batch of pixels `[images, 3, size, size]` that are already normalised.
    pub fn normalised_images(&self, pixels: &Tensor) -> Images {
        Images::new(self, pixels.to_device(self.device()))
    }

    /// A batch of which only the frozen features `[images, joint width]` are known. Asking it for more panics.
    pub fn encoded_images(&self, features: &Tensor) -> Images {
        Images::of_features(self, features.to_device(self.device()))
    }

    /// Whether `compute` asks images for nothing but their frozen features, found by giving it a blank one.
    pub fn needs_only_features(&self, compute: impl FnOnce(&Images)) -> bool {
        let size = self.preprocessing().size;
        let (images, _frozen) = (self.images(&[RgbImage::new(size, size)]), tch::no_grad_guard());
        compute(&images);
        !images.has_states()
    }

    /// The image tower's final layer norm and projection, for tokens `[..., image width]` from any depth.
    pub fn image_head(&self, tokens: &Tensor) -> Tensor {
        self.0.image.head(tokens)
    }

    pub(crate) fn ledger(&self) -> &RefCell<Option<Ledger>> {
        &self.0.ledger
    }

    pub(crate) fn image_tower(&self) -> &ImageTower {
        &self.0.image
    }

    pub(crate) fn text_tower(&self) -> &TextTower {
        &self.0.text
    }
}
