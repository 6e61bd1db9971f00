//! A sample of Fashion-MNIST inside the binary, so that a first run needs no data. See `demo/NOTICE.md`.

use std::{ops::Range, sync::LazyLock};

use image::{RgbImage, imageops};

use crate::{Dataset, Decoding, Sample, Source, dataset::PLAIN_TEMPLATE};

pub(crate) const ID: &str = "demo";
const CLASSES: [&str; 10] =
    ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"];

// The sheet has a row of tiles for each class, in the columns that `scripts/make_demo.py` gives them.
const TILE_SIDE: u32 = 28;
const TRAIN_COLUMNS: Range<u32> = 0..16;
const VAL_COLUMNS: Range<u32> = 16..20;
const TEST_COLUMNS: Range<u32> = 20..40;

static SHEET: LazyLock<RgbImage> = LazyLock::new(|| {
    let sheet = image::load_from_memory(include_bytes!("../demo/fashion-mnist.png"));
    sheet.expect("the embedded sheet is a PNG file").into_rgb8()
});

/// One image's place on the sheet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    row: u32,
    column: u32,
}

impl Tile {
    pub(crate) fn pixels(self) -> RgbImage {
        imageops::crop_imm(&*SHEET, self.column * TILE_SIDE, self.row * TILE_SIDE, TILE_SIDE, TILE_SIDE).to_image()
    }
}

pub(crate) fn open() -> Dataset {
    Dataset {
        id: ID.into(),
        template: PLAIN_TEMPLATE.into(),
        decoding: Decoding::Photo,
        classes: CLASSES.map(String::from).into(),
        train: samples("train", TRAIN_COLUMNS),
        val: samples("val", VAL_COLUMNS),
        test: samples("test", TEST_COLUMNS),
        split: "the embedded sample of Fashion-MNIST".into(),
    }
}

fn samples(part: &str, columns: Range<u32>) -> Vec<Sample> {
    let mut samples = Vec::new();
    for (label, class) in CLASSES.iter().enumerate() {
        for (index, column) in columns.clone().enumerate() {
            let image = Source::demo(format!("{part}/{class}/{index}"), Tile { row: label as u32, column });
            samples.push(Sample { image, label });
        }
    }
    samples
}
