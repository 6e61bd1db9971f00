//! Decodes and crops images ahead of the towers.

use datasets::{Sample, prefetch};
use tch::Tensor;

use crate::shrunk::Shrunk;
use crate::{Clip, Images, Result, Rng};

const MAX_THREADS: usize = 16;
pub(crate) const TEST_BATCH: usize = 32;

/// How an image is cut to the input size.
#[derive(Clone, Debug)]
pub enum Crop {
    /// By the test transform.
    Center,
    /// By the training transform.
    Random {
        /// The smallest share of the image that the crop covers.
        min_area: f64,
        /// Each image brings its own generator, so the number of threads cannot change a crop.
        rng: Rng,
    },
}

impl Clip {
    /// Batches of `size` images and their labels, in order. The last may be smaller.
    pub fn batches(
        &self,
        jobs: impl Iterator<Item = (Sample, Crop)>,
        size: usize,
    ) -> impl Iterator<Item = Result<(Images, Vec<usize>)>> {
        // The other cores are the towers'.
        let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MAX_THREADS));
        let (preprocessing, shrunk) = (self.preprocessing().clone(), Shrunk::default());
        let mut crops = prefetch(jobs, threads, 2 * size.max(threads), move |(sample, crop)| -> Result<_> {
            let crop = match crop {
                Crop::Center => preprocessing.center_crop(&sample.image.decode()?),
                Crop::Random { min_area, mut rng } => preprocessing.random_crop(
                    &*shrunk.decode(&sample.image, &preprocessing, min_area)?,
                    min_area,
                    &mut rng,
                ),
            };
            Ok((crop, sample.label))
        });
        std::iter::from_fn(move || match crops.by_ref().take(size).collect::<Result<(Vec<_>, Vec<_>)>>() {
            Ok((crops, _)) if crops.is_empty() => None,
            batch => Some(batch.map(|(crops, labels)| (self.images(&crops), labels))),
        })
    }

    /// Joins the rows that `compute` gives, without gradients, for at least one sample under the test transform.
    pub fn per_image(&self, samples: &[Sample], title: &str, compute: impl Fn(&Images) -> Tensor) -> Result<Tensor> {
        let _frozen = tch::no_grad_guard();
        let mut task = self.runtime().task(title, samples.len());
        let mut rows = Vec::new();
        for batch in self.batches(samples.iter().map(|sample| (sample.clone(), Crop::Center)), TEST_BATCH) {
            let (images, labels) = batch?;
            rows.push(compute(&images));
            task.advance(labels.len(), "");
        }
        Ok(Tensor::cat(&rows, 0))
    }
}
