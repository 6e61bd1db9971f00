//! The arithmetic of both sparse autoencoders.

use std::collections::BTreeMap;

use clip_core::{Clip, Images, Result, TensorFile, unit};
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

/// Bounds the memory of the dense activations, which have a column for every latent.
const ACTIVATIONS_AT_ONCE: i64 = 1 << 23;
const DECODER_NAMES: [&str; 2] = ["vision_decoder", "text_decoder"];

/// What an autoencoder reads, and how it picks its latents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Architecture {
    /// VL-SAE (Shen et al., NeurIPS 2025). It reads joint features, scores a latent by 2 − ‖unit(x) − unit(w)‖,
    /// and has a decoder for each modality.
    VlSae {
        /// How many of the highest scores are kept.
        active: i64,
    },
    /// PatchSAE (Lim et al., ICLR 2025). It reads each token of the image tower's residual stream.
    PatchSae {
        /// How many blocks have run.
        after_block: usize,
        /// What follows its affine encoder.
        activation: Activation,
    },
}

/// What makes an affine encoder's output sparse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    /// Keeps the positive values.
    Relu,
    /// Keeps this many of the highest positive values.
    TopK(i64),
    /// Keeps the positive values above each latent's own threshold.
    JumpRelu,
}

/// Images or texts. As a number, the index of its decoder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Modality {
    Vision,
    Text,
}

impl Architecture {
    /// `vl-sae` or `patch-sae`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::VlSae { .. } => "vl-sae",
            Self::PatchSae { .. } => "patch-sae",
        }
    }

    /// Where in CLIP it reads, in words.
    pub fn hook(self) -> String {
        match self {
            Self::VlSae { .. } => "joint features".into(),
            Self::PatchSae { after_block, .. } => format!("image tokens after block {after_block}"),
        }
    }

    pub(crate) fn modalities(self) -> &'static [Modality] {
        match self {
            Self::VlSae { .. } => &[Modality::Vision, Modality::Text],
            Self::PatchSae { .. } => &[Modality::Vision],
        }
    }

    /// The width of what it reads from `clip`, or why it cannot.
    pub(crate) fn width_on(self, clip: &Clip) -> std::result::Result<i64, String> {
        let sizes = clip.sizes();
        match self {
            Self::VlSae { .. } => Ok(sizes.joint_width),
            Self::PatchSae { after_block, .. } if after_block < sizes.image.depth => Ok(sizes.image.width),
            Self::PatchSae { after_block, .. } => Err(format!(
                "the tokens of {} can be read after block {} at the latest, not after block {after_block}",
                clip.name(),
                sizes.image.depth - 1
            )),
        }
    }

    pub(crate) fn check_active(self, latents: i64) -> std::result::Result<(), String> {
        match self {
            Self::VlSae { active } | Self::PatchSae { activation: Activation::TopK(active), .. }
                if !(1..latents).contains(&active) =>
            {
                Err(format!("of {latents} latents, 1 to {} can be active, not {active}", latents - 1))
            }
            _ => Ok(()),
        }
    }

    /// `[images, tokens, width]`. A joint feature is one token.
    pub(crate) fn inputs(self, images: &Images) -> Tensor {
        match self {
            Self::VlSae { .. } => images.frozen_features().unsqueeze(1),
            Self::PatchSae { after_block, .. } => images.frozen_state(after_block),
        }
    }

    /// The joint features that CLIP gives with `inputs` in place of [`Architecture::inputs`].
    pub(crate) fn features_from(self, images: &Images, inputs: Tensor) -> Tensor {
        match self {
            Self::VlSae { .. } => inputs.squeeze_dim(1),
            Self::PatchSae { after_block, .. } => images.with_state(after_block, inputs).frozen_features(),
        }
    }
}

pub(crate) struct Decoder {
    /// `[latents, width]`
    pub directions: Tensor,
    /// `[width]`
    pub bias: Tensor,
}

/// Any centring or scaling of the input is folded into the weights, so it reads CLIP's values as they are.
pub(crate) struct Autoencoder {
    pub architecture: Architecture,
    /// `[latents, width]`
    pub encoder: Tensor,
    /// `[latents]`. PatchSAE's only.
    pub bias: Option<Tensor>,
    /// `[latents]`. JumpReLU's only.
    pub threshold: Option<Tensor>,
    /// By [`Modality`].
    pub decoders: Vec<Decoder>,
    /// The number format of the two large products.
    pub products: Kind,
}

impl Autoencoder {
    pub fn latents(&self) -> i64 {
        self.encoder.size()[0]
    }

    pub fn width(&self) -> i64 {
        self.encoder.size()[1]
    }

    /// `[..., width]` to `[..., latents]`.
    pub fn encode(&self, x: &Tensor) -> Tensor {
        let affine = || self.bias.iter().fold(self.product(x, &self.encoder.tr()), |sum, bias| sum + bias);
        match self.architecture {
            Architecture::VlSae { active } => {
                let cosines = self.product(&unit(x), &unit(&self.encoder).tr());
                let (best, latents) = cosines.topk(active + 1, -1, true, false);
                // The root's slope is infinite at zero.
                let scores = -(-best * 2.0 + 2.0).clamp_min(1e-12).sqrt() + 2.0;
                let kept = &scores * scores.gt_tensor(&scores.amin(-1, true));
                cosines.zeros_like().scatter(-1, &latents, &kept)
            }
            Architecture::PatchSae { activation: Activation::TopK(active), .. } => {
                let values = affine();
                let (best, latents) = values.topk(active, -1, true, false);
                values.zeros_like().scatter(-1, &latents, &best.relu())
            }
            Architecture::PatchSae { .. } => {
                self.threshold.iter().fold(affine().relu(), |values, threshold| &values * values.gt_tensor(threshold))
            }
        }
    }

    /// The parts of `inputs` `[samples, tokens, width]` that are small enough to encode at once.
    pub fn parts(&self, inputs: &Tensor) -> Vec<Tensor> {
        inputs.split((ACTIVATIONS_AT_ONCE / (inputs.size()[1] * self.latents())).max(1), 0)
    }

    /// `[samples, tokens, width]` to `[samples, latents]`: each token is encoded, and then they are averaged.
    pub fn activations(&self, inputs: &Tensor) -> Tensor {
        let parts = self.parts(inputs).into_iter().map(|part| self.encode(&part).mean_dim(1, false, None));
        Tensor::cat(&Vec::from_iter(parts), 0)
    }

    /// `[..., latents]` to `[..., width]`.
    pub fn decode(&self, activations: &Tensor, modality: Modality) -> Tensor {
        let Decoder { directions, bias } = &self.decoders[modality as usize];
        self.product(activations, directions) + bias
    }

    fn product(&self, left: &Tensor, right: &Tensor) -> Tensor {
        left.to_kind(self.products).matmul(&right.to_kind(self.products)).to_kind(Kind::Float)
    }

    /// Its own tensors, not copies, under their names in a source file.
    pub fn tensors(&self) -> BTreeMap<String, Tensor> {
        let encoder = [("weight", Some(&self.encoder)), ("bias", self.bias.as_ref())];
        let encoder = encoder.into_iter().chain([("threshold", self.threshold.as_ref())]);
        let encoder = encoder.filter_map(|(part, tensor)| Some((format!("encoder.{part}"), tensor?)));
        let decoders = self.decoders.iter().zip(DECODER_NAMES).flat_map(|(decoder, name)| {
            [(format!("{name}.directions"), &decoder.directions), (format!("{name}.bias"), &decoder.bias)]
        });
        encoder.chain(decoders).map(|(name, tensor)| (name, tensor.shallow_clone())).collect()
    }

    /// Takes the [`Autoencoder::tensors`] out of `file`, which must hold no others.
    pub fn read(file: &mut TensorFile, architecture: Architecture, latents: i64, width: i64) -> Result<Self> {
        file.shape::<2>("encoder.weight")?;
        let encoder = file.take("encoder.weight", &[latents, width])?;
        let activation = match architecture {
            Architecture::VlSae { .. } => None,
            Architecture::PatchSae { activation, .. } => Some(activation),
        };
        let mut optional = |name, wanted: bool| wanted.then(|| file.take(name, &[latents])).transpose();
        let bias = optional("encoder.bias", activation.is_some())?;
        let threshold = optional("encoder.threshold", activation == Some(Activation::JumpRelu))?;
        let decoders = DECODER_NAMES[..architecture.modalities().len()].iter().map(|name| {
            let directions = file.take(&format!("{name}.directions"), &[latents, width])?;
            Ok(Decoder { directions, bias: file.take(&format!("{name}.bias"), &[width])? })
        });
        let decoders = decoders.collect::<Result<_>>()?;
        file.finish()?;
        let autoencoder = Self { architecture, encoder, bias, threshold, decoders, products: Kind::Float };
        autoencoder.check().map_err(|cause| file.error(cause))?;
        Ok(autoencoder)
    }

    /// What the shapes of its tensors do not show.
    pub fn check(&self) -> std::result::Result<(), String> {
        self.architecture.check_active(self.latents())?;
        match self.tensors().into_iter().find(|(_, tensor)| tensor.isfinite().all().int64_value(&[]) == 0) {
            Some((name, _)) => Err(format!("{name} has values that are not finite")),
            None => Ok(()),
        }
    }

    /// Frozen and exact on `device`. Tensors that are already there are shared.
    pub fn placed(&self, device: Device) -> Self {
        let place = |tensor: &Tensor| tensor.detach().to_device(device);
        let decoder = |old: &Decoder| Decoder { directions: place(&old.directions), bias: place(&old.bias) };
        Self {
            architecture: self.architecture,
            encoder: place(&self.encoder),
            bias: self.bias.as_ref().map(place),
            threshold: self.threshold.as_ref().map(place),
            decoders: self.decoders.iter().map(decoder).collect(),
            products: Kind::Float,
        }
    }
}
