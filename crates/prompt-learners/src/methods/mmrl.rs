//! MMRL (Guo and Gu, CVPR 2025): one set of learned tokens, mapped into the upper layers of both towers.
//!
//! Loss: α·CE(class token) + (1 − α)·CE(representation tokens) + λ·(distance from frozen CLIP's features).

use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::representation::{self, Representation};
use crate::{Affine, Batch, Init, Learner, Loss, Method, Result, Scorer, Scores, Setup, within};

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
        const NAME: &str = "representation_learner.compound_rep_tokens";
        let (sizes, width) = (setup.clip.sizes(), within("token_width", settings.token_width, 1..=16_384)?);
        let representation = Representation::new(settings.shared, setup)?;
        let names = |map: &'static str| (0..representation.layers).map(move |layer| format!("{NAME}_{map}.{layer}"));
        Ok(Self {
            tokens: setup.learned(NAME, &[representation.settings.tokens as i64, width], Init::Normal(0.02))?,
            to_image: setup.equal_affines(names("r2vproj"), width, sizes.image.width)?,
            to_text: setup.equal_affines(names("r2tproj"), width, sizes.text.width)?,
            representation,
        })
    }
}

impl Mmrl {
    fn mapped(&self, maps: &[Affine]) -> Vec<Tensor> {
        maps.iter().map(|map| map.apply(&self.tokens)).collect()
    }
}

impl Learner for Mmrl {
    fn scorer(&self) -> Scorer<'_> {
        let classes = self.representation.classes(self.mapped(&self.to_text));
        Box::new(move |images| {
            let features = self.representation.features(self.mapped(&self.to_image), images);
            Scores::new(&self.representation.fuse(&features), &classes)
        })
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        let classes = self.representation.classes(self.mapped(&self.to_text));
        self.representation.loss(
            &self.representation.features(self.mapped(&self.to_image), &batch.images),
            &classes,
            batch,
        )
    }
}
