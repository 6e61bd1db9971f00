//! One image's answer, with its margin split into named parts.

use image::RgbImage;
use sae_concepts::Splice;
use serde::Serialize;
use tch::Tensor;

use crate::pursuit::{Sparse, pursue};
use crate::{HeatMap, values};

/// The most named directions that describe one image.
pub const MAX_CONCEPTS: usize = 30;

/// Why an image got its label: `margin` = `baseline` + the concepts' contributions + `unexplained`, all in logits.
///
/// Let f be the image's feature, μ its mean over the training images, and d the top class's feature less the
/// runner-up's, times the logit scale. Then f − μ is approximated by Σ wⱼ·cⱼ over word directions cⱼ, which are
/// chosen without looking at d.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    /// The image's name.
    pub path: String,
    /// The class with the highest logit.
    pub label: String,
    /// The class with the second highest.
    pub runner_up: String,
    /// The top class's share of the softmax.
    pub probability: f64,
    /// The difference of the two logits, f·d.
    pub margin: f64,
    /// The margin of the mean training image, μ·d.
    pub baseline: f64,
    /// The largest contribution first, whatever its sign.
    pub concepts: Vec<Contribution>,
    /// What the words leave out, (f − μ − Σ wⱼ·cⱼ)·d.
    pub unexplained: f64,
    /// Present if heat maps were asked for.
    #[serde(skip)]
    pub view: Option<View>,
}

/// One word's part of a margin.
#[derive(Clone, Debug, Serialize)]
pub struct Contribution {
    /// The word.
    pub name: String,
    /// wⱼ: how much more of it the image has than the mean training image.
    pub weight: f64,
    /// wⱼ·cⱼ·d: positive if it favours the top class.
    pub contribution: f64,
}

/// What the model saw, and which parts of it raise the top class's logit.
#[derive(Clone, Debug)]
pub struct View {
    /// The image after the test transform.
    pub crop: RgbImage,
    /// The model's heat map.
    pub heat: HeatMap,
    /// Zero-shot CLIP's, for the same class.
    pub zero_shot_heat: HeatMap,
}

/// The parts of one margin.
pub(crate) struct Split {
    pub baseline: f64,
    pub concepts: Vec<Contribution>,
    pub unexplained: f64,
}

/// Splits the inner products of matching rows of `features` and `contrasts`, which are f and d.
///
/// The words live in the features' leading columns. Any further ones, such as a bias input, get no name.
pub(crate) fn split(features: &Tensor, mean: &Tensor, contrasts: &Tensor, words: &Splice) -> Vec<Split> {
    let (centred, width) = (features - mean, words.directions().size()[1]);
    // With a direction for every axis any feature would be fitted exactly, by words that mean nothing.
    let count = (MAX_CONCEPTS as i64).min(width / 2).max(1);
    let Sparse { indices, weights } = pursue(&centred.narrow(1, 0, width), words.directions(), count);
    let terms = words.directions().index(&[Some(&indices)]) * weights.unsqueeze(2);
    let terms = terms.constant_pad_nd([0, features.size()[1] - width]);
    let rests = centred - terms.sum_dim_intlist(1, false, None);

    let split_one = |image: i64| {
        let contrast = contrasts.get(image);
        let (weights, contributions) = (values(&weights.get(image)), values(&terms.get(image).mv(&contrast)));
        let names = values(&indices.get(image)).into_iter().map(|index| words.words()[index as usize].clone());
        let parts = names.zip(weights).zip(contributions);
        let mut concepts =
            Vec::from_iter(parts.map(|((name, weight), contribution)| Contribution { name, weight, contribution }));
        concepts.sort_by(|a, b| b.contribution.abs().total_cmp(&a.contribution.abs()));
        let share = |x: &Tensor| x.dot(&contrast).double_value(&[]);
        Split { baseline: share(mean), concepts, unexplained: share(&rests.get(image)) }
    };
    (0..features.size()[0]).map(split_one).collect()
}
