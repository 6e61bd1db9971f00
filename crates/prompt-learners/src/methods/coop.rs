//! CoOp (Zhou et al., IJCV 2022): the words around the class name are learned vectors. Loss: cross-entropy.

use clip_core::{Prompts, Texts, unit};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::{
    Context, ContextSettings, Learner, Method, Override, Released, Result, Scorer, Setup, Shapes, against_frozen_images,
};

/// Where the class name stands in the context.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    /// After it.
    #[default]
    End,
    /// After its first half.
    Middle,
    /// Before it.
    Front,
}

/// The settings of [`CoOp`].
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    /// The context's length and first values.
    #[serde(flatten)]
    pub context: ContextSettings,
    /// Where the class name stands.
    pub position: Position,
    /// Whether each class has a context of its own. Unseen classes then have none.
    pub class_specific: bool,
}

/// Context optimisation.
pub struct CoOp {
    texts: Texts,
    /// `[tokens, width]`, or `[classes, tokens, width]`.
    context: Tensor,
}

impl Method for CoOp {
    const NAME: &'static str = "coop";
    const RECIPES: &'static str = include_str!("../../recipes/coop.toml");
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let context = Context::new(&settings.context, setup)?;
        let before_name = match settings.position {
            Position::End => context.phrase_tokens,
            Position::Middle => context.tokens / 2,
            Position::Front => 0,
        };
        let mut texts = Vec::new();
        for (class, (text, name)) in context.texts.iter().zip(setup.texts("{}")?).enumerate() {
            let first_slot = if settings.class_specific { class * context.tokens } else { 0 };
            let mut text = text.clone().overwriting(first_slot..first_slot + context.tokens);
            let name_end = (context.phrase_tokens + name.word_count()).min(text.word_count());
            text.tokens[1..][before_name..name_end].rotate_left(context.phrase_tokens - before_name);
            texts.push(text);
        }
        let shape =
            Vec::from_iter(settings.class_specific.then_some(texts.len() as i64).into_iter().chain(context.shape()));
        Ok(Self {
            texts: setup.clip.texts(&texts),
            context: setup.learned("prompt_learner.ctx", &shape, context.init())?,
        })
    }

    fn scores_unseen_classes(settings: &Settings) -> bool {
        !settings.class_specific
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        let mut settings = checkpoint.context_settings(false);
        settings.push(Override::new("class_specific", checkpoint.axis("prompt_learner.ctx", -3).is_some()));
        Some(Released { settings, unused: &[] })
    }
}

impl Learner for CoOp {
    fn scorer(&self) -> Scorer<'_> {
        against_frozen_images(unit(&self.texts.encode(&Prompts::at_input(self.context.flatten(0, -2)))))
    }
}
