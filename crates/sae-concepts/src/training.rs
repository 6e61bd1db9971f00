//! Trains either autoencoder with Adam on the squared error, from features spilled to disk.

use std::path::Path;

use clip_core::{Algorithm, Clip, Error, Optimizer, Precision, Result, Rng, unit};
use tch::{Kind, Tensor};

use crate::autoencoder::{Autoencoder, Decoder, Modality};
use crate::sae::content_hash;
use crate::spill::Spill;
use crate::{Activation, Architecture, Corpus, Sae};

/// The rate rises over this share of the steps, holds, and falls to zero over the second half.
const WARMUP_SHARE: f64 = 0.05;
/// The noise that sets a new latent apart from others drawn from the same input, in the inputs' deviations.
const START_NOISE: f64 = 1.0;

/// How an autoencoder is trained.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    /// What to train. A PatchSAE must have the TopK activation, which needs no sparsity penalty.
    pub architecture: Architecture,
    /// The number of latents, as a multiple of the input's width.
    pub expansion: i64,
    /// Random crops of each image.
    pub crops: usize,
    /// The smallest share of an image that a crop covers.
    pub min_crop_area: f64,
    /// How many of a crop's tokens are kept, at random, unless all are.
    pub tokens_per_crop: Option<usize>,
    /// Steps of the optimiser.
    pub steps: usize,
    /// Inputs of each modality in a step.
    pub batch: usize,
    /// Adam's peak rate.
    pub learning_rate: f64,
    /// Gaussian noise added to the inputs, in their own deviations. It keeps a small corpus from being memorised.
    pub noise: f64,
    /// Chooses the crops, the first weights, the batches and the noise.
    pub seed: usize,
}

/// One modality's inputs.
struct Inputs {
    modality: Modality,
    rows: Spill,
    mean: Tensor,
    /// The root of the mean variance of a coordinate.
    deviation: f64,
    /// Whether the autoencoder learns on centred inputs of deviation 1. VL-SAE's cosines cannot absorb a shift.
    standardised: bool,
}

impl Inputs {
    fn new(modality: Modality, rows: Spill, standardised: bool) -> Result<Self> {
        let what = if modality == Modality::Text { "texts" } else { "images" };
        let variance = rows.moments.variance();
        let variance =
            variance.ok_or_else(|| Error::Concepts(format!("the {what} all look alike to CLIP. Add more")))?;
        let mean = rows.moments.mean();
        Ok(Self { modality, rows, deviation: (variance / mean.numel() as f64).sqrt(), mean, standardised })
    }

    /// Random rows, centred and of deviation 1 before the noise.
    fn standard(&self, count: usize, noise: f64, rng: &mut Rng) -> Result<Tensor> {
        let rows = (self.rows.sample(count, rng)? - &self.mean) / self.deviation;
        Ok(if noise == 0.0 { rows } else { rng.normal(&rows.size(), noise) + rows })
    }

    /// Random rows as the autoencoder reads them while it learns.
    fn batch(&self, training: &Training, rng: &mut Rng) -> Result<Tensor> {
        let rows = self.standard(training.batch, training.noise, rng)?;
        Ok(if self.standardised { rows } else { rows * self.deviation + &self.mean })
    }
}

impl Training {
    /// Trains a source on `corpus` as `clip` sees it. `path` is where it will be saved, and must be writable.
    pub fn run(&self, clip: &Clip, corpus: &Corpus, path: &Path) -> Result<Sae> {
        let width = self.check(clip, corpus).map_err(Error::Concepts)?;
        check_writable(path).map_err(|cause| Error::file(path, format!("cannot write: {cause}")))?;
        datasets::check_images(&corpus.images)?;
        let trained_on = corpus.images.iter().map(content_hash).collect::<Result<_>>()?;
        let inputs = match self.architecture {
            Architecture::VlSae { .. } => {
                let texts = Inputs::new(Modality::Text, corpus.text_rows(clip)?, false)?;
                vec![Inputs::new(Modality::Vision, corpus.image_rows(clip, self, width)?, false)?, texts]
            }
            Architecture::PatchSae { .. } => {
                vec![Inputs::new(Modality::Vision, corpus.image_rows(clip, self, width)?, true)?]
            }
        };
        let mut autoencoder = self.start(clip, &inputs, width)?;
        self.descend(clip, &mut autoencoder, &inputs)?;
        let mut autoencoder = autoencoder.placed(tch::Device::Cpu);
        if let [Inputs { standardised: true, mean, deviation, .. }] = &inputs[..] {
            // The activations grow by the deviation too, which leaves the decoder's directions at unit length.
            autoencoder.bias = autoencoder.bias.map(|bias| bias * *deviation - autoencoder.encoder.mv(mean));
            autoencoder.decoders[0].bias = &autoencoder.decoders[0].bias * *deviation + mean;
        }
        Sae::new(path, clip, autoencoder, Some(trained_on))
    }

    /// Gives the input's width.
    fn check(&self, clip: &Clip, corpus: &Corpus) -> std::result::Result<i64, String> {
        let limits = [
            ("the expansion", self.expansion as f64, 1.0..=128.0),
            ("the number of crops", self.crops as f64, 1.0..=1000.0),
            ("the smallest crop area", self.min_crop_area, 0.001..=1.0),
            ("the number of tokens", self.tokens_per_crop.unwrap_or(1) as f64, 1.0..=1e6),
            ("the number of steps", self.steps as f64, 1.0..=1e9),
            ("the batch", self.batch as f64, 1.0..=16384.0),
            ("the learning rate", self.learning_rate, 0.0..=1.0),
            ("the noise", self.noise, 0.0..=10.0),
        ];
        if let Some((name, value, range)) = limits.iter().find(|(_, value, range)| !range.contains(value)) {
            return Err(format!("{name} must be {} to {}, not {value}", range.start(), range.end()));
        }
        let width = self.architecture.width_on(clip)?;
        self.architecture.check_active(self.expansion * width)?;
        match (self.architecture, corpus.texts.is_empty()) {
            _ if corpus.images.is_empty() => Err("there are no images to train on".into()),
            (Architecture::VlSae { .. }, true) => Err("a VL-SAE needs texts as well as images".into()),
            (Architecture::PatchSae { .. }, false) => Err("a PatchSAE reads only images, and takes no texts".into()),
            (Architecture::PatchSae { activation: Activation::Relu | Activation::JumpRelu, .. }, _) => {
                Err("only a PatchSAE with the TopK activation can be trained".into())
            }
            _ => Ok(width),
        }
    }

    /// Each latent starts near an input, where it is sure to fire. Random latents often never do.
    fn start(&self, clip: &Clip, inputs: &[Inputs], width: i64) -> Result<Autoencoder> {
        let (latents, mut rng) = (self.expansion * width, Rng::new("concept start", &[self.seed]));
        let share = (latents as usize).div_ceil(inputs.len());
        let drawn: Result<Vec<_>> = inputs.iter().map(|inputs| inputs.standard(share, START_NOISE, &mut rng)).collect();
        let mut directions = Tensor::cat(&drawn?, 0).narrow(0, 0, latents);
        let standardised = inputs[0].standardised;
        if !standardised {
            // A latent that leans towards a modality's mean would fire on all of its inputs.
            let means = Tensor::stack(&Vec::from_iter(inputs.iter().map(|inputs| &inputs.mean)), 0);
            directions = &directions - directions.matmul(&means.pinverse(1e-6)).matmul(&means);
        }
        let directions = unit(&directions);
        let decoder = |inputs: &Inputs| Decoder {
            directions: directions.copy(),
            bias: if standardised { inputs.mean.zeros_like() } else { inputs.mean.copy() },
        };
        let mut autoencoder = Autoencoder {
            architecture: self.architecture,
            decoders: inputs.iter().map(decoder).collect(),
            bias: standardised.then(|| directions.select(1, 0).zeros_like()),
            encoder: directions,
            threshold: None,
            products: Kind::Float,
        };
        // Overlapping latents overshoot together, so the output is scaled to fit one batch.
        for (index, inputs) in inputs.iter().enumerate() {
            let (x, Decoder { directions, bias }) = (inputs.batch(self, &mut rng)?, &autoencoder.decoders[index]);
            let output = autoencoder.encode(&x).matmul(directions);
            let scale = (&output * (x - bias)).sum(None) / output.square().sum(None).clamp_min(1e-12);
            *if standardised { &mut autoencoder.encoder } else { &mut autoencoder.decoders[index].directions } *= scale;
        }
        Ok(autoencoder.placed(clip.device()))
    }

    fn descend(&self, clip: &Clip, autoencoder: &mut Autoencoder, inputs: &[Inputs]) -> Result<()> {
        // fp16 would lose the small gradients.
        autoencoder.products = if clip.runtime().precision == Precision::Bf16 { Kind::BFloat16 } else { Kind::Float };
        let tensors = autoencoder.tensors().into_iter().map(|(name, tensor)| (name, tensor.set_requires_grad(true)));
        let mut optimizer = Optimizer::new(Algorithm::AdamW, 0.0, &tensors.collect());
        let mut task = clip.runtime().task("Training the autoencoder", self.steps);
        for step in 0..self.steps {
            let mut rng = Rng::new("concept batch", &[self.seed, step]);
            let batches: Vec<_> = inputs.iter().map(|inputs| inputs.batch(self, &mut rng)).collect::<Result<_>>()?;
            let x = Tensor::stack(&batches, 0).to_device(clip.device());
            let errors = inputs.iter().zip(autoencoder.encode(&x).unbind(0)).zip(x.unbind(0));
            let errors =
                errors.map(|((inputs, z), x)| (autoencoder.decode(&z, inputs.modality) - x).square().mean(None));
            let loss = Tensor::stack(&Vec::from_iter(errors), 0).sum(None);
            let value = loss.double_value(&[]);
            if !value.is_finite() {
                return Err(Error::Concepts(format!("the loss is {value} at step {}. Lower the rate", step + 1)));
            }
            loss.backward();
            optimizer.step(self.rate(step));
            if inputs[0].standardised {
                // With unit directions, the activations of different latents can be compared.
                let (_frozen, directions) = (tch::no_grad_guard(), &mut autoencoder.decoders[0].directions);
                directions.copy_(&unit(directions));
            }
            task.advance(1, &format!("loss {value:.4}"));
        }
        Ok(())
    }

    fn rate(&self, step: usize) -> f64 {
        let progress = (step as f64 + 0.5) / self.steps as f64;
        self.learning_rate * (progress / WARMUP_SHARE).min(2.0 * (1.0 - progress)).min(1.0)
    }
}

/// Finding out after training would lose the work.
fn check_writable(path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        return Err(std::io::ErrorKind::IsADirectory.into());
    }
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}
