use std::fmt::Display;
use std::path::{Path, PathBuf};

/// What can go wrong while loading CLIP or preparing its input.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written, or does not hold what it should.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// An image cannot be read.
    #[error(transparent)]
    Data(#[from] datasets::Error),
    /// The name is not a known backbone, a folder or a hub id.
    #[error("unknown backbone {0:?}: give vit-b16, vit-b32, vit-l14, a hub id (OWNER/NAME) or a folder that exists")]
    UnknownBackbone(String),
    /// A model file is not in the hub's cache and cannot be fetched.
    #[error(
        "cannot download {file} of {model}: {cause}\nCheck the name and the connection, then run again. Without a \
         network, use as the backbone a folder that holds open_clip_model.safetensors, open_clip_config.json and \
         tokenizer.json."
    )]
    Download {
        /// The hub id.
        model: String,
        /// The file's name in that repository.
        file: String,
        /// Why it failed.
        cause: String,
    },
    /// The device that was asked for cannot be used.
    #[error("cannot use device {device:?}: {cause}")]
    Device {
        /// The device as it was asked for.
        device: String,
        /// Why not.
        cause: String,
    },
    /// A text does not fit the text tower.
    #[error("the text takes {tokens} tokens, and this CLIP reads at most {limit}")]
    TextTooLong {
        /// Its length, start and end tokens included.
        tokens: usize,
        /// The tower's context length.
        limit: usize,
    },
    /// A concept source cannot be trained or used as asked.
    #[error("{0}")]
    Concepts(String),
    /// The tokenizer refused a text, or gave a token that the weights lack.
    #[error("the tokenizer failed: {0}")]
    Tokenizer(String),
}

/// The result of this crate's fallible functions.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error that names `path` and the cause.
    pub fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }
}
