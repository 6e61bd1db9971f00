//! Finds cut-off JPEG files, which the decoder would fill with grey and accept.

use image::ImageFormat;

const MARKER_PREFIX: u8 = 0xFF;
const PROGRESSIVE_FRAME: u8 = 0xC2;
const END_OF_IMAGE: u8 = 0xD9;

/// Whether the file holds the whole image.
pub(super) fn is_whole(bytes: &[u8]) -> bool {
    let markers = markers(bytes);
    // Only the end marker can tell that a progressive file has no more passes to come.
    markers.contains(&END_OF_IMAGE) || (!markers.contains(&PROGRESSIVE_FRAME) && needs_no_more_bytes(bytes))
}

/// The image's own markers. Segments are stepped over by their length, as one may hold a thumbnail with an end marker.
fn markers(mut bytes: &[u8]) -> Vec<u8> {
    let mut found = Vec::new();
    while let Some(prefix) = bytes.iter().position(|&byte| byte == MARKER_PREFIX) {
        bytes = &bytes[prefix + 1..];
        match *bytes {
            [END_OF_IMAGE, ..] => {
                found.push(END_OF_IMAGE);
                break;
            }
            // Stuffed and fill bytes, restarts, the start of the image and reserved codes: none has a length.
            [0x00..=0xBF | 0xD0..=0xD8 | MARKER_PREFIX, ..] => {}
            [marker, high, low, ..] => {
                found.push(marker);
                let length = usize::from(u16::from_be_bytes([high, low]));
                bytes = bytes.get(1 + length..).unwrap_or_default();
            }
            _ => break,
        }
    }
    found
}

/// Pillow reads a file that has lost only its end marker. Such a file gives the same pixels whatever is appended.
fn needs_no_more_bytes(bytes: &[u8]) -> bool {
    // An unfinished download may be filled up with zeros, which are valid image data. The first may be the file's own.
    let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| bytes.len().min(last + 2));
    let continued_with = |filler: u8| {
        let continued = [&bytes[..end], &[filler; 64], &[MARKER_PREFIX, END_OF_IMAGE]].concat();
        image::load_from_memory_with_format(&continued, ImageFormat::Jpeg).ok()
    };
    continued_with(0x00).is_some_and(|image| continued_with(0x55) == Some(image))
}
