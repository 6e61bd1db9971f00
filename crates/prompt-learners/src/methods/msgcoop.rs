//! MSGCoOp ("Multiple Semantic-Guided Context Optimization for Few-Shot Learning"): several of CoOp's contexts, whose
//! logits are averaged, guided towards descriptions of the classes and pushed away from each other.
//!
//! Loss: CE + 8·(1 − mean cosine between the contexts' mean feature and the descriptions') + mean squared cosine
//! between different contexts' features.

use std::path::PathBuf;

use clip_core::{Clip, Prompts, Rng, Texts, unit};
use datasets::Dataset;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::selection::pairwise_cosines;
use crate::{
    Batch, Classes, Context, ContextSettings, Descriptions, Init, Learner, Loss, Method, Notes, Override, Released,
    Result, Shapes,
};
use crate::{Scorer, Setup, against_frozen_images, cosine_distance, weight, within};

/// The settings of [`MsgCoOp`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// Each context's length and first values.
    #[serde(flatten)]
    pub context: ContextSettings,
    /// N: the number of contexts.
    pub contexts: i64,
    /// The deviation of the noise that parts contexts which start from one phrase. The released code has none.
    pub init_noise: f64,
    /// A file of descriptions, or a folder with one for each dataset. Unset, the template is the target.
    pub descriptions: Option<PathBuf>,
    /// The weight of the pull towards the descriptions.
    pub guidance_weight: f64,
    /// The weight of the push between the contexts.
    pub diversity_weight: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            context: ContextSettings::default(),
            contexts: 4,
            init_noise: 0.002,
            descriptions: None,
            guidance_weight: 8.0,
            diversity_weight: 1.0,
        }
    }
}

/// Multiple semantic-guided context optimisation.
pub struct MsgCoOp {
    clip: Clip,
    classes: Classes,
    settings: Settings,
    texts: Texts,
    /// `[contexts, tokens, width]`
    contexts: Tensor,
    targets: Option<Tensor>,
}

impl Method for MsgCoOp {
    const NAME: &'static str = "msgcoop";
    const RECIPES: &'static str = include_str!("../../recipes/msgcoop.toml");
    const FILES: &[&str] = &["descriptions"];
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        weight("guidance_weight", settings.guidance_weight)?;
        weight("diversity_weight", settings.diversity_weight)?;
        let noise = within("init_noise", settings.init_noise, 0.0..=1.0)?;
        let context = Context::new(&settings.context, setup)?;
        let [tokens, width] = context.shape();
        let shape = [within("contexts", settings.contexts, 1..=256)?, tokens, width];
        // Equal contexts get equal gradients, and the diversity term has none there: only rounding could part them.
        let init = match context.init() {
            Init::Values(phrase) => {
                Init::Values(setup.rng("contexts").normal(&shape, noise).to_device(phrase.device()) + phrase)
            }
            random => random,
        };
        Ok(Self {
            clip: setup.clip.clone(),
            classes: setup.classes.clone(),
            texts: context.shared_texts(setup),
            contexts: setup.learned("prompt_learner.ctx", &shape, init)?,
            targets: None,
            settings,
        })
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        let mut settings = checkpoint.context_settings(false);
        settings.push(Override::new("contexts", checkpoint.axis("prompt_learner.ctx", -3).unwrap_or(1)));
        Some(Released { settings, unused: super::kgcoop::UNUSED })
    }
}

impl MsgCoOp {
    /// `[contexts, classes, joint width]`, not normalised.
    fn features(&self) -> Tensor {
        self.texts.encode(&Prompts::at_input(self.contexts.shallow_clone()))
    }
}

/// Averaging the logits is scoring against the mean of the unit features, which is not normalised again.
fn averaged(features: &Tensor) -> Scorer<'static> {
    against_frozen_images(unit(features).mean_dim(0, false, None))
}

impl Learner for MsgCoOp {
    fn prepare(&mut self, data: &Dataset, _: &mut Rng) -> Result<Notes> {
        let Settings { ref descriptions, ref context, contexts, init_noise, .. } = self.settings;
        let mut remarks = Vec::new();
        self.targets = Some(match descriptions {
            Some(path) => Descriptions::read(path, data)?.features(&self.clip, &self.classes)?,
            None => {
                remarks.push(
                    "This is MSGCoOp's template variant: no descriptions were given (--set descriptions=FILE).".into(),
                );
                self.clip.frozen_text_features(&self.classes.texts(&self.clip, &self.classes.template)?)
            }
        });
        if contexts > 1 && init_noise > 0.0 && !context.context_init.is_empty() {
            remarks.push(format!(
                "The contexts start apart (init_noise={init_noise}); the released code starts them equal."
            ));
        }
        Ok(Notes { remarks, ..Notes::default() })
    }

    fn check_files(&self, data: &Dataset) -> Result<()> {
        self.settings.descriptions.iter().try_for_each(|path| Descriptions::read(path, data).map(drop))
    }

    fn scorer(&self) -> Scorer<'_> {
        averaged(&self.features())
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        let (features, targets) = (self.features(), self.targets.as_ref().expect("prepare comes before loss"));
        let guidance = cosine_distance(&features.mean_dim(0, false, None), targets);
        let loss = batch.classification_loss(&averaged(&features)(&batch.images));
        let loss = loss.plus("guidance_loss", self.settings.guidance_weight, guidance);
        if self.settings.contexts == 1 {
            return loss;
        }
        let cosines = pairwise_cosines(&features);
        loss.plus("diversity_loss", self.settings.diversity_weight, cosines.square().mean(None))
            .logging("feature_cosine", cosines.mean(None))
            .logging("context_cosine", pairwise_cosines(&self.contexts.flatten(1, 2)).mean(None))
    }
}
