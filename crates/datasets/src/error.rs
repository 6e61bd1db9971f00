//! What can go wrong, in words that say what to do about it.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use crate::{BENCHMARKS, dataset::MAX_CLASSES, decode::MAX_MEGAPIXELS};

/// How many files a message names where there may be thousands with one cause.
pub(crate) const EXAMPLES: usize = 3;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// A dataset or an image that cannot be used. The message is complete: no cause is chained behind it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its fields")]
pub enum Error {
    /// The name is no benchmark and no folder.
    #[error(
        "`{name}` is neither a dataset's id nor a folder. Give a folder of class folders, `demo`, or one of: {}",
        BENCHMARKS.each_ref().map(|benchmark| benchmark.id).join(", ")
    )]
    UnknownDataset { name: String },

    /// A benchmark was asked for without a data root.
    #[error(
        "`{id}` is a benchmark: pass --root with the folder that holds `{folder}`. \
         For a folder of your own with this name, write ./{id}"
    )]
    NoRoot { id: &'static str, folder: &'static str },

    /// The data root does not exist.
    #[error("the data root {root} is not a folder. Pass --root with the folder that holds `{folder}`")]
    MissingRoot { root: PathBuf, folder: &'static str },

    /// A benchmark's folder or one of its lists is absent.
    #[error("{path} is missing. Check --root, or get it from {address}")]
    NotDownloaded { path: PathBuf, address: String },

    /// A benchmark without training images was opened for training.
    #[error("`{id}` has test images only. Train on `imagenet`, and name `{id}` as a target")]
    TestOnly { id: &'static str },

    /// The operating system refused to read a file or folder.
    #[error("cannot read {path}: {cause}. Check that it exists and that you may read it")]
    Io { path: PathBuf, cause: io::Error },

    /// A split file or a list of names is not as its benchmark defines it.
    #[error("{path}: {problem}. Correct it, or get it again from {address}")]
    Malformed { path: PathBuf, problem: String, address: String },

    /// Folders are not arranged as a dataset.
    #[error("{path} {problem}. {remedy}")]
    Layout { path: PathBuf, problem: String, remedy: &'static str },

    /// A folder has more classes than the limit.
    #[error(
        "{path} has {count} class folders, and the limit is {MAX_CLASSES}. \
         Check that each folder is a class, and not a single image's"
    )]
    TooManyClasses { path: PathBuf, count: usize },

    /// A dataset leaves nothing to choose among.
    #[error(
        "`{id}` has only the class {class:?}, and a classifier needs two. Give the folder that holds the class folders"
    )]
    OneClass { id: String, class: String },

    /// A dataset cannot be halved into base and novel classes.
    #[error("`{id}` cannot be split into base and novel classes: {problem}")]
    NoBaseAndNovel { id: String, problem: &'static str },

    /// A photo is in a format for which there is no decoder.
    #[error("{path} is in {format} format, which cannot be read. Convert it to JPEG or PNG")]
    UnsupportedFormat { path: PathBuf, format: &'static str },

    /// An image has more pixels than the limit.
    #[error("{path} has {width} x {height} pixels, and the limit is {MAX_MEGAPIXELS} megapixels. Scale it down")]
    TooLarge { path: PathBuf, width: u32, height: u32 },

    /// A file does not hold a whole image.
    #[error("{path} is damaged: {cause}. Replace or remove it")]
    Damaged { path: PathBuf, cause: String },

    /// Files that a dataset lists do not exist.
    #[error(
        "{} of {total} files are missing, such as:{}\nUnpack the whole dataset there, under its original file names",
        missing.len(),
        indented(missing.iter().take(EXAMPLES).map(|path| path.display()))
    )]
    MissingImages { missing: Vec<PathBuf>, total: usize },

    /// Images cannot be decoded; each has its own error.
    #[error("{} of {total} images cannot be read:{}", errors.len(), indented(errors))]
    UnreadableImages { errors: Vec<Error>, total: usize },
}

impl Error {
    /// For `map_err` on a read of `path`.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Error {
        |cause| Error::Io { path: path.into(), cause }
    }

    pub(crate) fn layout(path: &Path, problem: impl Into<String>, remedy: &'static str) -> Error {
        Error::Layout { path: path.into(), problem: problem.into(), remedy }
    }
}

fn indented(lines: impl IntoIterator<Item = impl Display>) -> String {
    lines.into_iter().map(|line| format!("\n  {line}")).collect()
}
