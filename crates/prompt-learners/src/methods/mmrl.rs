//! MMRL (Guo and Gu, CVPR 2025): one set of learned tokens, mapped into the upper layers of both towers.
//!
//! Loss: α·CE(class token) + (1 − α)·CE(representation tokens) + λ·(distance from frozen CLIP's features).

use clip_core::Images;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::host::{self, Host};
use super::representation::{self, Features, Representation};
use crate::{Affine, Batch, Init, Learner, Loss, Method, Override, Released, Result, Scorer, Setup, Shapes, within};

const TOKENS: &str = "representation_learner.compound_rep_tokens";

/// The settings of [`Mmrl`].
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// Those shared with IPL. `anchor_weight` is the paper's λ.
    #[serde(flatten)]
    pub shared: representation::Settings,
    /// The width of the learned tokens, before they are mapped.
    pub token_width: i64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { shared: representation::Settings::default(), token_width: 512 }
    }
}

/// Multi-modal representation learning.
pub struct Mmrl {
    representation: Representation,
    tokens: Tensor,
    to_image: Vec<Affine>,
    to_text: Vec<Affine>,
}

impl Method for Mmrl {
    const NAME: &'static str = "mmrl";
    const RECIPES: &'static str = include_str!("../../recipes/mmrl.toml");
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let (sizes, width) = (setup.clip.sizes(), within("token_width", settings.token_width, 1..=16_384)?);
        let representation = Representation::new(settings.shared, setup)?;
        let names = |map: &'static str| (0..representation.layers).map(move |layer| format!("{TOKENS}_{map}.{layer}"));
        Ok(Self {
            tokens: setup.learned(TOKENS, &[representation.settings.tokens as i64, width], Init::Normal(0.02))?,
            to_image: setup.equal_affines(names("r2vproj"), width, sizes.image.width)?,
            to_text: setup.equal_affines(names("r2tproj"), width, sizes.text.width)?,
            representation,
        })
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        let size = |key, axis| Some(Override::new(key, checkpoint.axis(TOKENS, axis)?));
        Some(Released { settings: size("tokens", 0).into_iter().chain(size("token_width", 1)).collect(), unused: &[] })
    }
}

impl Host for Mmrl {
    type Features = Features;

    const WRAPPED: (&'static str, &'static str) = (
        "doprompt-mmrl",
        concat!(
            include_str!("../../recipes/mmrl.toml"),
            include_str!("../../recipes/doprompt.toml"),
            include_str!("../../recipes/doprompt-mmrl.toml")
        ),
    );

    fn sources(&self) -> Tensor {
        self.tokens.expand([self.representation.layers as i64, -1, -1], false)
    }

    fn classes(&self, sources: &Tensor) -> Tensor {
        self.representation.classes(Affine::apply_each(&self.to_text, sources).unbind(0))
    }

    fn features(&self, sources: &Tensor, images: &Images) -> Features {
        self.representation.features(Affine::apply_each(&self.to_image, sources).unbind(0), images)
    }

    fn heads<'a>(&self, features: &'a Features) -> Vec<(f64, &'a Tensor)> {
        self.representation.shares().into_iter().zip([&features.class, &features.rep]).collect()
    }

    fn fuse(&self, features: &Features) -> Tensor {
        self.representation.fuse(features)
    }

    fn loss_of(&self, features: &Features, classes: &Tensor, batch: &Batch) -> Loss {
        self.representation.loss(features, classes, batch)
    }

    fn summary(&self, images: &Images) -> Tensor {
        images.frozen_state(self.representation.first_block()).select(1, 0)
    }
}

impl Learner for Mmrl {
    fn scorer(&self) -> Scorer<'_> {
        host::scorer(self)
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        host::loss(self, batch)
    }
}
