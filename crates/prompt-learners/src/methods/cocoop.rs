//! CoCoOp (Zhou et al., CVPR 2022): CoOp's context, shifted for each image by a small network. Loss: cross-entropy.

use clip_core::{Prompts, Texts, unit};
use tch::Tensor;

use crate::{Affine, Context, ContextSettings, Learner, Method, Released, Result, Scorer, Scores, Setup, Shapes};

/// Conditional context optimisation. Its settings are [`ContextSettings`].
pub struct CoCoOp {
    texts: Texts,
    context: Tensor,
    narrow: Affine,
    widen: Affine,
}

impl Method for CoCoOp {
    const NAME: &'static str = "cocoop";
    const RECIPES: &'static str = include_str!("../../recipes/cocoop.toml");
    type Settings = ContextSettings;

    fn new(settings: ContextSettings, setup: &mut Setup) -> Result<Self> {
        let (context, sizes) = (Context::new(&settings, setup)?, setup.clip.sizes());
        let hidden = (sizes.joint_width / 16).max(1);
        Ok(Self {
            texts: context.shared_texts(setup),
            context: setup.learned("prompt_learner.ctx", &context.shape(), context.init())?,
            narrow: setup.affine("prompt_learner.meta_net.linear1", sizes.joint_width, hidden)?,
            widen: setup.affine("prompt_learner.meta_net.linear2", hidden, sizes.text.width)?,
        })
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        Some(Released { settings: checkpoint.context_settings(false), unused: &[] })
    }
}

impl Learner for CoCoOp {
    fn scorer(&self) -> Scorer<'_> {
        Box::new(|images| {
            let features = unit(&images.frozen_features());
            let shift = self.widen.apply(&self.narrow.apply(&features).relu()).unsqueeze(1);
            Scores::new(&features, &unit(&self.texts.encode(&Prompts::at_input(&self.context + shift))))
        })
    }
}
