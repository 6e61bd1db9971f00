//! Zero-shot CLIP (Radford et al., ICML 2021): each class is the feature of a sentence with its name.

use clip_core::{Clip, Text, unit};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::{Learner, Method, Result, Scorer, Setup, against_frozen_images};

/// The templates that OpenAI selected for ImageNet.
const ENSEMBLE: [&str; 7] = [
    "itap of a {}.",
    "a bad photo of the {}.",
    "a origami {}.",
    "a photo of the large {}.",
    "a {} in a video game.",
    "art of the {}.",
    "a photo of the small {}.",
];

/// The settings of [`ZeroShot`].
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// Whether to average over OpenAI's seven templates.
    pub ensemble: bool,
    /// Whether the dataset's own template is an eighth in the ensemble.
    pub own_template: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { ensemble: false, own_template: true }
    }
}

/// Frozen CLIP, with nothing to train.
pub struct ZeroShot {
    clip: Clip,
    /// The class texts of each template.
    texts: Vec<Vec<Text>>,
}

impl Method for ZeroShot {
    const NAME: &'static str = "zero-shot";
    const RECIPES: &'static str = include_str!("../../recipes/zero-shot.toml");
    type Settings = Settings;

    fn new(Settings { ensemble, own_template }: Settings, setup: &mut Setup) -> Result<Self> {
        let own = (own_template || !ensemble).then_some(setup.classes.template.as_str());
        let templates = ENSEMBLE.into_iter().filter(|_| ensemble).chain(own);
        Ok(Self {
            clip: setup.clip.clone(),
            texts: templates.map(|template| setup.texts(template)).collect::<Result<_>>()?,
        })
    }
}

impl Learner for ZeroShot {
    fn scorer(&self) -> Scorer<'_> {
        let sum: Tensor = self.texts.iter().map(|texts| unit(&self.clip.frozen_text_features(texts))).sum();
        against_frozen_images(unit(&sum))
    }
}
