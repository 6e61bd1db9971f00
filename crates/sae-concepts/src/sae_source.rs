//! A sparse autoencoder at work, on the backbone that it was trained for.

use clip_core::{Clip, Crop, Error, Images, Result, unit};
use datasets::Sample;
use tch::{Device, Kind, Tensor};

use crate::autoencoder::Modality;
use crate::{ConceptSource, Dictionary, Sae, Signal};

pub(crate) const IMAGES_AT_ONCE: usize = 32;

/// An [`Sae`] and its own backbone.
pub struct SaeSource {
    pub(crate) sae: Sae,
    pub(crate) clip: Clip,
    /// The name of the backbone that is being adapted, if that is another one.
    adapted: Option<String>,
}

impl SaeSource {
    /// Fails unless `clip` is the backbone that `sae` was trained for.
    pub fn new(mut sae: Sae, clip: &Clip) -> Result<Self> {
        sae.check_backbone(clip)?;
        sae.autoencoder = sae.autoencoder.placed(clip.device());
        Ok(Self { sae, clip: clip.clone(), adapted: None })
    }

    /// A source for prompts on `adapted`. It shares that backbone if it is its own, and otherwise loads its own.
    pub fn beside(sae: Sae, adapted: &Clip) -> Result<Self> {
        if sae.header.backbone_digest == adapted.digest() {
            return Self::new(sae, adapted);
        }
        let own = Clip::load(sae.backbone(), adapted.runtime().clone()).map_err(|cause| {
            sae.error(format!("it encodes {}, not {}, and that does not load: {cause}", sae.backbone(), adapted.name()))
        })?;
        Ok(Self { adapted: Some(adapted.name().into()), ..Self::new(sae, &own)? })
    }

    /// The autoencoder, with any names that it has been given.
    pub fn sae(&self) -> &Sae {
        &self.sae
    }

    /// Shows `visit` each batch of `samples`, under the test transform, with the autoencoder's inputs for it.
    pub(crate) fn visit(
        &self,
        samples: &[Sample],
        title: &str,
        mut visit: impl FnMut(&Images, Tensor) -> Result<()>,
    ) -> Result<()> {
        if samples.is_empty() {
            return Err(Error::Concepts("there are no images to encode".into()));
        }
        let mut task = self.clip.runtime().task(title, samples.len());
        for batch in self.clip.batches(samples.iter().map(|sample| (sample.clone(), Crop::Center)), IMAGES_AT_ONCE) {
            let (images, labels) = batch?;
            visit(&images, self.sae.architecture().inputs(&images))?;
            task.advance(labels.len(), "");
        }
        Ok(())
    }

    /// The best `size` of the decoders' directions, given each of these modalities' mean activations `[latents]`.
    pub(crate) fn top(&self, size: usize, means: &[(Modality, Tensor)]) -> Dictionary {
        let (mut activations, mut names, mut directions) = (Vec::new(), Vec::new(), Vec::new());
        for &(modality, ref mean) in means {
            activations.extend(Vec::<f64>::try_from(mean.to_device(Device::Cpu)).expect("activations form a vector"));
            // One latent can enter twice, with a direction from each decoder.
            let suffix = if means.len() > 1 && modality == Modality::Text { " (text)" } else { "" };
            names.extend((0..self.sae.latents()).map(|latent| {
                let name = self.sae.labels().get(latent).and_then(|label| label.name(modality));
                name.unwrap_or_else(|| format!("latent {latent}")) + suffix
            }));
            directions.push(&self.sae.autoencoder.decoders[modality as usize].directions);
        }
        let top = Dictionary::top(size, &activations, &names, &Tensor::cat(&directions, 0));
        Dictionary { directions: unit(&top.directions), ..top }
    }

    fn mean_activations(&self, modality: Modality, samples: &[Sample], prompts: &[String]) -> Result<Tensor> {
        let activations = |inputs: Tensor| self.sae.autoencoder.activations(&inputs);
        if modality == Modality::Text {
            return Ok(activations(self.clip.encode_texts(prompts)?.unsqueeze(1)).mean_dim(0, false, Kind::Double));
        }
        let mut sum = Tensor::zeros([self.sae.latents() as i64], (Kind::Double, self.clip.device()));
        self.visit(samples, "Ranking the concepts", |_, inputs| {
            sum += activations(inputs).sum_dim_intlist(0, false, Kind::Double);
            Ok(())
        })?;
        Ok(sum / samples.len() as f64)
    }
}

impl ConceptSource for SaeSource {
    /// Under the unified signal, both decoders' directions compete, each by its own modality's activations.
    fn dictionary(&self, images: &[Sample], prompts: &[String], signal: Signal, size: usize) -> Result<Dictionary> {
        let mean = |&modality| Ok((modality, self.mean_activations(modality, images, prompts)?));
        Ok(self.top(size, &self.sae.modalities(signal)?.iter().map(mean).collect::<Result<Vec<_>>>()?))
    }

    fn remarks(&self, signal: Signal) -> Vec<String> {
        let own = self.clip.name();
        let other_backbone = self.adapted.as_ref().map(|adapted| {
            format!("The concepts were ranked and named with the source's backbone, {own}, not with {adapted}.")
        });
        let vision_only = (signal == Signal::Unified && self.sae.architecture().modalities().len() == 1)
            .then(|| "A PatchSAE reads only images, so the unified signal is the vision signal.".into());
        let unknown_images = self.sae.header.trained_on.is_none().then(|| {
            "The concept source was imported, so it is not known whether it was trained on the test images.".into()
        });
        [other_backbone, vision_only, unknown_images].into_iter().flatten().collect()
    }
}
