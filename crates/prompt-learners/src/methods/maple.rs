//! MaPLe (Khattak et al., CVPR 2023): learned text tokens in the first blocks, and image tokens that are linear maps
//! of them. Loss: cross-entropy.

use clip_core::{Images, Texts, unit};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::host::{self, Host};
use crate::context::{deep_prompts, prompted_depth};
use crate::{
    Affine, Batch, Context, ContextSettings, Init, Learner, Loss, Method, Override, Released, Result, Scorer, Scores,
    Setup, Shapes,
};

/// The settings of [`Maple`].
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The first block's text tokens. Every prompted block has as many.
    #[serde(flatten)]
    pub context: ContextSettings,
    /// The number of prompted blocks, or all that both towers have if that is fewer.
    pub depth: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { context: ContextSettings { context_tokens: Some(2), ..ContextSettings::default() }, depth: 9 }
    }
}

/// Multi-modal prompt learning.
pub struct Maple {
    texts: Texts,
    /// Each prompted block's text tokens, and their map to its image tokens.
    tokens: Vec<Tensor>,
    to_image: Vec<Affine>,
}

impl Method for Maple {
    const NAME: &'static str = "maple";
    const RECIPES: &'static str = include_str!("../../recipes/maple.toml");
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let (context, sizes) = (Context::new(&settings.context, setup)?, setup.clip.sizes());
        let deeper = 0..prompted_depth(settings.depth, sizes)? - 1;
        let mut tokens = vec![setup.learned("prompt_learner.ctx", &context.shape(), context.init())?];
        for block in deeper.clone() {
            let name = format!("prompt_learner.compound_prompts_text.{block}");
            tokens.push(setup.learned(&name, &context.shape(), Init::Normal(0.02))?);
        }
        let mut to_image = vec![setup.affine("prompt_learner.proj", sizes.text.width, sizes.image.width)?];
        let names = deeper.map(|block| format!("prompt_learner.compound_prompt_projections.{block}"));
        to_image.extend(setup.equal_affines(names, sizes.text.width, sizes.image.width)?);
        Ok(Self { texts: context.shared_texts(setup), tokens, to_image })
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        let mut settings = checkpoint.context_settings(true);
        settings.push(Override::new("depth", 1 + checkpoint.count("compound_prompts_text")));
        Some(Released { settings, unused: &[] })
    }
}

impl Host for Maple {
    type Features = Tensor;

    const WRAPPED: (&'static str, &'static str) = (
        "doprompt-maple",
        concat!(include_str!("../../recipes/maple.toml"), include_str!("../../recipes/doprompt.toml")),
    );

    fn sources(&self) -> Tensor {
        Tensor::stack(&self.tokens, 0)
    }

    fn classes(&self, sources: &Tensor) -> Tensor {
        unit(&self.texts.encode(&deep_prompts(sources.unbind(0))))
    }

    fn features(&self, sources: &Tensor, images: &Images) -> Tensor {
        unit(&images.encode(&deep_prompts(Affine::apply_each(&self.to_image, sources).unbind(0))).features)
    }

    fn heads<'a>(&self, features: &'a Tensor) -> Vec<(f64, &'a Tensor)> {
        vec![(1.0, features)]
    }

    fn fuse(&self, features: &Tensor) -> Tensor {
        features.shallow_clone()
    }

    fn loss_of(&self, features: &Tensor, classes: &Tensor, batch: &Batch) -> Loss {
        batch.classification_loss(&Scores::new(features, classes))
    }

    /// The mean patch: before the first block the class token is the same for every image.
    fn summary(&self, images: &Images) -> Tensor {
        images.frozen_state(0).slice(1, 1, None, 1).mean_dim(1, false, None)
    }
}

impl Learner for Maple {
    fn scorer(&self) -> Scorer<'_> {
        host::scorer(self)
    }
}
