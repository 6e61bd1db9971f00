//! Gives each latent words, and the images that activate it most.

use clip_core::{Result, unit};
use datasets::Sample;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use crate::autoencoder::Modality;
use crate::spill::Spill;
use crate::{Architecture, SaeSource, Splice, Vocabulary};

/// How many words and images a label keeps.
const KEPT: usize = 5;
const WORDS_IN_A_NAME: usize = 2;
const IMAGES_AVERAGED: i64 = 16;
const LATENTS_AT_ONCE: usize = 256;

/// The evidence for what a latent means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// The nearest words with their cosines, best first. Some word is always nearest, so mind the cosine.
    pub words: Vec<(String, f32)>,
    /// For VL-SAE, the same for the text decoder's direction.
    pub text_words: Vec<(String, f32)>,
    /// The names of the images that activate it most, strongest first. None if it never fired.
    pub images: Vec<String>,
}

impl Label {
    pub(crate) fn name(&self, modality: Modality) -> Option<String> {
        let words = if modality == Modality::Text { &self.text_words } else { &self.words };
        let words = Vec::from_iter(words.iter().take(WORDS_IN_A_NAME).map(|(word, _)| word.as_str()));
        (!words.is_empty()).then(|| words.join("/"))
    }
}

/// For each latent, the images that activate it most, strongest first.
struct TopImages {
    /// `[latents, IMAGES_AVERAGED]`. Zero where too few images fired.
    activations: Tensor,
    /// Their places among the samples, in the same shape.
    places: Vec<Vec<i64>>,
    /// Every image's unit joint feature.
    features: Spill,
}

impl SaeSource {
    /// Labels every latent from `images` and `vocabulary`, in place of any earlier labels.
    ///
    /// A VL-SAE's directions lie in the joint space, and are compared with the words. A PatchSAE's do not, so the
    /// centred joint feature of a latent's top images stands in for it, and a latent that never fires gets no words.
    pub fn name(&mut self, images: &[Sample], vocabulary: Vocabulary) -> Result<()> {
        let splice = Splice::new(&self.clip, vocabulary)?;
        let top = self.top_images(images)?;
        let mut labels = Vec::new();
        for places in top.places.chunks(LATENTS_AT_ONCE) {
            let these = |all: &Tensor| all.narrow(0, labels.len() as i64, places.len() as i64);
            let activations = these(&top.activations);
            let decoder = |modality: Modality| these(&self.sae.autoencoder.decoders[modality as usize].directions);
            let (words, text_words) = match self.sae.architecture() {
                Architecture::VlSae { .. } => {
                    (nearest(&splice, &decoder(Modality::Vision)), nearest(&splice, &decoder(Modality::Text)))
                }
                Architecture::PatchSae { .. } => {
                    (nearest(&splice, &top.centred_mean(places, &activations)?), vec![Vec::new(); places.len()])
                }
            };
            let fired = Vec::<i64>::try_from(activations.gt(0.0).sum_dim_intlist(1, false, None)).expect("a vector");
            for (((words, text_words), places), fired) in words.into_iter().zip(text_words).zip(places).zip(fired) {
                let places = places.iter().take(KEPT.min(fired as usize));
                let images = places.map(|&place| images[place as usize].image.name().to_owned()).collect();
                labels.push(Label { words, text_words, images });
            }
        }
        self.sae.header.labels = labels;
        Ok(())
    }

    fn top_images(&self, samples: &[Sample]) -> Result<TopImages> {
        let shape = [self.sae.latents() as i64, IMAGES_AVERAGED];
        let [mut best, mut places] = [Kind::Float, Kind::Int64].map(|kind| Tensor::zeros(shape, (kind, Device::Cpu)));
        let mut features = Spill::new(self.clip.sizes().joint_width)?;
        self.visit(samples, "Finding each latent's images", |images, inputs| {
            let activations = self.sae.autoencoder.activations(&inputs).tr().to_device(Device::Cpu);
            let new_places = Tensor::arange(images.count(), (Kind::Int64, Device::Cpu)) + features.moments.rows as i64;
            let (values, order) = Tensor::cat(&[&best, &activations], 1).topk(IMAGES_AVERAGED, 1, true, true);
            places = Tensor::cat(&[&places, &new_places.expand_as(&activations)], 1).gather(1, &order, false);
            best = values;
            features.append(&unit(&images.frozen_features()))
        })?;
        Ok(TopImages { activations: best, places: Vec::try_from(places).expect("places form a matrix"), features })
    }
}

impl TopImages {
    /// `[latents, joint width]`: the images at each latent's `places`, less the mean image, weighted by activation.
    fn centred_mean(&self, places: &[Vec<i64>], activations: &Tensor) -> Result<Tensor> {
        let rows = self.features.rows(&Vec::from_iter(places.iter().flatten().map(|&place| place as usize)))?;
        let centred = (rows - self.features.moments.mean()).view([places.len() as i64, IMAGES_AVERAGED, -1]);
        Ok(activations.unsqueeze(1).matmul(&centred).squeeze_dim(1))
    }
}

/// For each of the `directions`, the nearest words with a positive cosine.
fn nearest(splice: &Splice, directions: &Tensor) -> Vec<Vec<(String, f32)>> {
    let cosines = unit(directions).to_device(splice.directions().device()).matmul(&splice.directions().tr());
    let (cosines, words) = cosines.to_device(Device::Cpu).topk(KEPT.min(splice.words().len()) as i64, 1, true, true);
    let cosines = Vec::<Vec<f32>>::try_from(cosines).expect("cosines form a matrix");
    let words = Vec::<Vec<i64>>::try_from(words).expect("indices form a matrix");
    let pair = |(word, cosine): (i64, f32)| (cosine > 0.0).then(|| (splice.words()[word as usize].clone(), cosine));
    let row = |(words, cosines): (Vec<i64>, Vec<f32>)| words.into_iter().zip(cosines).filter_map(pair).collect();
    words.into_iter().zip(cosines).map(row).collect()
}
