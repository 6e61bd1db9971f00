//! Do-Prompt's Gaussian latent: its posterior, its prior, and the interventions on it.

use clip_core::{Rng, upload};
use tch::Tensor;

use crate::{Affine, Init, Result, Setup};

const LOG_VARIANCE_AT_START: f32 = -4.0;
const LOG_VARIANCE_RANGE: (f64, f64) = (-10.0, 2.0);

/// Standard normal values shaped like `x`, on its device.
pub(crate) fn noise_like(x: &Tensor, rng: &mut Rng) -> Tensor {
    upload(&rng.normal(&x.size(), 1.0), x.device())
}

/// A diagonal Gaussian over `[layers, images, tokens, width]`.
pub(crate) struct Gaussian {
    pub mean: Tensor,
    pub log_variance: Tensor,
}

impl Gaussian {
    /// Appends, as if it were one more image, the images' mean of the means and of the variances.
    pub fn with_pooled(&self) -> Self {
        let pool = |x: &Tensor| x.mean_dim(1, true, None);
        Self {
            mean: Tensor::cat(&[&self.mean, &pool(&self.mean)], 1),
            log_variance: Tensor::cat(&[&self.log_variance, &pool(&self.log_variance.exp()).log()], 1),
        }
    }

    pub fn sample(&self, rng: &mut Rng) -> Tensor {
        &self.mean + (&self.log_variance / 2.0).exp() * noise_like(&self.mean, rng)
    }

    /// KL from the standard normal: averaged over each layer's elements, and summed over the layers.
    pub fn divergence_from_prior(&self) -> Tensor {
        let each = (self.mean.square() + self.log_variance.exp() - 1.0 - &self.log_variance) / 2.0;
        each.mean(None) * self.mean.size()[0]
    }
}

/// One small network for each layer, from an image's summary to its latent's distribution.
pub(crate) struct Posterior {
    hidden: Vec<Affine>,
    output: Vec<Affine>,
    /// `[tokens, width]`
    shape: [i64; 2],
}

impl Posterior {
    /// Starts with a mean of zero for every image, so that an untrained Do-Prompt scores as its host does.
    pub fn new(setup: &mut Setup, [layers, tokens, width]: [i64; 3], hidden_width: i64) -> Result<Self> {
        let (inputs, outputs) = (setup.clip.sizes().joint_width, 2 * tokens * width);
        let mut posterior = Self { hidden: Vec::new(), output: Vec::new(), shape: [tokens, width] };
        for layer in 0..layers {
            let name = |part: &str| format!("posterior.{layer}.{part}");
            let bias =
                Tensor::from_slice(&[0.0, LOG_VARIANCE_AT_START]).repeat_interleave_self_int(outputs / 2, 0, None);
            posterior.hidden.push(setup.affine(&name("hidden"), inputs, hidden_width)?);
            posterior.output.push(Affine {
                weight: setup.learned(&name("output.weight"), &[outputs, hidden_width], Init::Zeros)?,
                bias: setup.learned(&name("output.bias"), &[outputs], Init::Values(bias))?,
            });
        }
        Ok(posterior)
    }

    /// `summaries` is `[images, joint width]`.
    pub fn given(&self, summaries: &Tensor) -> Gaussian {
        self.decode(&self.encode(summaries))
    }

    /// The mean of the means over all `summaries`: `[layers, tokens, width]`. The output map is linear, so it is
    /// applied once, to the mean of its inputs.
    pub fn mean_over(&self, summaries: &Tensor) -> Tensor {
        self.decode(&self.encode(summaries).mean_dim(1, true, None)).mean.squeeze_dim(1)
    }

    fn encode(&self, summaries: &Tensor) -> Tensor {
        Affine::apply_each(&self.hidden, &summaries.expand([self.hidden.len() as i64, -1, -1], false)).gelu("none")
    }

    fn decode(&self, hidden: &Tensor) -> Gaussian {
        let [tokens, width] = self.shape;
        let both = Affine::apply_each(&self.output, hidden).unflatten(2, [2, tokens, width]);
        Gaussian {
            mean: both.select(2, 0),
            log_variance: both.select(2, 1).clamp(LOG_VARIANCE_RANGE.0, LOG_VARIANCE_RANGE.1),
        }
    }
}

/// A change to the environment channels of the latents `[layers, images + 1, tokens, width]`, the text's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intervention {
    /// To zero.
    Mask,
    /// To the next image's; for the text or a lone image, to the previous step's.
    Swap,
    /// To a draw from the prior.
    Resample,
}

impl Intervention {
    /// Leaves the first `core` channels, and their gradient, as they are. `previous` is [`last_image_and_text`] of
    /// the previous step's latents.
    pub fn apply(self, latents: &Tensor, core: i64, previous: Option<&Tensor>, rng: &mut Rng) -> Tensor {
        let images = latents.size()[1] - 1;
        let donors = match self {
            Self::Mask => latents.zeros_like(),
            Self::Resample => noise_like(latents, rng),
            Self::Swap => {
                let previous =
                    previous.map_or_else(|| noise_like(&last_image_and_text(latents), rng), Tensor::shallow_clone);
                let next_images = latents.detach().narrow(1, 0, images).roll([-1], [1]);
                if images == 1 { previous } else { Tensor::cat(&[next_images, previous.narrow(1, 1, 1)], 1) }
            }
        };
        Tensor::cat(&[latents.slice(3, 0, core, 1), donors.slice(3, core, None, 1)], 3)
    }
}

/// What the next step's swap may need of these latents: `[layers, 2, tokens, width]`.
pub(crate) fn last_image_and_text(latents: &Tensor) -> Tensor {
    latents.detach().narrow(1, -2, 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn latents(images: i64, stream: usize) -> Tensor {
        Rng::new("latents", &[stream]).normal(&[3, images + 1, 2, 8], 1.0)
    }

    fn environment(x: &Tensor) -> Tensor {
        x.narrow(-1, 4, 4)
    }

    #[test]
    fn an_intervention_changes_every_environment_channel_and_no_core_one() {
        let previous = last_image_and_text(&latents(3, 1));
        for intervention in [Intervention::Mask, Intervention::Swap, Intervention::Resample] {
            for (images, previous) in [(1, None), (1, Some(&previous)), (4, None), (4, Some(&previous))] {
                let before = latents(images, 0).set_requires_grad(true);
                let after = intervention.apply(&before, 4, previous, &mut Rng::new("step", &[]));
                assert!(after.narrow(3, 0, 4).equal(&before.narrow(3, 0, 4)), "{intervention:?}");
                assert_eq!(environment(&after).eq_tensor(&environment(&before)).sum(None).int64_value(&[]), 0);
                after.sum(None).backward();
                let by_channel = Vec::<f32>::try_from(before.grad().mean_dim([0, 1, 2].as_slice(), false, None));
                assert_eq!(by_channel.unwrap(), [1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
            }
        }
    }

    #[test]
    fn a_swap_takes_the_next_images_environment_and_the_previous_steps_text() {
        let (now, previous, mut rng) = (latents(3, 0), latents(3, 1), Rng::new("step", &[]));
        let swapped = Intervention::Swap.apply(&now, 4, Some(&last_image_and_text(&previous)), &mut rng);
        let expected = Tensor::stack(&[now.select(1, 1), now.select(1, 2), now.select(1, 0), previous.select(1, 3)], 1);
        assert!(environment(&swapped).equal(&environment(&expected)));
        assert_eq!(environment(&Intervention::Mask.apply(&now, 4, None, &mut rng)).norm().double_value(&[]), 0.0);
    }

    #[test]
    fn the_divergence_is_the_closed_form_and_agrees_with_the_samples() {
        let filled = |value: f64| Tensor::full([3, 500, 4, 50], value, tch::kind::FLOAT_CPU);
        let (mean, deviation) = (0.8, 0.5f64);
        let gaussian = Gaussian { mean: filled(mean), log_variance: filled(2.0 * deviation.ln()) };
        let found = gaussian.divergence_from_prior().double_value(&[]);
        let closed_form = (1.0 / deviation).ln() + (deviation.powi(2) + mean * mean) / 2.0 - 0.5;
        approx::assert_abs_diff_eq!(found, 3.0 * closed_form, epsilon = 1e-5);

        let x = gaussian.sample(&mut Rng::new("sample", &[]));
        let log_ratio = (x.square() - ((&x - mean) / deviation).square()) / 2.0 - deviation.ln();
        approx::assert_abs_diff_eq!(found, 3.0 * log_ratio.mean(None).double_value(&[]), epsilon = 0.02);
    }
}
