//! Small copies of large photos, so that training decodes each once and not in every epoch.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use datasets::{Decoding, Source};
use image::RgbImage;

use crate::{Preprocessing, Result};

/// Beyond this, a photo is decoded and shrunk again each time, to the same pixels.
const MAX_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(crate) struct Shrunk(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// By the file and the bits of the smallest crop's area.
    pictures: HashMap<(PathBuf, u64), Arc<RgbImage>>,
    bytes: usize,
}

impl Shrunk {
    /// The picture to cut training crops from. A benchmark's is never shrunk: its crops must be the field's.
    pub fn decode(&self, image: &Source, preprocessing: &Preprocessing, min_area: f64) -> Result<Arc<RgbImage>> {
        let Some(path) = image.path().filter(|_| image.decoding() == Some(Decoding::Photo)) else {
            return Ok(Arc::new(image.decode()?));
        };
        let (key, kept) = ((path.to_owned(), min_area.to_bits()), || self.0.lock().expect("nothing panics under it"));
        if let Some(small) = kept().pictures.get(&key) {
            return Ok(Arc::clone(small));
        }
        let picture = image.decode()?;
        let Some(small) = preprocessing.shrunk(&picture, min_area).map(Arc::new) else { return Ok(Arc::new(picture)) };
        let mut kept = kept();
        if kept.bytes + small.len() <= MAX_BYTES {
            kept.bytes += small.len();
            kept.pictures.insert(key, Arc::clone(&small));
        }
        Ok(small)
    }
}
