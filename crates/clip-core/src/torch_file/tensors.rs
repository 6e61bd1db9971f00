//! From a pickled call to PyTorch's tensor constructors, to the tensor.

use std::collections::HashMap;

use tch::{Kind, Tensor};

use super::TorchValue;
use super::archive::Archive;
use super::pickle::Node;

const MAX_AXES: usize = 16;

/// A view of a storage, as the file claims it.
pub(super) struct View<'a> {
    storage_type: &'a str,
    storage: &'a str,
    offset: i64,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

impl<'a> View<'a> {
    /// None unless `value` is a dense tensor or parameter.
    pub fn of(value: TorchValue<'a>) -> Option<Self> {
        let tensor = match value.call("torch._utils", "_rebuild_parameter") {
            Some(arguments) => arguments.item(0)?,
            None => value,
        };
        let arguments = tensor.call("torch._utils", "_rebuild_tensor_v2")?;
        let Node::Persistent(reference) = *arguments.item(0)?.node() else { return None };
        // ("storage", type, key, device, length). The device is only where it once was.
        let reference = value.at(reference);
        let sizes = |value: TorchValue| match value.node() {
            Node::Sequence(ids) if ids.len() <= MAX_AXES => ids.iter().map(|&id| value.at(id).integer()).collect(),
            _ => None,
        };
        Some(Self {
            storage_type: reference.item(1)?.global()?.1,
            storage: reference.item(2)?.text()?,
            offset: arguments.item(1)?.integer()?,
            shape: sizes(arguments.item(2)?)?,
            strides: sizes(arguments.item(3)?)?,
        })
    }

    fn kind(&self) -> Result<Kind, String> {
        Ok(match self.storage_type {
            "FloatStorage" => Kind::Float,
            "HalfStorage" => Kind::Half,
            "BFloat16Storage" => Kind::BFloat16,
            "DoubleStorage" => Kind::Double,
            "LongStorage" => Kind::Int64,
            other => return Err(format!("its type {other:.60} is not supported")),
        })
    }

    /// Its number of values, if they all lie in a storage of `length` values.
    fn values_within(&self, length: i64) -> Option<u64> {
        let mut numbers = self.shape.iter().chain(&self.strides).chain([&self.offset]);
        if self.shape.len() != self.strides.len() || numbers.any(|&number| number < 0) {
            return None;
        }
        let values = self.shape.iter().try_fold(1i64, |product, &size| product.checked_mul(size))?;
        let mut axes = self.shape.iter().zip(&self.strides);
        let last =
            axes.try_fold(self.offset, |last, (size, &stride)| last.checked_add((size - 1).checked_mul(stride)?))?;
        (values == 0 || last < length).then_some(values as u64)
    }
}

/// Reads each storage once, and in all no more than the file's size can account for.
pub(super) struct Reader<'a> {
    archive: &'a Archive,
    storages: HashMap<(&'a str, &'a str), Tensor>,
    bytes_left: u64,
    /// Views may overlap or repeat values, so a small file could otherwise claim any amount of memory.
    values_left: u64,
}

impl<'a> Reader<'a> {
    pub fn new(archive: &'a Archive) -> Self {
        Self { archive, storages: HashMap::new(), bytes_left: archive.bytes, values_left: archive.bytes }
    }

    /// A contiguous fp32 copy on the CPU.
    pub fn read(&mut self, view: &View<'a>) -> Result<Tensor, String> {
        let View { offset, shape, strides, .. } = view;
        let storage = self.storage(view)?;
        let length = storage.numel() as i64;
        let outside =
            || format!("shape {shape:?}, strides {strides:?} and offset {offset} overrun its {length} values");
        let values = view.values_within(length).ok_or_else(outside)?;
        let too_large = || format!("its shape {shape:?} claims more values than the file can hold");
        self.values_left = self.values_left.checked_sub(values).ok_or_else(too_large)?;
        let source = storage.f_as_strided(shape, strides, *offset).map_err(|_| outside())?;
        let mut copy = Tensor::f_empty(shape, tch::kind::FLOAT_CPU).map_err(|_| too_large())?;
        copy.f_copy_(&source).map_err(|_| outside())?;
        Ok(copy)
    }

    fn storage(&mut self, view: &View<'a>) -> Result<Tensor, String> {
        let (kind, key) = (view.kind()?, (view.storage, view.storage_type));
        if !self.storages.contains_key(&key) {
            let bytes = self.archive.read(&format!("data/{}", view.storage), self.bytes_left)?;
            self.bytes_left -= bytes.len() as u64;
            let length = (bytes.len() / kind.elt_size_in_bytes()) as i64;
            self.storages.insert(key, Tensor::from_data_size(&bytes, &[length], kind));
        }
        Ok(self.storages[&key].shallow_clone())
    }
}
