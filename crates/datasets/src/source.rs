//! Where one image comes from.

use std::path::{Path, PathBuf};

use image::RgbImage;

use crate::{Decoding, Error, Result, decode::decode_file, demo};

/// An image that has not been decoded yet: a file, or one of the embedded demo images.
#[derive(Clone, Debug)]
pub struct Source {
    name: Box<str>,
    origin: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    File { path: PathBuf, decoding: Decoding },
    Demo(demo::Tile),
}

impl Source {
    /// An image file outside any dataset. Its name is `path` as given.
    pub fn file(path: impl Into<PathBuf>, decoding: Decoding) -> Self {
        Source::under(Path::new(""), path.into(), decoding)
    }

    /// A file named by its path from the dataset's image base.
    pub(crate) fn under(base: &Path, relative: impl AsRef<Path>, decoding: Decoding) -> Self {
        let name = relative.as_ref().to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").into();
        Source { name, origin: Origin::File { path: base.join(relative), decoding } }
    }

    pub(crate) fn demo(name: String, tile: demo::Tile) -> Self {
        Source { name: name.into(), origin: Origin::Demo(tile) }
    }

    /// The path from the dataset's image base, with `/` on every system, so that run records are portable.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Reads the image as 8-bit RGB. The format is taken from the content, not from the extension.
    pub fn decode(&self) -> Result<RgbImage> {
        match &self.origin {
            Origin::File { path, decoding } => decode_file(path, *decoding),
            Origin::Demo(tile) => Ok(tile.pixels()),
        }
    }

    /// Its file. The demo's images have none.
    pub fn path(&self) -> Option<&Path> {
        if let Origin::File { path, .. } = &self.origin { Some(path) } else { None }
    }

    /// How its file is decoded. The demo's images have none.
    pub fn decoding(&self) -> Option<Decoding> {
        if let Origin::File { decoding, .. } = self.origin { Some(decoding) } else { None }
    }

    /// The bytes that identify it under any name and any decoding: the file's, or a demo image's pixels.
    pub fn content(&self) -> Result<Vec<u8>> {
        match &self.origin {
            Origin::File { path, .. } => std::fs::read(path).map_err(Error::io(path)),
            Origin::Demo(tile) => Ok(tile.pixels().into_raw()),
        }
    }

    /// The file's path, if nothing is there. A file that we may not look at is not missing: decoding names the cause.
    pub(crate) fn missing_path(&self) -> Option<&Path> {
        self.path().filter(|path| matches!(path.try_exists(), Ok(false)))
    }
}
