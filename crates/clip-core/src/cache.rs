use std::path::PathBuf;

use tch::{Kind, Tensor};

use crate::storage::to_bytes;
use crate::write_atomically;

/// Tensors kept between runs. Entries may be deleted at any time, and a damaged one is computed again.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// The folder named by `CLIPCUE_CACHE`, or else `clipcue` in the user's cache folder.
    pub fn of_user() -> Self {
        let chosen = std::env::var_os("CLIPCUE_CACHE").filter(|folder| !folder.is_empty());
        Self { folder: chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("clipcue"))) }
    }

    /// A cache in `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()) }
    }

    /// A cache that keeps nothing.
    pub fn none() -> Self {
        Self { folder: None }
    }

    /// The fp32 tensor of this shape stored under `key`, or else what `compute` returns, which is then stored.
    ///
    /// `key` must spell out everything that the value depends on. A stored tensor comes back on the CPU.
    pub fn tensor(&self, key: &str, shape: &[i64], compute: impl FnOnce() -> Tensor) -> Tensor {
        let Some(folder) = &self.folder else { return compute() };
        let path = folder.join("tensors").join(blake3::hash(key.as_bytes()).to_string());
        if let Ok(entry) = std::fs::read(&path)
            && let Some((checksum, values)) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()
            && values.len() == shape.iter().product::<i64>() as usize * size_of::<f32>()
            && blake3::hash(values) == *checksum
        {
            return Tensor::from_data_size(values, shape, Kind::Float);
        }
        let tensor = compute();
        let values = to_bytes(&tensor);
        // A full or read-only cache costs time on the next run, and nothing else.
        let _ = write_atomically(&path, &[blake3::hash(&values).as_bytes(), values.as_slice()].concat());
        tensor
    }
}
