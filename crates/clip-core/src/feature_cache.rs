//! Frozen image features, kept on disk by content, backbone and transform.

use datasets::{Sample, prefetch};
use tch::Tensor;

use crate::feed::TEST_BATCH;
use crate::{Clip, Crop, Result};

/// For each sample, a text that changes if its pixels do, and not if it is renamed or moved.
pub fn fingerprints<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Result<Vec<String>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let sources = samples.into_iter().map(|sample| sample.image.clone());
    prefetch(sources, threads, 8 * threads, |image| {
        Ok(format!("{} {:?}", blake3::hash(&image.content()?), image.decoding()))
    })
    .collect()
}

fn transform_key(crop: &Crop) -> String {
    match crop {
        Crop::Center => "center".into(),
        Crop::Random { min_area, rng } => format!("random {min_area} {}", rng.fingerprint()),
    }
}

impl Clip {
    /// Frozen features `[samples, joint width]` of at least one sample under the test transform, not normalised.
    pub fn encode_images(&self, samples: &[Sample]) -> Result<Tensor> {
        self.encode_crops(
            &Vec::from_iter(samples.iter().map(|sample| (sample.clone(), Crop::Center))),
            "Encoding images",
        )
    }

    /// The same for any crops. Those in the runtime's cache are not even decoded.
    pub fn encode_crops(&self, crops: &[(Sample, Crop)], title: &str) -> Result<Tensor> {
        let (cache, width) = (&self.runtime().cache, self.sizes().joint_width);
        let fingerprints = fingerprints(crops.iter().map(|(sample, _)| sample))?;
        // An entry is a whole batch. An image's last bits can depend on its batch, and no result may depend on what
        // other runs have left in the cache.
        let batches =
            Vec::from_iter(crops.chunks(TEST_BATCH).zip(fingerprints.chunks(TEST_BATCH)).map(|(batch, prints)| {
                let transforms = Vec::from_iter(batch.iter().map(|(_, crop)| transform_key(crop)));
                let key = format!("images {} {prints:?} {transforms:?}", self.arithmetic());
                (batch, cache.get(&key, &[batch.len() as i64, width]), key)
            }));
        let missing = batches.iter().filter(|(_, cached, _)| cached.is_none()).flat_map(|(batch, ..)| *batch);
        let mut task = self.runtime().task(title, missing.clone().count());
        let mut decoded = self.batches(missing.cloned(), TEST_BATCH);
        let mut features = Vec::new();
        for (batch, cached, key) in &batches {
            features.push(match cached {
                Some(cached) => cached.to_device(self.device()),
                None => {
                    let computed = decoded.next().expect("each missing batch is decoded")?.0.frozen_features();
                    cache.put(key, &computed);
                    task.advance(batch.len(), "");
                    computed
                }
            });
        }
        Ok(Tensor::cat(&features, 0))
    }
}
