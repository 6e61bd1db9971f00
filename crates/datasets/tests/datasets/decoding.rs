use std::{fs, io::Cursor, path::Path};

use datasets::{Decoding, Error, Result, RgbImage, Sample, Source, check_images, list_images};
use image::{ImageFormat, Rgba, RgbaImage};
use proptest::{prelude::*, sample::Index};

use crate::support::{JPEG, Tree, assert_refused, fixture, seeded};

fn photo(path: &Path) -> RgbImage {
    Source::file(path, Decoding::Photo).decode().unwrap()
}

fn decode(bytes: impl AsRef<[u8]>, decoding: Decoding) -> Result<RgbImage> {
    let tree = Tree::new();
    Source::file(tree.write("image.jpg", bytes), decoding).decode()
}

#[test]
fn every_encoding_decodes_to_its_upright_twin() {
    let paths = list_images(&fixture("images/readable")).unwrap();
    assert_eq!(paths.len(), 9);
    for path in paths {
        let is_grey = path.file_name().unwrap().to_str().unwrap().starts_with("grey");
        let twin = photo(&fixture(if is_grey { "images/upright-grey.png" } else { "images/upright.png" }));
        let image = photo(&path);
        assert_eq!(image.dimensions(), twin.dimensions(), "{path:?}");
        let error: f64 = image.iter().zip(twin.iter()).map(|(a, b)| f64::from(a.abs_diff(*b))).sum();
        assert!(error / (twin.len() as f64) < 2.0, "{path:?} is off by {error} in all");
    }
}

#[test]
fn benchmarks_ignore_exif() {
    let rotated = Source::file(fixture("images/readable/exif-rotated.jpg"), Decoding::Benchmark);
    assert_eq!(rotated.decode().unwrap().dimensions(), (64, 96));
}

#[test]
fn benchmarks_drop_alpha_and_photos_blend_it_with_white() {
    let mut png = Cursor::new(Vec::new());
    RgbaImage::from_pixel(1, 1, Rgba([0, 100, 255, 51])).write_to(&mut png, ImageFormat::Png).unwrap();
    assert_eq!(*decode(png.get_ref(), Decoding::Benchmark).unwrap(), [0, 100, 255]);
    assert_eq!(*decode(png.get_ref(), Decoding::Photo).unwrap(), [204, 224, 255]);
}

#[test]
fn all_damaged_files_are_named_with_their_causes() {
    let paths = list_images(&fixture("images")).unwrap().into_iter();
    let samples: Vec<_> = paths.map(|path| Sample { image: Source::file(path, Decoding::Photo), label: 0 }).collect();
    assert_refused(
        check_images(&samples),
        &[
            "3 of 14 images",
            "cut-in-half.jpg is damaged: it is cut off",
            "empty.jpg is damaged: it is empty",
            "web-page.jpg is damaged: it is not a JPEG",
        ],
    );
}

#[test]
fn harmless_jpeg_oddities_are_read() {
    let clean = decode(JPEG, Decoding::Benchmark).unwrap();
    let (body, end_marker) = JPEG.split_at(JPEG.len() - 2);
    let after_first_segment = 20;
    for (oddity, bytes) in [
        ("trailing junk", [JPEG, b"\r\n\xff\xd8junk\0\0"].concat()),
        ("bytes before the end marker", [body, b"extra\xff\xff", end_marker].concat()),
        ("bytes between segments", [&JPEG[..after_first_segment], b"extra", &JPEG[after_first_segment..]].concat()),
        ("junk for an end marker", [body, b"something else entirely"].concat()),
    ] {
        let image = decode(bytes, Decoding::Benchmark).unwrap_or_else(|error| panic!("{oddity}: {error}"));
        assert!(image == clean, "{oddity}");
    }
}

#[test]
fn a_jpeg_cut_anywhere_is_refused_despite_a_thumbnail_or_padding() {
    let thumbnail_segment = b"\xff\xe1\0\x06\xff\xd8\xff\xd9";
    let whole = [&JPEG[..2], thumbnail_segment, &JPEG[2..]].concat();
    decode(&whole, Decoding::Photo).unwrap();
    for length in (0..whole.len() - 4).step_by(3) {
        for padding in [0, 4096] {
            let cut = [&whole[..length], &vec![0; padding]].concat();
            assert!(matches!(decode(cut, Decoding::Photo), Err(Error::Damaged { .. })), "{length} + {padding} bytes");
        }
    }
}

#[test]
fn a_huge_image_is_refused_from_its_header() {
    let mut bytes = JPEG.to_vec();
    let frame = bytes.windows(2).position(|marker| marker == b"\xff\xc0").unwrap();
    bytes[frame + 5..frame + 9].copy_from_slice(&[16_000_u16.to_be_bytes(), 16_001_u16.to_be_bytes()].concat());
    assert_refused(decode(bytes, Decoding::Photo), &["image.jpg has 16001 x 16000 pixels", "256 megapixels"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_corrupted_file_is_read_or_refused_by_name(file: Index, position: Index, value: u8) {
        let mut bytes = fs::read(file.get(&list_images(&fixture("images/readable")).unwrap())).unwrap();
        *position.get_mut(&mut bytes) = value;
        match decode(bytes, Decoding::Photo) {
            Ok(image) => prop_assert!(!image.is_empty()),
            Err(error) => prop_assert!(error.to_string().contains("image.jpg")),
        }
    }
}
