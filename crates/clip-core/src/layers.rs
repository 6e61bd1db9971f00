//! Frozen linear maps and layer norms, and the choice of kernel for the former.

use tch::{Device, Kind, Tensor};

use crate::{Result, Runtime, TensorFile};

/// Below this many rows, rearranging the weights for oneDNN takes longer than its faster product saves.
const MIN_ONEDNN_ROWS: i64 = 32;

/// How a CPU multiplies by frozen fp32 weights. Both kernels take the same fp32 sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    /// libtorch's own matrix product.
    Blas,
    /// oneDNN, which libtorch calls for convolutions: a linear map is a 1x1 convolution.
    OneDnn,
}

impl Kernel {
    /// Chosen from the CPU's features and never by timing, so that a run is repeatable.
    ///
    /// libtorch's BLAS leaves AVX-512 unused on AMD processors, where oneDNN is twice as fast.
    pub fn for_this_cpu() -> Self {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx512f") {
            return Self::OneDnn;
        }
        Self::Blas
    }
}

/// Takes weights out of a file and puts them where, and in the format that, the towers run.
pub(crate) struct Loader<'a> {
    pub file: &'a mut TensorFile,
    pub runtime: &'a Runtime,
}

impl Loader<'_> {
    pub fn tensor(&mut self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let tensor = self.file.take(name, shape)?;
        Ok(self.place(&tensor))
    }

    /// For the small tensors at the ends of a tower, where rounding would cost accuracy and save no time.
    pub fn fp32(&mut self, name: &str, shape: &[i64]) -> Result<Tensor> {
        Ok(self.file.take(name, shape)?.to_device(self.runtime.device))
    }

    pub fn norm(&mut self, name: &str, width: i64) -> Result<LayerNorm> {
        let weight = self.fp32(&format!("{name}.weight"), &[width])?;
        Ok(LayerNorm { weight, bias: self.fp32(&format!("{name}.bias"), &[width])? })
    }

    /// The map stored as `{prefix}weight` and `{prefix}bias`, with its input and its output multiplied by constants.
    pub fn linear(&mut self, prefix: &str, [outputs, inputs]: [i64; 2], before: f64, after: f64) -> Result<Linear> {
        let mut weight = self.file.take(&format!("{prefix}weight"), &[outputs, inputs])?;
        let bias = self.file.take(&format!("{prefix}bias"), &[outputs])? * after;
        if before * after != 1.0 {
            weight *= before * after;
        }
        let weight = self.place(&weight);
        // Half-precision products reach oneDNN without help.
        let cpu_fp32 = weight.device() == Device::Cpu && weight.kind() == Kind::Float;
        Ok(Linear {
            weight,
            bias: self.place(&bias),
            kernel: if cpu_fp32 { self.runtime.kernel } else { Kernel::Blas },
        })
    }

    fn place(&self, tensor: &Tensor) -> Tensor {
        tensor.to_kind(self.runtime.precision.kind()).to_device(self.runtime.device)
    }
}

pub(crate) struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
}

impl LayerNorm {
    /// Takes and returns fp32.
    pub fn apply(&self, x: &Tensor) -> Tensor {
        x.layer_norm(self.weight.size(), Some(&self.weight), Some(&self.bias), 1e-5, false)
    }
}

pub(crate) struct Linear {
    weight: Tensor,
    bias: Tensor,
    kernel: Kernel,
}

impl Linear {
    /// The map that gives only `count` of the outputs, from `start` on. It shares the weights.
    pub fn outputs(&self, start: i64, count: i64) -> Self {
        Self { weight: self.weight.narrow(0, start, count), bias: self.bias.narrow(0, start, count), ..*self }
    }

    /// `[batch, rows, inputs]` to `[batch, rows, outputs]`, in the weights' format.
    pub fn apply(&self, x: &Tensor) -> Tensor {
        let x = x.to_kind(self.weight.kind());
        let (batch, rows, inputs) = x.size3().expect("tokens have three axes");
        if self.kernel == Kernel::Blas || batch * rows < MIN_ONEDNN_ROWS {
            return x.linear(&self.weight, Some(&self.bias));
        }
        // Rows of tokens are already a channels-last picture one pixel wide, so nothing is copied.
        let picture = x.reshape([1, -1, 1, inputs]).permute([0, 3, 1, 2]);
        let filter = self.weight.view([-1, 1, 1, inputs]).permute([0, 3, 1, 2]);
        // Dilating a 1x1 filter changes nothing, but without it libtorch passes oneDNN over when it has one thread.
        let mapped = picture.conv2d(&filter, Some(&self.bias), [1, 1], [0, 0], [1, 2], 1);
        mapped.permute([0, 2, 3, 1]).reshape([batch, rows, -1])
    }
}
