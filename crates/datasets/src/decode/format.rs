//! What kind of file this is.

use std::{fs::File, io::Read, path::Path};

use image::ImageFormat;

use crate::{Error, Result};

/// Enough for every signature that we know.
const HEAD_BYTES: u64 = 32;

const READABLE_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "jpe", "jfif", "png", "apng", "webp", "gif", "bmp", "tif", "tiff"];

const UNSUPPORTED_EXTENSIONS: &[(&str, &[&str])] = &[
    ("HEIC", &["heic", "heif", "hif"]),
    ("AVIF", &["avif"]),
    ("JPEG XL", &["jxl"]),
    ("JPEG 2000", &["jp2", "j2k", "jpf"]),
    ("Netpbm", &["pbm", "pgm", "ppm", "pnm"]),
    ("Photoshop", &["psd"]),
    ("Targa", &["tga"]),
    ("OpenEXR", &["exr"]),
    ("DICOM", &["dcm"]),
    (
        "camera raw",
        &[
            "3fr", "arw", "cr2", "cr3", "crw", "dng", "iiq", "nef", "nrw", "orf", "pef", "raf", "raw", "rw2", "srw",
            "x3f",
        ],
    ),
];

/// What a file's first bytes, and failing those its name, say that it holds.
pub(crate) enum Content {
    Readable(ImageFormat),
    /// A picture in the named format, for which we have no decoder.
    Unsupported(&'static str),
    Empty,
    Other,
}

impl Content {
    pub(crate) fn of(path: &Path) -> Result<Content> {
        let mut head = Vec::new();
        File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).map_err(Error::io(path))?;
        Ok(Content::starting_with(&head, path))
    }

    pub(crate) fn starting_with(head: &[u8], path: &Path) -> Content {
        let readable = image::guess_format(head).ok().filter(ImageFormat::reading_enabled);
        let unsupported = unsupported_brand(head).or_else(|| unsupported_extension(path));
        match (readable, unsupported) {
            // Most raw files are TIFF containers, whose first image is only a thumbnail.
            (None | Some(ImageFormat::Tiff), Some(name)) => Content::Unsupported(name),
            (Some(format), _) => Content::Readable(format),
            _ if head.is_empty() => Content::Empty,
            _ => Content::Other,
        }
    }

    /// Whether the file is meant as a picture. One named like an image counts unopened, so that damage is reported.
    pub(crate) fn is_picture(path: &Path) -> Result<bool> {
        if has_extension(path, READABLE_EXTENSIONS) {
            return Ok(true);
        }
        Ok(match Content::of(path)? {
            // BMP's signature is the letters "BM", with which a note may begin too.
            Content::Readable(ImageFormat::Bmp) | Content::Empty | Content::Other => false,
            Content::Readable(_) | Content::Unsupported(_) => true,
        })
    }
}

/// Phones save these formats, and exporting often renames them to `.jpg`.
fn unsupported_brand(head: &[u8]) -> Option<&'static str> {
    match head.get(4..12)?.strip_prefix(b"ftyp")? {
        b"heic" | b"heix" | b"hevc" | b"heim" | b"heis" | b"mif1" | b"msf1" => Some("HEIC"),
        b"avif" | b"avis" => Some("AVIF"),
        _ => None,
    }
}

fn unsupported_extension(path: &Path) -> Option<&'static str> {
    UNSUPPORTED_EXTENSIONS.iter().find(|(_, extensions)| has_extension(path, extensions)).map(|(name, _)| *name)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}
