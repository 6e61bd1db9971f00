//! Decodes and crops images ahead of the towers.

use clip_core::{Clip, Images, Rng};
use datasets::{Sample, prefetch};

use crate::Result;

const MAX_THREADS: usize = 16;

/// How an image is cut to the input size.
pub(crate) enum Crop {
    Center,
    /// Each image brings its own generator, so the number of threads cannot change a crop.
    Random {
        min_area: f64,
        rng: Rng,
    },
}

/// Batches of `size` images and their labels, in order. The last may be smaller.
pub(crate) fn batches(
    clip: &Clip,
    jobs: impl Iterator<Item = (Sample, Crop)>,
    size: usize,
) -> impl Iterator<Item = Result<(Images, Vec<usize>)>> {
    // The other cores are the towers'.
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MAX_THREADS));
    let preprocessing = clip.preprocessing().clone();
    let mut crops = prefetch(jobs, threads, 2 * size.max(threads), move |(sample, crop)| -> Result<_> {
        let picture = sample.image.decode()?;
        let crop = match crop {
            Crop::Center => preprocessing.center_crop(&picture),
            Crop::Random { min_area, mut rng } => preprocessing.random_crop(&picture, min_area, &mut rng),
        };
        Ok((crop, sample.label))
    });
    std::iter::from_fn(move || match crops.by_ref().take(size).collect::<Result<(Vec<_>, Vec<_>)>>() {
        Ok((crops, _)) if crops.is_empty() => None,
        batch => Some(batch.map(|(crops, labels)| (clip.images(&crops), labels))),
    })
}
