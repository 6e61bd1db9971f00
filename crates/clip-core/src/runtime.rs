//! Where and how the towers run.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tch::{Cuda, Device, Kind, Tensor};

use crate::{Cache, Error, Kernel, Progress, Result, Silent, Task};

/// The machine's side of a run. The default is the CPU in fp32, with the user's cache and no progress output.
#[derive(Clone)]
pub struct Runtime {
    /// Where tensors live. Get a CUDA device from [`select_device`].
    pub device: Device,
    /// The number format of the frozen towers.
    pub precision: Precision,
    /// How a CPU multiplies by the frozen weights.
    pub kernel: Kernel,
    /// Where results worth keeping between runs go.
    pub cache: Cache,
    /// Who hears about long work.
    pub progress: Arc<dyn Progress>,
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            device: Device::Cpu,
            precision: Precision::Auto,
            kernel: Kernel::for_this_cpu(),
            cache: Cache::of_user(),
            progress: Arc::new(Silent),
        }
    }
}

impl Runtime {
    /// Begins a task of `total` units.
    pub fn task(&self, title: &str, total: usize) -> Task {
        Task::begin(&self.progress, title, total)
    }

    /// The device as [`select_device`] spells it.
    pub fn device_name(&self) -> String {
        match self.device {
            Device::Cuda(index) => format!("cuda:{index}"),
            other => format!("{other:?}").to_lowercase(),
        }
    }
}

/// The number format of the frozen towers. Prompts, features, optimiser state and losses are always fp32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// fp32 on a CPU and fp16 on a GPU. A loaded backbone's runtime says which.
    Auto,
    /// Exact.
    Fp32,
    /// Half the bits with fp32's range; fast on CPUs with AVX-512 BF16.
    Bf16,
    /// Half the bits, for GPUs.
    Fp16,
}

impl Precision {
    /// What it means on `device`. `Auto` is never bf16, whose 8 bits move accuracy by more than 0.3 points.
    pub fn on(self, device: Device) -> Self {
        match self {
            Self::Auto if device.is_cuda() => Self::Fp16,
            Self::Auto => Self::Fp32,
            chosen => chosen,
        }
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Auto | Self::Fp32 => Kind::Float,
            Self::Bf16 => Kind::BFloat16,
            Self::Fp16 => Kind::Half,
        }
    }
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "fp32" => Ok(Self::Fp32),
            "bf16" => Ok(Self::Bf16),
            "fp16" => Ok(Self::Fp16),
            _ => Err("expected auto, fp32, bf16 or fp16"),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Resolves `auto`, `cpu`, `cuda` or `cuda:N`. Call it before making any tensor.
///
/// Asking for CUDA never falls back. `auto` takes the first GPU, and tells `progress` if the machine has an NVIDIA
/// driver that it cannot use.
pub fn select_device(name: &str, progress: &dyn Progress) -> Result<Device> {
    let refuse = |cause: String| Error::Device { device: name.to_owned(), cause };
    match name.to_lowercase().as_str() {
        "cpu" => Ok(Device::Cpu),
        "auto" if !["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists()) => Ok(Device::Cpu),
        "auto" => Ok(cuda(0).unwrap_or_else(|cause| {
            progress.notice(&format!("Running on the CPU: {cause}"));
            Device::Cpu
        })),
        "cuda" => cuda(0).map_err(refuse),
        other => match other.strip_prefix("cuda:").and_then(|index| index.parse().ok()) {
            Some(index) => cuda(index).map_err(refuse),
            None => Err(refuse("expected auto, cpu, cuda or cuda:N".into())),
        },
    }
}

fn cuda(index: usize) -> std::result::Result<Device, String> {
    // The linker drops this library because no symbol of it is named, and libtorch then sees no GPU.
    // SAFETY: its initialisers only register kernels with the libtorch that is already loaded.
    let library = unsafe { libloading::Library::new("libtorch_cuda.so") }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        format!("libtorch's CUDA part does not load ({cause}). Install it with `make build CUDA=1`")
    })?;
    // The registered kernels point into it for the rest of the process.
    std::mem::forget(library);
    match Cuda::device_count() as usize {
        count if index < count => Ok(Device::Cuda(index)),
        count => Err(format!("CUDA sees {count} GPUs. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES")),
    }
}

/// A CPU tensor's values on `device`. A plain copy to a GPU waits for all its queued work; one from pinned memory does not.
pub fn upload(tensor: &Tensor, device: Device) -> Tensor {
    let staged = if device.is_cuda() { tensor.internal_pin_memory(device) } else { tensor.shallow_clone() };
    staged.to_device_(device, tensor.kind(), true, false)
}

/// Keeps freed activations with the allocator, so that each step reuses the pages of the last.
///
/// glibc hands every large block back to the kernel and then faults it in again. This changes the whole process, so
/// programs call it and libraries do not.
pub fn retain_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes the allocator's lock and only sets thresholds.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
    }
}
