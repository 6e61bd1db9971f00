//! Runs a model on images, and gathers what explains each answer.

use clip_core::{Images, unit};
use datasets::{Source, prefetch};
use image::RgbImage;
use prompt_learners::{Learner, Model, Scorer, against_frozen_images};
use sae_concepts::{Splice, Vocabulary};
use tch::Tensor;

use crate::answer::split;
use crate::heat::{self, grad_cam};
use crate::{Answer, Error, Overview, Result, View, values};

/// Images in one pass. Heat maps keep the pass's activations, and CoCoOp runs every class's text for each image.
const BATCH: usize = 8;

/// How much to find out about each image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The split of the margin.
    Margin,
    /// Also its [`View`], which takes two backward passes.
    WithHeatMaps,
}

/// Explains a trained model, and its answers among its own classes.
pub struct Explainer<'a> {
    model: &'a Model,
    learner: Box<dyn Learner>,
    words: Splice,
    /// μ, `[width]`.
    mean: Tensor,
    /// The model's class features `[classes, width]`, unless they depend on the image.
    classes: Option<Tensor>,
    /// Zero-shot CLIP's unit ones, `[classes, joint width]`.
    zero_shot_classes: Tensor,
}

impl<'a> Explainer<'a> {
    /// Names directions with the built-in word list, which is embedded once for each backbone and then cached.
    pub fn new(model: &'a Model) -> Result<Self> {
        let (clip, classes, _frozen) = (model.clip(), model.classes(), tch::no_grad_guard());
        let refuse = |cause: &str| Err(Error::Unsuitable(format!("this model cannot be explained: {cause}")));
        if classes.names.len() < 2 {
            return refuse("it has one class, so there is no runner-up");
        }
        let learner = model.learner(classes)?;
        let side = clip.preprocessing().size;
        let scores = learner.scorer()(&clip.images(&[RgbImage::new(side, side)]));
        let width = scores.images.size()[1];
        if width < clip.sizes().joint_width {
            return refuse("its image features are not in CLIP's joint space, where the words are");
        }
        if model.mean_feature().len() as i64 != width {
            return refuse("it lacks the mean feature of its training images, which only training in clipcue records");
        }
        Ok(Self {
            mean: Tensor::from_slice(model.mean_feature()).to_device(clip.device()),
            classes: (scores.classes.dim() == 2).then_some(scores.classes),
            zero_shot_classes: unit(&clip.frozen_text_features(&classes.texts(clip, &classes.template)?)),
            words: Splice::new(clip, Vocabulary::built_in())?,
            model,
            learner,
        })
    }

    /// What the model has learned, apart from any image.
    pub fn overview(&self) -> Overview {
        Overview::new(self.model, self.learner.selection(), self.classes.as_ref(), &self.zero_shot_classes, &self.words)
    }

    /// An answer or an error for each image, in order and a batch at a time. An error does not end the rest.
    pub fn answers(
        &self,
        images: impl IntoIterator<Item = Source>,
        detail: Detail,
    ) -> impl Iterator<Item = Result<Answer>> {
        let scorer = tch::no_grad(|| self.learner.scorer());
        let preprocessing = self.model.clip().preprocessing().clone();
        let mut decoded = prefetch(images.into_iter(), 1, 2 * BATCH, move |source: Source| {
            source.decode().map(|picture| (source.name().to_owned(), preprocessing.center_crop(&picture)))
        });
        let batches = std::iter::from_fn(move || {
            Some(Vec::from_iter(decoded.by_ref().take(BATCH))).filter(|batch| !batch.is_empty())
        });
        batches.flat_map(move |batch| {
            let (names, crops): (Vec<_>, Vec<_>) = batch.iter().flatten().cloned().unzip();
            let mut answers = self.answer_batch(&scorer, names, crops, detail).into_iter();
            batch
                .into_iter()
                .filter_map(move |image| image.map_or_else(|error| Some(Err(error.into())), |_| answers.next()))
        })
    }

    fn answer_batch(
        &self,
        scorer: &Scorer,
        names: Vec<String>,
        crops: Vec<RgbImage>,
        detail: Detail,
    ) -> Vec<Result<Answer>> {
        if crops.is_empty() {
            return Vec::new();
        }
        let (clip, _frozen) = (self.model.clip(), tch::no_grad_guard());
        let (images, scale) = (clip.images(&crops), clip.logit_scale());
        let scores = scorer(&images);
        let logits = scores.logits(scale);
        let (best_logits, best) = logits.topk(2, 1, true, true);
        let rows = best.unsqueeze(2).expand([-1, -1, self.mean.size()[0]], false);
        let best_classes = scores.classes.expand([images.count(), -1, -1], false).gather(1, &rows, false);
        let contrasts = (best_classes.select(1, 0) - best_classes.select(1, 1)) * scale;
        let splits = split(&scores.images, &self.mean, &contrasts, &self.words);
        let views = (detail == Detail::WithHeatMaps).then(|| self.views(scorer, &images, crops, &best.select(1, 0)));
        let mut views = views.into_iter().flatten();

        let answers = names.into_iter().zip(splits).zip(0..).map(|((path, split), image)| {
            let view = views.next();
            if !values(&logits.get(image)).into_iter().all(f64::is_finite) {
                return Err(clip_core::Error::file(path.as_ref(), "the model's logits are not finite").into());
            }
            let class = |rank| self.model.classes().names[best.int64_value(&[image, rank]) as usize].clone();
            Ok(Answer {
                path,
                label: class(0),
                runner_up: class(1),
                probability: logits.get(image).softmax(0, None).max().double_value(&[]),
                margin: best_logits.double_value(&[image, 0]) - best_logits.double_value(&[image, 1]),
                baseline: split.baseline,
                concepts: split.concepts,
                unexplained: split.unexplained,
                view,
            })
        });
        answers.collect()
    }

    fn views(&self, scorer: &Scorer, images: &Images, crops: Vec<RgbImage>, labels: &Tensor) -> Vec<View> {
        let block = heat::block(self.model.clip());
        let zero_shot = against_frozen_images(self.zero_shot_classes.shallow_clone());
        let maps = grad_cam(scorer, images, block, labels).into_iter().zip(grad_cam(&zero_shot, images, block, labels));
        crops.into_iter().zip(maps).map(|(crop, (heat, zero_shot_heat))| View { crop, heat, zero_shot_heat }).collect()
    }
}
