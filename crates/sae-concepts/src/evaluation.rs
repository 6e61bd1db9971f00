//! How much of CLIP an autoencoder keeps, and how sparsely.

use clip_core::{Result, unit};
use datasets::Sample;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::autoencoder::{Autoencoder, Modality};
use crate::spill::Moments;
use crate::{Concept, SaeSource};

/// A source's figures on some images and texts.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// The number of images.
    pub images: usize,
    /// How many of them it was trained on, if that is known.
    pub seen_images: Option<usize>,
    /// On the images: for PatchSAE, on all their tokens.
    pub vision: Fit,
    /// On the texts, if it reads texts and there were any.
    pub text: Option<Fit>,
    /// If the images have classes.
    pub zero_shot: Option<ZeroShot>,
}

/// How well one modality is reconstructed.
#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    /// 1 − Σ‖x − x̂‖² / Σ‖x − x̄‖², where x̄ is the mean of these very inputs. None if they do not vary.
    pub explained_variance: Option<f64>,
    /// The mean cosine between an input and its reconstruction.
    pub cosine: f64,
    /// The mean number of active latents.
    pub l0: f64,
    /// The share of the latents that never fired on these inputs.
    pub dead_share: f64,
    /// The latents with the highest mean activation.
    pub concepts: Vec<Concept>,
}

/// Zero-shot accuracies in percent. The class prompts' features are CLIP's own in both.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ZeroShot {
    /// CLIP's.
    pub original: f64,
    /// With the images' reconstructions in place of the autoencoder's inputs.
    pub reconstructed: f64,
    /// The second as a share of the first, unless that is zero.
    pub kept: Option<f64>,
}

struct Tally<'a> {
    autoencoder: &'a Autoencoder,
    modality: Modality,
    inputs: Moments,
    squared_error: f64,
    cosines: f64,
    firings: f64,
    /// Summed over the inputs, `[latents]`.
    activations: Tensor,
}

impl<'a> Tally<'a> {
    fn new(autoencoder: &'a Autoencoder, modality: Modality) -> Self {
        let inputs = Moments::new(autoencoder.width());
        let activations = Tensor::zeros([autoencoder.latents()], (Kind::Double, autoencoder.encoder.device()));
        Self { autoencoder, modality, inputs, squared_error: 0.0, cosines: 0.0, firings: 0.0, activations }
    }

    /// Counts `inputs` `[samples, tokens, width]`, and returns their reconstructions.
    fn add(&mut self, inputs: &Tensor) -> Tensor {
        let total = |values: Tensor| values.sum(Kind::Double).double_value(&[]);
        let parts = self.autoencoder.parts(inputs).into_iter().map(|part| {
            let rows = part.flatten(0, 1);
            let activations = self.autoencoder.encode(&rows);
            let rebuilt = self.autoencoder.decode(&activations, self.modality);
            self.inputs.add(&rows);
            self.squared_error += total((&rebuilt - &rows).square());
            self.cosines += total(unit(&rebuilt) * unit(&rows));
            self.firings += total(activations.count_nonzero(None));
            self.activations += activations.sum_dim_intlist(0, false, None);
            rebuilt.view_as(&part)
        });
        Tensor::cat(&Vec::from_iter(parts), 0)
    }

    fn fit(self, source: &SaeSource, concepts: usize) -> Fit {
        let rows = self.inputs.rows as f64;
        Fit {
            explained_variance: self.inputs.variance().map(|variance| 1.0 - self.squared_error / rows / variance),
            cosine: self.cosines / rows,
            l0: self.firings / rows,
            dead_share: self.activations.eq(0.0).mean(Kind::Double).double_value(&[]),
            concepts: source.top(concepts, &[(self.modality, self.activations / rows)]).concepts,
        }
    }
}

impl SaeSource {
    /// Measures the source, and lists this many top `concepts` for each modality.
    ///
    /// `prompts` has one sentence for each label of `images`, or is empty if they have no classes. `texts` are what
    /// a VL-SAE's text side is measured on.
    pub fn evaluate(
        &self,
        images: &[Sample],
        prompts: &[String],
        texts: &[String],
        concepts: usize,
    ) -> Result<Evaluation> {
        let (autoencoder, architecture) = (&self.sae.autoencoder, self.sae.architecture());
        let encode = |texts: &[String]| (!texts.is_empty()).then(|| self.clip.encode_texts(texts)).transpose();
        let reads_texts = architecture.modalities().contains(&Modality::Text);
        let text = encode(if reads_texts { texts } else { &[] })?.map(|features| {
            let mut tally = Tally::new(autoencoder, Modality::Text);
            let _ = tally.add(&features.unsqueeze(1));
            tally.fit(self, concepts)
        });

        let classes = encode(prompts)?.map(|features| unit(&features).tr());
        let (mut vision, mut predictions) = (Tally::new(autoencoder, Modality::Vision), [Vec::new(), Vec::new()]);
        self.visit(images, "Reconstructing images", |batch, inputs| {
            let rebuilt = vision.add(&inputs);
            let Some(classes) = &classes else { return Ok(()) };
            let features = [batch.frozen_features(), architecture.features_from(batch, rebuilt)];
            for (predicted, features) in predictions.iter_mut().zip(features) {
                let best = Vec::<i64>::try_from(features.matmul(classes).argmax(1, false).to_device(Device::Cpu));
                predicted.extend(best.expect("labels form a vector").into_iter().map(|label| label as usize));
            }
            Ok(())
        })?;
        let labels = Vec::from_iter(images.iter().map(|sample| sample.label));
        let [original, reconstructed] = predictions.map(|predicted| metrics::accuracy(&predicted, &labels));
        let kept = (original > 0.0).then(|| reconstructed / original);
        Ok(Evaluation {
            images: images.len(),
            seen_images: self.sae.seen(images)?.map(|seen| seen.len()),
            vision: vision.fit(self, concepts),
            text,
            zero_shot: classes.map(|_| ZeroShot { original, reconstructed, kept }),
        })
    }
}
