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

pub(crate) fn decode_file(path: &Path, decoding: Decoding) -> Result<RgbImage> {
    let damaged = |cause: &str| Error::Damaged { path: path.into(), cause: cause.into() };
    let failed = |error: ImageError| damaged(error.to_string().trim_end().trim_end_matches('.'));

    let format = match Content::of(path)? {
        Content::Readable(format) => format,
        Content::Unsupported(format) => return Err(Error::UnsupportedFormat { path: path.into(), format }),
        Content::Empty => return Err(damaged("it is empty")),
        Content::Other => return Err(damaged("it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image")),
    };
    let bytes = fs::read(path).map_err(Error::io(path))?;
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_PIXELS * MAX_BYTES_PER_PIXEL);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(failed)?;

    let (width, height) = decoder.dimensions();
    match u64::from(width) * u64::from(height) {
        0 => return Err(damaged("it has no pixels")),
        1..=MAX_PIXELS => {}
        _ => return Err(Error::TooLarge { path: path.into(), width, height }),
    }
    if format == ImageFormat::Jpeg && !jpeg::is_whole(&bytes) {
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

fn on_white(image: DynamicImage) -> RgbImage {
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|value| ((value * alpha + 255 * (255 - alpha) + 127) / 255) as u8))
    })
}
