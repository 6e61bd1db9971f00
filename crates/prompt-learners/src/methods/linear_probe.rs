//! The linear probe (Radford et al., ICML 2021): logistic regression on frozen image features.

use clip_core::{Clip, Rng};
use datasets::{Dataset, Sample, check_images};
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::logistic::{fit, with_bias_input};
use crate::{Learner, Method, Notes, Result, Scorer, Scores, Setup, within};

/// The powers of ten that the search for γ tries first. The first of the best is refined.
const COARSE_EXPONENTS: [f64; 7] = [6.0, 4.0, 2.0, 0.0, -2.0, -4.0, -6.0];
const REFINEMENTS: usize = 8;

/// The settings of [`LinearProbe`].
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    /// γ: the weight of the data against the penalty. Unset, it is chosen on the validation images.
    pub gamma: Option<f64>,
}

/// A linear classifier, fitted at once and not by the trainer.
pub struct LinearProbe {
    clip: Clip,
    gamma: Option<f64>,
    /// `[classes, joint width + 1]`, the bias last.
    weights: Tensor,
}

impl Method for LinearProbe {
    const NAME: &'static str = "linear-probe";
    const RECIPES: &'static str = "[[rule]]\nset = { epochs = 0 }";
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let shape = [setup.classes.names.len() as i64, setup.clip.sizes().joint_width + 1];
        let gamma = settings.gamma.map(|gamma| within("gamma", gamma, 1e-9..=1e9)).transpose()?;
        Ok(Self { clip: setup.clip.clone(), gamma, weights: setup.state("weights", &shape)? })
    }

    fn scores_unseen_classes(_: &Settings) -> bool {
        false
    }
}

impl Learner for LinearProbe {
    fn prepare(&mut self, data: &Dataset, _: &mut Rng) -> Result<Notes> {
        let encode = |samples: &[Sample]| -> Result<_> {
            let labels = Tensor::from_slice(&Vec::from_iter(samples.iter().map(|sample| sample.label as i64)));
            Ok((self.clip.encode_images(samples)?, labels.to_device(self.clip.device())))
        };
        let searching = self.gamma.is_none() && !data.val.is_empty();
        let validation =
            searching.then(|| check_images(&data.val).map_err(Into::into).and_then(|()| encode(&data.val)));
        let (validation, (features, labels)) = (validation.transpose()?, encode(&data.train)?);
        let fitted = |gamma: f64| fit(&features, &labels, data.classes.len() as i64, gamma);

        let (gamma, origin) = match (self.gamma, validation) {
            (Some(gamma), _) => (gamma, "as set"),
            (None, None) => (1.0, "since there are no validation images to choose it on"),
            (None, Some((features, labels))) => {
                let mut task = self.clip.runtime().task("Choosing gamma", COARSE_EXPONENTS.len() + REFINEMENTS + 1);
                let exponent = search(|exponent| {
                    let predictions =
                        with_bias_input(&features).matmul(&fitted(10f64.powf(exponent)).tr()).argmax(1, false);
                    task.advance(1, "");
                    predictions.eq_tensor(&labels).sum(Kind::Int64).int64_value(&[])
                });
                (10f64.powf(exponent), "chosen on the validation images")
            }
        };
        self.weights.copy_(&fitted(gamma));
        Ok(Notes { remarks: vec![format!("The probe's gamma is {gamma:.2e}, {origin}.")], ..Notes::default() })
    }

    fn scorer(&self) -> Scorer<'_> {
        let classes = &self.weights / self.clip.logit_scale();
        Box::new(move |images| Scores::new(&with_bias_input(&images.frozen_features()), &classes))
    }
}

/// CoOp's search for the exponent with the most `correct` answers: a coarse grid, and then an interval around its
/// best whose worse end keeps moving to the middle. In the interval a tie goes to the stronger penalty.
fn search(mut correct: impl FnMut(f64) -> i64) -> f64 {
    let mut scored = |exponent: f64| (exponent, correct(exponent));
    let coarse =
        COARSE_EXPONENTS.map(&mut scored).into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best });
    let center = coarse.map_or(0.0, |best| best.0);
    let (mut low, mut high) = (scored(center - 1.0), scored(center + 1.0));
    for _ in 1..REFINEMENTS {
        let middle = scored((low.0 + high.0) / 2.0);
        *(if high.1 > low.1 { &mut low } else { &mut high }) = middle;
    }
    if high.1 > low.1 { high.0 } else { low.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_a_peak_and_breaks_ties_as_coops_does() {
        assert!((search(|exponent| -(1e4 * (exponent - 2.4).abs()) as i64) - 2.4).abs() < 0.02);
        assert_eq!(search(|_| 0), 5.0);
    }
}
