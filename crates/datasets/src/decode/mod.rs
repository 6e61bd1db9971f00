//! From an image file to RGB pixels.

mod format;
mod jpeg;

use std::{fs, io::Cursor, path::Path};

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, Rgb, RgbImage};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};
pub(crate) use format::Content;

pub(crate) const MAX_MEGAPIXELS: u64 = 256;
const MAX_PIXELS: u64 = MAX_MEGAPIXELS * 1_000_000;
/// Four channels of 32 bits, the widest pixel that a decoder returns.
const MAX_BYTES_PER_PIXEL: u64 = 16;

/// How a file's pixels become RGB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decoding {
    /// As Pillow's `convert("RGB")`, which published results used: EXIF orientation is ignored and alpha dropped.
    Benchmark,
    /// As a viewer shows it: turned upright by its EXIF orientation, with transparency on white.
    Photo,
}

/// What errors call an image that has no file.
const IN_MEMORY: &str = "the image";

/// Decodes the contents of an image file.
pub fn decode_bytes(bytes: &[u8], decoding: Decoding) -> Result<RgbImage> {
    let path = Path::new(IN_MEMORY);
    decode(Content::starting_with(bytes, path), || Ok(bytes), path, decoding)
}

/// An image from red, green and blue bytes, row by row.
pub fn from_pixels(width: u32, height: u32, rgb: Vec<u8>) -> Result<RgbImage> {
    check_size(Path::new(IN_MEMORY), width, height)?;
    let (found, expected) = (rgb.len(), 3 * width as usize * height as usize);
    let cause = format!("{width} x {height} pixels take {expected} bytes, not {found}");
    let image = RgbImage::from_raw(width, height, rgb).filter(|_| found == expected);
    image.ok_or(Error::Damaged { path: IN_MEMORY.into(), cause })
}

pub(crate) fn decode_file(path: &Path, decoding: Decoding) -> Result<RgbImage> {
    decode(Content::of(path)?, || fs::read(path).map_err(Error::io(path)), path, decoding)
}

/// `read` is not called for what is no image, which may be a film of any size.
fn decode<B: AsRef<[u8]>>(
    content: Content,
    read: impl FnOnce() -> Result<B>,
    path: &Path,
    decoding: Decoding,
) -> Result<RgbImage> {
    let damaged = |cause: &str| Error::Damaged { path: path.into(), cause: cause.into() };
    let failed = |error: ImageError| damaged(error.to_string().trim_end().trim_end_matches('.'));

    let format = match content {
        Content::Readable(format) => format,
        Content::Unsupported(format) => return Err(Error::UnsupportedFormat { path: path.into(), format }),
        Content::Empty => return Err(damaged("it is empty")),
        Content::Other => return Err(damaged("it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image")),
    };
    let bytes = read()?;
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_PIXELS * MAX_BYTES_PER_PIXEL);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(failed)?;

    let (width, height) = decoder.dimensions();
    check_size(path, width, height)?;
    if format == ImageFormat::Jpeg && !jpeg::is_whole(bytes.as_ref()) {
        return Err(damaged("it is cut off before the end of the image"));
    }

    // Broken metadata is no reason to refuse good pixels.
    let orientation = if decoding == Decoding::Photo { decoder.orientation().ok() } else { None };
    let mut image = DynamicImage::from_decoder(decoder).map_err(failed)?;
    if let Some(orientation) = orientation {
        image.apply_orientation(orientation);
    }
    Ok(if decoding == Decoding::Photo && image.has_alpha() { on_white(image) } else { image.into_rgb8() })
}

fn check_size(path: &Path, width: u32, height: u32) -> Result<()> {
    match u64::from(width) * u64::from(height) {
        0 => Err(Error::Damaged { path: path.into(), cause: "it has no pixels".into() }),
        1..=MAX_PIXELS => Ok(()),
        _ => Err(Error::TooLarge { path: path.into(), width, height }),
    }
}

fn on_white(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|value| ((value * alpha + 255 * (255 - alpha) + 127) / 255) as u8))
    })
}
