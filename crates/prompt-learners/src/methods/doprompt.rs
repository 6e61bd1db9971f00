//! Do-Prompt (Chen et al., ICML 2026), as we interpret its poster: each image adds a Gaussian latent to a host
//! method's source tokens, and the prediction is trained to ignore the latent's environment half.
//!
//! Loss: the host's + 0.001·KL(posterior ‖ prior) + KL(prediction ‖ prediction after an intervention).

use clip_core::{Clip, Images, Rng};
use datasets::Dataset;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::host::Host;
use super::latent::{Intervention, Posterior, last_image_and_text};
use crate::{Batch, Learner, Loss, Method, Notes, Result, Scorer, Scores, Setup, divergence, weight, within};

/// The settings of [`DoPrompt`].
#[derive(Default, Serialize, Deserialize)]
pub struct Settings<S> {
    /// The host's.
    #[serde(flatten)]
    pub host: S,
    /// The wrapper's.
    #[serde(flatten)]
    pub own: LatentSettings,
}

/// What Do-Prompt adds to its host's settings.
#[derive(Serialize, Deserialize)]
pub struct LatentSettings {
    /// Whether the latent is sampled and pulled towards its prior. Without it, the latent is its mean.
    pub bottleneck: bool,
    /// Whether half the channels are a core that interventions spare.
    pub split: bool,
    /// Whether an intervention may zero the environment.
    pub mask: bool,
    /// Whether it may take another image's.
    pub swap: bool,
    /// Whether it may draw one from the prior.
    pub resample: bool,
    /// Whether there are interventions, and a consistency loss, at all.
    pub consistency: bool,
    /// The weight of the pull towards the prior.
    pub kl_weight: f64,
    /// The weight of the consistency loss.
    pub consistency_weight: f64,
    /// Multiplies the latent before it is added to the host's tokens.
    pub latent_scale: f64,
    /// The hidden width of each layer's posterior network.
    pub posterior_width: i64,
}

impl Default for LatentSettings {
    fn default() -> Self {
        Self {
            bottleneck: true,
            split: true,
            mask: true,
            swap: true,
            resample: true,
            consistency: true,
            kl_weight: 0.001,
            consistency_weight: 1.0,
            latent_scale: 0.02,
            posterior_width: 176,
        }
    }
}

/// Do-Prompt over MaPLe or MMRL.
pub struct DoPrompt<H> {
    host: H,
    clip: Clip,
    settings: LatentSettings,
    posterior: Posterior,
    /// The text tower's latent at test time: the training images' mean, so class features are computed once.
    text_latent: Tensor,
    /// What the last step left for a swap.
    previous_latents: Tensor,
    training_summaries: Option<Tensor>,
}

impl<H: Host> Method for DoPrompt<H> {
    const NAME: &'static str = H::WRAPPED.0;
    const RECIPES: &'static str = H::WRAPPED.1;
    const FILES: &[&str] = H::FILES;
    type Settings = Settings<H::Settings>;

    fn new(Settings { host, own: settings }: Self::Settings, setup: &mut Setup) -> Result<Self> {
        weight("kl_weight", settings.kl_weight)?;
        weight("consistency_weight", settings.consistency_weight)?;
        weight("latent_scale", settings.latent_scale)?;
        let host = H::new(host, setup)?;
        let shape: [i64; 3] = host.sources().size3().expect("sources have three axes").into();
        Ok(Self {
            posterior: Posterior::new(setup, shape, within("posterior_width", settings.posterior_width, 1..=4096)?)?,
            text_latent: setup.state("text_latent", &shape)?,
            clip: setup.clip.clone(),
            previous_latents: setup.state("previous_latents", &[shape[0], 2, shape[1], shape[2]])?,
            training_summaries: None,
            host,
            settings,
        })
    }
}

impl<H: Host> DoPrompt<H> {
    /// The posterior's input, `[images, joint width]`.
    fn summaries(&self, images: &Images) -> Tensor {
        let features = self.clip.image_head(&self.host.summary(images));
        features.layer_norm([self.clip.sizes().joint_width], None::<Tensor>, None, 1e-5, false)
    }

    /// The host's image features with `latents` `[layers, images, tokens, width]`.
    fn features(&self, latents: &Tensor, images: &Images) -> H::Features {
        self.host.features(&(self.host.sources().unsqueeze(1) + latents * self.settings.latent_scale), images)
    }

    /// The host's class features with `latent` `[layers, tokens, width]`.
    fn classes(&self, latent: &Tensor) -> Tensor {
        self.host.classes(&(self.host.sources() + latent * self.settings.latent_scale))
    }

    /// Both towers, with one latent for each image and then the text's.
    fn pass(&self, latents: &Tensor, images: &Images) -> (H::Features, Tensor) {
        (self.features(&latents.narrow(1, 0, images.count()), images), self.classes(&latents.select(1, -1)))
    }

    /// One of the interventions that are switched on, all equally likely.
    fn choose_intervention(&self, rng: &mut Rng) -> Option<Intervention> {
        let LatentSettings { consistency, mask, swap, resample, .. } = self.settings;
        let all = [(mask, Intervention::Mask), (swap, Intervention::Swap), (resample, Intervention::Resample)];
        let chosen = Vec::from_iter(all.into_iter().filter(|&(on, _)| on && consistency));
        (!chosen.is_empty()).then(|| chosen[rng.below(chosen.len())].1)
    }
}

impl<H: Host> Learner for DoPrompt<H> {
    fn prepare(&mut self, data: &Dataset, rng: &mut Rng) -> Result<Notes> {
        let summaries = self.clip.per_image(&data.train, "Summing up the images", |images| self.summaries(images))?;
        self.training_summaries = Some(summaries);
        self.host.prepare(data, rng)
    }

    fn scorer(&self) -> Scorer<'_> {
        let classes = self.classes(&self.text_latent);
        Box::new(move |images| {
            let latents = self.posterior.given(&self.summaries(images)).mean;
            Scores::new(&self.host.fuse(&self.features(&latents, images)), &classes)
        })
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        let LatentSettings { bottleneck, split, kl_weight, consistency_weight, .. } = self.settings;
        let posterior = self.posterior.given(&self.summaries(&batch.images));
        let with_text = posterior.with_pooled();
        let latents = if bottleneck { with_text.sample(&mut batch.rng) } else { with_text.mean };
        let previous = (batch.step > 1).then(|| self.previous_latents.copy());
        self.previous_latents.copy_(&last_image_and_text(&latents));
        let (features, classes) = self.pass(&latents, &batch.images);
        let loss = self.host.loss_of(&features, &classes, batch);
        let loss = loss.plus("kl_loss", if bottleneck { kl_weight } else { 0.0 }, posterior.divergence_from_prior());
        let Some(intervention) = self.choose_intervention(&mut batch.rng) else { return loss };

        let core = if split { latents.size()[3] / 2 } else { 0 };
        let intervened = intervention.apply(&latents, core, previous.as_ref(), &mut batch.rng);
        let (features_after, classes_after) = self.pass(&intervened, &batch.images);
        let logits = |feature: &Tensor, classes: &Tensor| Scores::new(feature, classes).logits(batch.logit_scale);
        let heads = self.host.heads(&features).into_iter().zip(self.host.heads(&features_after));
        let drift = heads.map(|((share, before), (_, after))| {
            share * divergence(&logits(before, &classes), &logits(after, &classes_after))
        });
        let prediction = |features, classes| logits(&self.host.fuse(features), classes).argmax(1, false);
        let changed = prediction(&features, &classes).ne_tensor(&prediction(&features_after, &classes_after));
        loss.plus("consistency_loss", consistency_weight, drift.sum())
            .logging("changed_predictions", changed.mean(Kind::Float))
    }

    fn end_epoch(&mut self, epoch: usize) {
        self.host.end_epoch(epoch);
        let summaries = self.training_summaries.as_ref().expect("prepare comes before training");
        self.text_latent.copy_(&self.posterior.mean_over(summaries));
    }

    fn end_training(&mut self) {
        self.host.end_training();
    }
}
