//! PromptSRC (Khattak et al., ICCV 2023): independent deep prompts in both towers, held close to frozen CLIP and
//! averaged over the epochs.
//!
//! Loss: CE + 25·mean|text − teacher's| + 10·mean|image − teacher's| + KL(teacher ‖ student) / classes.

use clip_core::{Clip, Rng, Texts, unit};
use datasets::Dataset;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::context::{deep_prompts, prompted_depth};
use crate::{
    Batch, Classes, Context, ContextSettings, Init, Learner, Loss, Method, Notes, Override, Released, Result, Scorer,
    Scores, Shapes,
};
use crate::{Setup, divergence, weight, within};

const TEMPLATES: &str = include_str!("../../recipes/promptsrc-templates.txt");

/// The settings of [`PromptSrc`].
#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// The first block's text tokens. Every prompted block of both towers has as many.
    #[serde(flatten)]
    pub context: ContextSettings,
    /// The number of prompted blocks, or all that both towers have if that is fewer.
    pub depth: usize,
    /// The weight of the class features' L1 distance from the teacher's.
    pub text_weight: f64,
    /// The weight of the image features' L1 distance from the teacher's.
    pub image_weight: f64,
    /// The weight of the predictions' divergence from the teacher's.
    pub logit_weight: f64,
    /// The epoch that counts most in the final average of the prompts.
    pub average_center: f64,
    /// The standard deviation, in epochs, of that average's Gaussian weights.
    pub average_spread: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            context: ContextSettings::default(),
            depth: 9,
            text_weight: 25.0,
            image_weight: 10.0,
            logit_weight: 1.0,
            average_center: 15.0,
            average_spread: 1.0,
        }
    }
}

/// Prompting with self-regulating constraints.
pub struct PromptSrc {
    clip: Clip,
    classes: Classes,
    settings: Settings,
    texts: Texts,
    text_tokens: Vec<Tensor>,
    image_tokens: Vec<Tensor>,
    /// Each prompt tensor and its running average.
    averages: Vec<(Tensor, Tensor)>,
    teacher_classes: Option<Tensor>,
}

impl Method for PromptSrc {
    const NAME: &'static str = "promptsrc";
    const RECIPES: &'static str = include_str!("../../recipes/promptsrc.toml");
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        weight("text_weight", settings.text_weight)?;
        weight("image_weight", settings.image_weight)?;
        weight("logit_weight", settings.logit_weight)?;
        weight("average_center", settings.average_center)?;
        within("average_spread", settings.average_spread, 0.01..=1e6)?;
        let (context, sizes) = (Context::new(&settings.context, setup)?, setup.clip.sizes());
        let deeper = 1..prompted_depth(settings.depth, sizes)?;
        let mut averages = Vec::new();
        let mut tower = |first: &str, init: Init, tower: &str, width: i64| -> Result<Vec<Tensor>> {
            let name = |block| format!("{tower}.transformer.resblocks.{block}.VPT_shallow");
            let blocks = deeper.clone().map(|block| (name(block), Init::Normal(0.02)));
            let shape = [context.tokens as i64, width];
            let declare = |(name, init): (String, Init)| {
                let tokens = setup.learned(&name, &shape, init)?;
                averages.push((tokens.shallow_clone(), setup.state(&format!("average.{name}"), &shape)?));
                Ok(tokens)
            };
            [(first.to_owned(), init)].into_iter().chain(blocks).map(declare).collect()
        };
        Ok(Self {
            text_tokens: tower("prompt_learner.ctx", context.init(), "text_encoder", sizes.text.width)?,
            image_tokens: tower("image_encoder.VPT", Init::Normal(0.02), "image_encoder", sizes.image.width)?,
            clip: setup.clip.clone(),
            classes: setup.classes.clone(),
            texts: context.shared_texts(setup),
            averages,
            teacher_classes: None,
            settings,
        })
    }

    fn released(checkpoint: &Shapes) -> Option<Released> {
        let mut settings = checkpoint.context_settings(true);
        settings.push(Override::new("depth", 1 + checkpoint.count("text_encoder")));
        Some(Released { settings, unused: &[] })
    }
}

impl Learner for PromptSrc {
    fn prepare(&mut self, _: &Dataset, _: &mut Rng) -> Result<Notes> {
        let templates = Vec::from_iter(TEMPLATES.lines().filter(|line| !line.starts_with('#')));
        let mut task = self.clip.runtime().task("Encoding the teacher's templates", templates.len());
        let features = templates.iter().map(|template| {
            task.advance(1, "");
            Ok(self.clip.frozen_text_features(&self.classes.texts(&self.clip, template)?))
        });
        self.teacher_classes = Some(unit(&features.sum::<Result<Tensor>>()?));
        Ok(Notes::default())
    }

    fn scorer(&self) -> Scorer<'_> {
        let prompts = |tokens: &[Tensor]| deep_prompts(tokens.iter().map(Tensor::shallow_clone));
        let classes = unit(&self.texts.encode(&prompts(&self.text_tokens)));
        Box::new(move |images| Scores::new(&unit(&images.encode(&prompts(&self.image_tokens)).features), &classes))
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        let Settings { text_weight, image_weight, logit_weight, .. } = self.settings;
        let student = self.scorer()(&batch.images);
        let teacher_classes = self.teacher_classes.as_ref().expect("prepare comes before loss");
        let teacher = Scores::new(&unit(&batch.images.frozen_features()), teacher_classes);
        let divergence = divergence(&teacher.logits(batch.logit_scale), &student.logits(batch.logit_scale));
        batch
            .classification_loss(&student)
            .plus("text_loss", text_weight, (&student.classes - &teacher.classes).abs().mean(None))
            .plus("image_loss", image_weight, (&student.images - &teacher.images).abs().mean(None))
            .plus("logit_loss", logit_weight, divergence / self.classes.names.len() as f64)
    }

    fn end_epoch(&mut self, epoch: usize) {
        let log_weight =
            |epoch| -((epoch as f64 - self.settings.average_center) / self.settings.average_spread).powi(2) / 2.0;
        // This epoch's share of the weight so far. Ratios, since far from the centre the weights themselves vanish.
        let share = 1.0 / (1..=epoch).map(|other| (log_weight(other) - log_weight(epoch)).exp()).sum::<f64>();
        for (tokens, average) in &mut self.averages {
            let _ = average.lerp_(tokens, share);
        }
    }

    fn end_training(&mut self) {
        self.averages.iter_mut().for_each(|(tokens, average)| tokens.copy_(average));
    }
}
