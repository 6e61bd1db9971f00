//! KgCoOp (Yao et al., CVPR 2023): CoOp, held close to the hand-written template.
//!
//! Loss: CE + λ·(1 − mean cosine between the class features and frozen CLIP's).

use std::cell::OnceCell;

use clip_core::{Clip, Prompts, Text, Texts, unit};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::{Batch, Context, ContextSettings, Learner, Loss, Method, Released, Result, Scorer, Setup, Shapes};
use crate::{against_frozen_images, cosine_distance, weight};

/// Left over in the released model, and in MSGCoOp's, which was forked from it.
pub(super) const UNUSED: &[&str] = &["bias_vectors", "meta_net.linear1.weight", "meta_net.linear1.bias"];

/// The settings of [`KgCoOp`].
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The context's length and first values.
    #[serde(flatten)]
    pub context: ContextSettings,
    /// λ: the weight of the pull towards the template's features.
    pub anchor_weight: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { context: ContextSettings::default(), anchor_weight: 8.0 }
    }
}

/// Knowledge-guided context optimisation.
pub struct KgCoOp {
    clip: Clip,
    texts: Texts,
    context: Tensor,
    anchor_weight: f64,
    anchor_texts: Vec<Text>,
    anchors: OnceCell<Tensor>,
}

impl Method for KgCoOp {
    const NAME: &'static str = "kgcoop";
    const RECIPES: &'static str = include_str!("../../recipes/kgcoop.toml");
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let context = Context::new(&settings.context, setup)?;
        Ok(Self {
            clip: setup.clip.clone(),
            texts: context.shared_texts(setup),
            context: setup.learned("prompt_learner.ctx", &context.shape(), context.init())?,
            anchor_weight: weight("anchor_weight", settings.anchor_weight)?,
            anchor_texts: setup.templated_texts()?,
            anchors: OnceCell::new(),
        })
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        Some(Released { settings: checkpoint.context_settings(false), unused: UNUSED })
    }
}

impl Learner for KgCoOp {
    fn scorer(&self) -> Scorer<'_> {
        against_frozen_images(unit(&self.texts.encode(&Prompts::at_input(self.context.shallow_clone()))))
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        let scores = self.scorer()(&batch.images);
        let anchors = self.anchors.get_or_init(|| self.clip.frozen_text_features(&self.anchor_texts));
        batch.classification_loss(&scores).plus(
            "anchor_loss",
            self.anchor_weight,
            cosine_distance(&scores.classes, anchors),
        )
    }
}
