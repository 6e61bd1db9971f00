//! Which images each step sees, and how they are cropped.

use clip_core::{Crop, Images, Rng, upload};
use datasets::Sample;
use tch::Tensor;

use crate::{Error, Model, Result};

type Batches<'a> = Box<dyn Iterator<Item = clip_core::Result<(Images, Vec<usize>)>> + 'a>;

/// The images and labels of every step after the first `done`. They depend only on the seed and the step.
pub(crate) fn training_batches<'a>(model: &'a Model, samples: &'a [Sample], done: usize) -> Result<Batches<'a>> {
    let (clip, training, seed) = (model.clip(), model.recipe().training(), model.seed() as usize);
    let (batch, steps_per_epoch) = training.epoch_shape(samples.len());
    // The epoch, the position in it, and the sample.
    let places = (0..training.epochs).flat_map(move |epoch| {
        let mut order = Vec::from_iter(0..samples.len());
        Rng::new("order", &[seed, epoch]).shuffle(&mut order);
        order
            .into_iter()
            .take(steps_per_epoch * batch)
            .enumerate()
            .map(move |(position, index)| (epoch, position, index))
    });
    let mut places = places.skip(done * batch);
    let crop = move |index: usize, round: usize, position: usize| {
        let rng = Rng::new("crop", &[seed, round, position]);
        (samples[index].clone(), Crop::Random { min_area: training.min_crop_area, rng })
    };
    let rounds = training.crop_bank.min(training.epochs);
    if rounds == 0 {
        return Ok(Box::new(
            clip.batches(places.map(move |(epoch, position, index)| crop(index, epoch, position)), batch),
        ));
    }

    if !model.leaves_image_tower_alone()? {
        let cause =
            format!("{} changes the image tower, so it has no use for frozen features", model.recipe().method());
        return Err(Error::setting("crop_bank", cause));
    }
    let crops = (0..rounds).flat_map(|round| (0..samples.len()).map(move |index| crop(index, round, index)));
    let bank = clip.encode_crops(&Vec::from_iter(crops), "Filling the crop bank")?;
    Ok(Box::new(std::iter::from_fn(move || {
        let entry = |(epoch, _, index): (usize, usize, usize)| {
            (((epoch % rounds) * samples.len() + index) as i64, samples[index].label)
        };
        let (rows, labels): (Vec<i64>, Vec<usize>) = places.by_ref().take(batch).map(entry).unzip();
        let features = bank.index_select(0, &upload(&Tensor::from_slice(&rows), bank.device()));
        (!rows.is_empty()).then(|| Ok((clip.encoded_images(&features), labels)))
    })))
}
