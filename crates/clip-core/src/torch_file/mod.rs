//! Reads what `torch.save` writes, without running anything from it.

mod archive;
mod pickle;
mod tensors;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use tch::Tensor;

use self::archive::{Archive, PICKLE};
use self::pickle::{Id, Node};
use self::tensors::{Reader, View};
use crate::{Error, Result, TensorFile};

/// The pickle holds names and settings. The tensors' values lie beside it.
const MAX_PICKLE_BYTES: u64 = 64 << 20;
const MAX_NAME_BYTES: usize = 1000;

/// A checkpoint in the zip format of PyTorch 1.6 and later.
///
/// Objects of any class are kept as inert data, and a tensor's values are read only when it is asked for.
///
/// ```no_run
/// let file = clip_core::TorchFile::open("model.pth.tar-10".as_ref())?;
/// let state = file.root().get("state_dict").ok_or_else(|| file.error("it has no state_dict"))?;
/// let context = state.tensors(|name| name == "ctx")?.take("ctx", &[16, 512])?;
/// # Ok::<(), clip_core::Error>(())
/// ```
pub struct TorchFile {
    path: PathBuf,
    archive: Archive,
    nodes: Vec<Node>,
    root: Id,
}

impl TorchFile {
    /// Reads the file's structure.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> std::result::Result<_, String> {
            let archive = Archive::open(File::open(path).map_err(|cause| cause.to_string())?)?;
            let graph = pickle::parse(&archive.read(PICKLE, MAX_PICKLE_BYTES)?);
            let (nodes, root) = graph.map_err(|cause| format!("its pickle cannot be read: {cause}"))?;
            Ok(Self { path: path.to_owned(), archive, nodes, root })
        };
        open().map_err(|cause| Error::file(path, cause))
    }

    /// The value that was saved.
    pub fn root(&self) -> TorchValue<'_> {
        TorchValue { file: self, id: self.root }
    }

    /// An error that names this file.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.path, cause)
    }
}

/// One value in a [`TorchFile`]. Values may contain themselves, so do not walk them to the end.
#[derive(Clone, Copy)]
pub struct TorchValue<'a> {
    file: &'a TorchFile,
    id: Id,
}

impl<'a> TorchValue<'a> {
    /// A dict's entries that have a text as their key, or an object's attributes. Other values have none.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let holder = match self.node() {
            Node::Object { state: Some(state), items, .. } if items.is_empty() => self.at(*state),
            _ => self,
        };
        let items = match holder.node() {
            Node::Dict(items) | Node::Object { items, .. } => &items[..],
            _ => &[],
        };
        items.as_chunks().0.iter().filter_map(move |&[key, value]| Some((self.at(key).text()?, self.at(value))))
    }

    /// One of its [`TorchValue::entries`].
    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().filter(|(name, _)| *name == key).last().map(|(_, value)| value)
    }

    /// An item of a list or a tuple.
    pub fn item(self, index: usize) -> Option<Self> {
        if let Node::Sequence(items) = self.node() { items.get(index).map(|&id| self.at(id)) } else { None }
    }

    /// The value, if it is a `str`.
    pub fn text(self) -> Option<&'a str> {
        if let Node::Text(text) = self.node() { Some(text) } else { None }
    }

    /// The value, if it is a `bool`.
    pub fn boolean(self) -> Option<bool> {
        if let Node::Bool(value) = *self.node() { Some(value) } else { None }
    }

    /// The value, if it is an `int` of at most 64 bits.
    pub fn integer(self) -> Option<i64> {
        if let Node::Integer(value) = *self.node() { Some(value) } else { None }
    }

    /// The value, if it is a `float`.
    pub fn float(self) -> Option<f64> {
        if let Node::Float(value) = *self.node() { Some(value) } else { None }
    }

    /// Reads a tensor, as fp32 on the CPU.
    pub fn tensor(self) -> Result<Tensor> {
        self.read("the tensor", &mut Reader::new(&self.file.archive))
    }

    /// Reads those entries of a state dict whose names are `wanted`. They must be tensors.
    pub fn tensors(self, wanted: impl Fn(&str) -> bool) -> Result<TensorFile> {
        let (mut reader, mut tensors) = (Reader::new(&self.file.archive), BTreeMap::new());
        for (name, value) in self.entries().filter(|(name, _)| wanted(name)) {
            if name.len() > MAX_NAME_BYTES {
                return Err(self.file.error(format!("tensor {name:.60} has a name of {} bytes", name.len())));
            }
            tensors.insert(name.to_owned(), value.read(&format!("tensor {name}"), &mut reader)?);
        }
        Ok(TensorFile::in_memory(&self.file.path.to_string_lossy(), tensors, String::new()))
    }

    fn read(self, what: &str, reader: &mut Reader<'a>) -> Result<Tensor> {
        let view = View::of(self).ok_or_else(|| "it is not a dense tensor".to_owned());
        view.and_then(|view| reader.read(&view)).map_err(|cause| self.file.error(format!("{what}: {cause}")))
    }

    fn node(self) -> &'a Node {
        &self.file.nodes[self.id]
    }

    fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    /// The module and the name of a class or a function.
    fn global(self) -> Option<(&'a str, &'a str)> {
        let Node::Global(module, name) = *self.node() else { return None };
        self.at(module).text().zip(self.at(name).text())
    }

    /// The arguments, if this is the result of calling that function.
    fn call(self, module: &str, name: &str) -> Option<Self> {
        let Node::Object { class, arguments, .. } = *self.node() else { return None };
        (self.at(class).global()? == (module, name)).then(|| self.at(arguments))
    }
}
