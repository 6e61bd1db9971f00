//! What MMRL and IPL share: tokens inserted into the upper blocks of both towers, and a second image feature read
//! from them. The two methods differ only in where the tokens come from, and in a penalty.

use std::cell::OnceCell;

use clip_core::{Images, Prompts, Texts, unit};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::{Batch, Init, Loss, Result, Scores, Setup, cosine_distance, weight, within};

/// The settings that MMRL and IPL share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// Tokens in each prompted layer.
    pub tokens: usize,
    /// The first prompted layer, counting from 1.
    pub first_layer: usize,
    /// The last prompted layer. Unset, it is the last one that both towers have.
    pub last_layer: Option<usize>,
    /// α: the class token's share of the loss, and of the logits for seen classes.
    pub alpha: f64,
    /// Whether the class token's cross-entropy is part of the loss.
    pub class_loss: bool,
    /// Whether the representation tokens' cross-entropy is. Without it their untrained head is never used.
    pub rep_loss: bool,
    /// The weight of the pull towards frozen CLIP's image and class features.
    pub anchor_weight: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tokens: 5,
            first_layer: 6,
            last_layer: None,
            alpha: 0.7,
            class_loss: true,
            rep_loss: true,
            anchor_weight: 0.0,
        }
    }
}

/// The two unit features of a batch of images, each `[images, joint width]`.
pub struct Features {
    pub(crate) class: Tensor,
    pub(crate) rep: Tensor,
}

pub(crate) struct Representation {
    pub settings: Settings,
    /// The number of prompted layers.
    pub layers: usize,
    texts: Texts,
    /// Maps the mean of the tokens to the joint space: `[image width, joint width]`.
    head: Tensor,
    seen: bool,
    anchors: OnceCell<Tensor>,
}

impl Representation {
    pub fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let sizes = setup.clip.sizes();
        let depth = sizes.image.depth.min(sizes.text.depth);
        let last = within("last_layer", settings.last_layer.unwrap_or(depth), 1..=depth)?;
        let first = within("first_layer", settings.first_layer, 1..=last)?;
        let tokens = within("tokens", settings.tokens, 1..=256)?;
        within("alpha", settings.alpha, 0.0..=1.0)?;
        weight("anchor_weight", settings.anchor_weight)?;
        let texts = Vec::from_iter(setup.templated_texts()?.into_iter().map(|text| text.inserting(0..tokens)));
        let init = Init::Normal((sizes.image.width as f64).powf(-0.5));
        Ok(Self {
            settings,
            layers: last - first + 1,
            texts: setup.clip.texts(&texts),
            head: setup.learned("image_encoder.proj_rep", &[sizes.image.width, sizes.joint_width], init)?,
            seen: setup.classes.seen,
            anchors: OnceCell::new(),
        })
    }

    /// The first prompted block, counting from 0.
    pub fn first_block(&self) -> usize {
        self.settings.first_layer - 1
    }

    /// Unit class features, from each prompted layer's text tokens.
    pub fn classes(&self, tokens: impl IntoIterator<Item = Tensor>) -> Tensor {
        unit(&self.texts.encode(&Prompts::from_block(self.first_block(), tokens)))
    }

    /// The image features, from each prompted layer's image tokens.
    pub fn features(&self, tokens: impl IntoIterator<Item = Tensor>, images: &Images) -> Features {
        let output = images.encode(&Prompts::from_block(self.first_block(), tokens));
        Features { class: unit(&output.features), rep: unit(&output.slots.mean_dim(1, false, None).matmul(&self.head)) }
    }

    /// The feature that scores: the head has learned the training task alone, so other tasks go without it.
    pub fn fuse(&self, features: &Features) -> Tensor {
        let alpha = if self.seen && self.settings.rep_loss { self.settings.alpha } else { 1.0 };
        &features.class * alpha + &features.rep * (1.0 - alpha)
    }

    /// Frozen CLIP's features of the class texts, not normalised.
    pub fn anchors(&self) -> &Tensor {
        self.anchors.get_or_init(|| self.texts.frozen_features())
    }

    /// The weights of the two cross-entropies.
    pub fn shares(&self) -> [f64; 2] {
        let Settings { alpha, class_loss, rep_loss, .. } = self.settings;
        [if class_loss { alpha } else { 0.0 }, if rep_loss { 1.0 - alpha } else { 0.0 }]
    }

    pub fn loss(&self, features: &Features, classes: &Tensor, batch: &Batch) -> Loss {
        let ([class_share, rep_share], anchor_weight) = (self.shares(), self.settings.anchor_weight);
        let fit = |feature: &Tensor| batch.cross_entropy(&Scores::new(feature, classes));
        let loss = Loss::default().plus("class_loss", class_share, fit(&features.class)).plus(
            "rep_loss",
            rep_share,
            fit(&features.rep),
        );
        if anchor_weight == 0.0 {
            return loss;
        }
        let drift = cosine_distance(&features.class, &batch.images.frozen_features());
        loss.plus("anchor_loss", anchor_weight, drift + cosine_distance(classes, self.anchors()))
    }
}
