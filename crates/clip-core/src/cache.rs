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
        self.get(key, shape).unwrap_or_else(|| {
            let tensor = compute();
            self.put(key, &tensor);
            tensor
        })
    }

    pub(crate) fn get(&self, key: &str, shape: &[i64]) -> Option<Tensor> {
        let entry = std::fs::read(self.path(key)?).ok()?;
        let (checksum, values) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        let whole = values.len() == shape.iter().product::<i64>() as usize * size_of::<f32>();
        (whole && blake3::hash(values) == *checksum).then(|| Tensor::from_data_size(values, shape, Kind::Float))
    }

    pub(crate) fn put(&self, key: &str, tensor: &Tensor) {
        let Some(path) = self.path(key) else { return };
        let values = to_bytes(tensor);
        // A full or read-only cache costs time on the next run, and nothing else.
        let _ = write_atomically(&path, &[blake3::hash(&values).as_bytes(), values.as_slice()].concat());
    }

    /// The folder of its entries, unless it keeps nothing.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join("tensors"))
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder()?.join(blake3::hash(key.as_bytes()).to_string()))
    }
}
