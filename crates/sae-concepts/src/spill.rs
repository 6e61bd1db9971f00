//! Rows of features in a temporary file, so that a corpus of any size takes little memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use clip_core::{Error, Result, Rng};
use tch::{Device, Kind, Tensor};

pub(crate) struct Spill {
    /// It has no name, so it goes however the process ends.
    file: File,
    width: i64,
    pub moments: Moments,
}

/// The mean and the variance of rows that arrive in batches.
pub(crate) struct Moments {
    pub rows: usize,
    sum: Tensor,
    squares: f64,
}

impl Moments {
    pub fn new(width: i64) -> Self {
        Self { rows: 0, sum: Tensor::zeros([width], (Kind::Double, Device::Cpu)), squares: 0.0 }
    }

    /// `[rows, width]`
    pub fn add(&mut self, rows: &Tensor) {
        let rows = rows.to_device(Device::Cpu).to_kind(Kind::Double);
        self.rows += rows.size()[0] as usize;
        self.sum += rows.sum_dim_intlist(0, false, None);
        self.squares += rows.square().sum(None).double_value(&[]);
    }

    /// `[width]`, on the CPU.
    pub fn mean(&self) -> Tensor {
        (&self.sum / self.rows as f64).to_kind(Kind::Float)
    }

    /// The mean squared distance of a row from the mean, unless the rows differ by no more than rounding.
    pub fn variance(&self) -> Option<f64> {
        let rows = self.rows as f64;
        let variance = (self.squares - self.sum.square().sum(None).double_value(&[]) / rows) / rows;
        (variance > 1e-10 * self.squares / rows).then_some(variance)
    }
}

impl Spill {
    pub fn new(width: i64) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(failure)?, width, moments: Moments::new(width) })
    }

    /// `[rows, width]`
    pub fn append(&mut self, rows: &Tensor) -> Result<()> {
        let rows = rows.to_device(Device::Cpu).to_kind(Kind::Float).contiguous();
        let mut bytes = vec![0; rows.numel() * size_of::<f32>()];
        rows.copy_data_u8(&mut bytes, rows.numel());
        self.moments.add(&rows);
        self.file.seek(SeekFrom::End(0)).and_then(|_| self.file.write_all(&bytes)).map_err(failure)
    }

    /// `[indices, width]`, on the CPU.
    pub fn rows(&self, indices: &[usize]) -> Result<Tensor> {
        let (mut file, row_bytes) = (&self.file, self.width as usize * size_of::<f32>());
        let mut bytes = vec![0; indices.len() * row_bytes];
        for (&index, row) in indices.iter().zip(bytes.chunks_mut(row_bytes)) {
            file.seek(SeekFrom::Start((index * row_bytes) as u64))
                .and_then(|_| file.read_exact(row))
                .map_err(failure)?;
        }
        Ok(Tensor::from_data_size(&bytes, &[indices.len() as i64, self.width], Kind::Float))
    }

    /// Draws with replacement, which needs no list of the rows.
    pub fn sample(&self, count: usize, rng: &mut Rng) -> Result<Tensor> {
        self.rows(&Vec::from_iter((0..count).map(|_| rng.below(self.moments.rows))))
    }
}

fn failure(cause: io::Error) -> Error {
    Error::file(&std::env::temp_dir(), format!("cannot keep the features here ({cause}). Set TMPDIR to a roomy folder"))
}
