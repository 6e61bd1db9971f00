//! Reading and writing files so that an error names the file and a failure leaves nothing half-written.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use tch::{Device, Kind, Tensor};

use crate::{Error, Result};

const METADATA_KEY: &str = "clipcue";

/// Reads a UTF-8 text file, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| Error::file(path, cause))?;
    let text = String::from_utf8(bytes).map_err(|_| Error::file(path, "this is not UTF-8 text. Save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Writes `bytes` beside `path` and renames them into place, making the folder if need be.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        // Opened as any new file is, since temporary files are otherwise private to their owner.
        let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(|cause| Error::file(path, format!("cannot write: {cause}")))
}

/// The tensors of a safetensors file, as fp32 on the CPU, to be taken out one by one and strictly.
pub struct TensorFile {
    path: PathBuf,
    tensors: BTreeMap<String, Tensor>,
    metadata: Option<String>,
    digest: String,
}

impl TensorFile {
    /// Validates and reads a whole file.
    pub fn read(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::file(path, "this is a folder, not a safetensors file"));
        }
        let file = File::open(path).map_err(|cause| Error::file(path, cause))?;
        // SAFETY: the map is only read, and only within this call. Our writers replace files by rename.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(|cause| Error::file(path, cause))?;
        let damaged = |cause: SafeTensorError| {
            Error::file(
                path,
                format!("this is cut off or is not a safetensors file ({cause}). Check the path, or get a fresh copy"),
            )
        };
        let metadata = SafeTensors::read_metadata(&bytes).map_err(damaged)?.1.metadata().clone();
        let views = SafeTensors::deserialize(&bytes).map_err(damaged)?;
        std::thread::scope(|scope| {
            let digest = scope.spawn(|| blake3::hash(&bytes).to_string());
            let tensors = views.iter().map(|(name, view)| match to_tensor(&view) {
                Ok(tensor) => Ok((name.to_owned(), tensor)),
                Err(cause) => Err(Error::file(path, format!("tensor {name}: {cause}"))),
            });
            Ok(Self {
                path: path.to_owned(),
                tensors: tensors.collect::<Result<_>>()?,
                metadata: metadata.and_then(|mut all| all.remove(METADATA_KEY)),
                digest: digest.join().expect("hashing does not panic"),
            })
        })
    }

    /// Tensors from elsewhere, to be taken out as strictly. Errors call them `name`.
    pub fn in_memory(name: &str, tensors: BTreeMap<String, Tensor>, digest: String) -> Self {
        Self { path: name.into(), tensors, metadata: None, digest }
    }

    /// Writes `tensors` as fp32 with one metadata text, by rename.
    pub fn write(path: &Path, tensors: &BTreeMap<String, Tensor>, metadata: &str) -> Result<()> {
        let data: Vec<Vec<u8>> = tensors.values().map(to_bytes).collect();
        let views = tensors.iter().zip(&data).map(|((name, tensor), bytes)| {
            let shape = tensor.size().iter().map(|&size| size as usize).collect();
            (name, TensorView::new(Dtype::F32, shape, bytes).expect("the bytes come from this shape"))
        });
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), metadata.to_owned())]);
        let bytes = safetensors::serialize(views, Some(metadata)).map_err(|cause| Error::file(path, cause))?;
        write_atomically(path, &bytes)
    }

    /// The text given to [`TensorFile::write`], if that wrote this file.
    pub fn metadata(&self) -> Option<&str> {
        self.metadata.as_deref()
    }

    /// The BLAKE3 hash of the file, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Whether a tensor of this name has yet to be taken.
    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// The shape of a tensor that must have `N` axes, none of them empty.
    pub fn shape<const N: usize>(&self, name: &str) -> Result<[i64; N]> {
        let found = self.tensors.get(name).ok_or_else(|| self.missing(name))?.size();
        let shape = <[i64; N]>::try_from(found.as_slice()).ok().filter(|shape| !shape.contains(&0));
        shape.ok_or_else(|| self.error(format!("tensor {name} has shape {found:?}; expected {N} non-empty axes")))
    }

    /// Takes out a tensor that must have this shape.
    pub fn take(&mut self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let tensor = self.tensors.remove(name).ok_or_else(|| self.missing(name))?;
        if tensor.size() != shape {
            return Err(self.error(format!("tensor {name} has shape {:?}; expected {shape:?}", tensor.size())));
        }
        Ok(tensor)
    }

    /// All the tensors that have yet to be taken.
    pub fn into_tensors(self) -> BTreeMap<String, Tensor> {
        self.tensors
    }

    /// Fails if a tensor was never taken: the file then describes something other than what was built from it.
    pub fn finish(&self) -> Result<()> {
        match self.tensors.keys().next() {
            Some(name) => Err(self.error(format!("{} unexpected tensors, such as {name}", self.tensors.len()))),
            None => Ok(()),
        }
    }

    /// An error that names this file.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.path, cause)
    }

    fn missing(&self, name: &str) -> Error {
        self.error(format!("tensor {name} is missing"))
    }
}

fn to_tensor(view: &TensorView) -> std::result::Result<Tensor, String> {
    let kind = match view.dtype() {
        Dtype::F32 => Kind::Float,
        Dtype::F16 => Kind::Half,
        Dtype::BF16 => Kind::BFloat16,
        Dtype::F64 => Kind::Double,
        Dtype::I64 => Kind::Int64,
        other => return Err(format!("its type {other} is not supported")),
    };
    let shape: Vec<i64> = view.shape().iter().map(|&size| size as i64).collect();
    let tensor = Tensor::f_from_data_size(view.data(), &shape, kind);
    tensor.map(|tensor| tensor.to_kind(Kind::Float)).map_err(|_| format!("its shape {:?} is invalid", view.shape()))
}

/// The values as fp32, in row-major order.
pub(crate) fn to_bytes(tensor: &Tensor) -> Vec<u8> {
    let tensor = tensor.detach().to_device(Device::Cpu).to_kind(Kind::Float).contiguous();
    let mut bytes = vec![0; tensor.numel() * size_of::<f32>()];
    tensor.copy_data_u8(&mut bytes, tensor.numel());
    bytes
}
