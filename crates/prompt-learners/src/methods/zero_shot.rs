//! Zero-shot CLIP (Radford et al., ICML 2021): each class is the feature of a sentence with its name.

use clip_core::{Clip, Text, unit};
use serde::{Deserialize, Serialize};

use crate::{Learner, Method, Result, Scorer, Scores, Setup};

/// The settings of [`ZeroShot`].
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {}

/// Frozen CLIP, with nothing to train.
pub struct ZeroShot {
    clip: Clip,
    texts: Vec<Text>,
}

impl Method for ZeroShot {
    const NAME: &'static str = "zero-shot";
    type Settings = Settings;

    fn new(_: Settings, setup: &mut Setup) -> Result<Self> {
        Ok(Self { clip: setup.clip.clone(), texts: setup.templated_texts()? })
    }
}

impl Learner for ZeroShot {
    fn scorer(&self) -> Scorer<'_> {
        let classes = unit(&self.clip.frozen_text_features(&self.texts));
        Box::new(move |images| Scores::new(&unit(&images.frozen_features()), &classes))
    }
}
