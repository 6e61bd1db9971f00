//! The field's image transforms, which are Pillow's and torchvision's.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::{RgbImage, imageops};
use serde::{Deserialize, Serialize};

use crate::Rng;

const NARROWEST_CROP: f64 = 3.0 / 4.0;
const WIDEST_CROP: f64 = 4.0 / 3.0;

/// How a picture becomes a backbone's input. Pictures must not be empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// The side of the square input, in pixels.
    pub size: u32,
    /// Subtracted from each channel, on a scale of 0 to 1.
    pub mean: [f32; 3],
    /// Divides each channel after that.
    pub deviation: [f32; 3],
}

/// The part of one axis that is resized: where it starts and how long it is, in source pixels.
#[derive(Clone, Copy)]
struct Span {
    start: f64,
    length: f64,
}

impl Span {
    fn whole(length: u32) -> Self {
        Self { start: 0.0, length: length.into() }
    }
}

impl Preprocessing {
    /// The test transform: the short side is resized to the input size, and the centre is cut out.
    pub fn center_crop(&self, picture: &RgbImage) -> RgbImage {
        let short = picture.width().min(picture.height());
        // Resizing only the part that is kept gives the same pixels, and bounds the work for a very long picture.
        let kept = |side: u32| {
            let resized = (u64::from(self.size) * u64::from(side) / u64::from(short)) as f64;
            let (size, side) = (f64::from(self.size), f64::from(side));
            let start = ((resized - size) / 2.0).round_ties_even() * side / resized;
            Span { start, length: (size * side / resized).min(side - start) }
        };
        self.resize(picture, kept(picture.width()), kept(picture.height()))
    }

    /// The training transform: a random part covering at least `min_area` of the picture, mirrored half the time.
    pub fn random_crop(&self, picture: &RgbImage, min_area: f64, rng: &mut Rng) -> RgbImage {
        let [left, top, width, height] = random_region(picture.width(), picture.height(), min_area, rng);
        // Cut first, or the filter would reach pixels outside the region.
        let region = imageops::crop_imm(picture, left, top, width, height).to_image();
        let mut crop = self.resize(&region, Span::whole(width), Span::whole(height));
        if rng.below(2) == 1 {
            imageops::flip_horizontal_in_place(&mut crop);
        }
        crop
    }

    /// A copy with as many pixels as crops of `min_area` can use, if the picture has over twice as many.
    pub(crate) fn shrunk(&self, picture: &RgbImage, min_area: f64) -> Option<RgbImage> {
        let (width, height) = (f64::from(picture.width()), f64::from(picture.height()));
        // The short side of the smallest crop stays half as long again as the input, so resizing twice blurs little.
        let shortest = (width * height * min_area * NARROWEST_CROP).sqrt().min(width).min(height);
        let scale = 1.5 * f64::from(self.size) / shortest;
        let (across, down) = (Span::whole(picture.width()), Span::whole(picture.height()));
        (scale * scale < 0.5)
            .then(|| bicubic(picture, across, down, (width * scale).round() as u32, (height * scale).round() as u32))
    }

    /// Pillow resizes rows and then columns, rounding to 8 bits in between. The other order is off by up to 4 levels.
    fn resize(&self, picture: &RgbImage, across: Span, down: Span) -> RgbImage {
        let narrowed = bicubic(picture, across, Span::whole(picture.height()), self.size, picture.height());
        bicubic(&narrowed, Span::whole(self.size), down, self.size, self.size)
    }
}

fn bicubic(picture: &RgbImage, across: Span, down: Span, width: u32, height: u32) -> RgbImage {
    let mut resized = RgbImage::new(width, height);
    let source = TypedImageRef::<U8x3>::from_buffer(picture.width(), picture.height(), picture);
    let mut target = TypedImage::<U8x3>::from_buffer(width, height, &mut resized).expect("the buffer fits");
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom));
    let options = options.crop(across.start, down.start, across.length, down.length);
    Resizer::new().resize_typed(&source.expect("the buffer fits"), &mut target, &options).expect("the spans fit");
    resized
}

/// Left, top, width and height, by torchvision's rule: ten tries, then the centre.
fn random_region(width: u32, height: u32, min_area: f64, rng: &mut Rng) -> [u32; 4] {
    let round = |side: f64| side.round_ties_even() as u32;
    for _ in 0..10 {
        let area = f64::from(width) * f64::from(height) * rng.between(min_area..1.0);
        let ratio = rng.between(NARROWEST_CROP.ln()..WIDEST_CROP.ln()).exp();
        let (w, h) = (round((area * ratio).sqrt()), round((area / ratio).sqrt()));
        if (1..=width).contains(&w) && (1..=height).contains(&h) {
            let mut offset = |spare: u32| rng.below(spare as usize + 1) as u32;
            return [offset(width - w), offset(height - h), w, h];
        }
    }
    let w = width.min(round(f64::from(height) * WIDEST_CROP));
    let h = height.min(round(f64::from(width) / NARROWEST_CROP));
    [(width - w) / 2, (height - h) / 2, w, h]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_lie_inside_the_picture_and_cover_the_area_asked_for() {
        let mut rng = Rng::new("regions", &[]);
        let mut areas = Vec::new();
        for _ in 0..2000 {
            let [left, top, w, h] = random_region(400, 380, 0.5, &mut rng);
            assert!(left + w <= 400 && top + h <= 380);
            assert!((0.74..1.35).contains(&(f64::from(w) / f64::from(h))));
            areas.push(f64::from(w * h) / (400.0 * 380.0));
        }
        areas.sort_by(f64::total_cmp);
        assert!((0.49..0.51).contains(&areas[0]) && areas[1999] > 0.95);
    }

    #[test]
    fn a_shrunk_photo_looks_like_the_whole_one_at_the_input_size() {
        let preprocessing = Preprocessing { size: 32, mean: [0.0; 3], deviation: [1.0; 3] };
        let wave = |at: u32| (127.0 + 120.0 * (f64::from(at) / 90.0).sin()) as u8;
        let photo = RgbImage::from_fn(900, 600, |x, y| image::Rgb([wave(x), wave(y), wave(x + y)]));
        let small = preprocessing.shrunk(&photo, 0.5).unwrap();
        assert_eq!(small.dimensions(), (96, 64));
        assert!(preprocessing.shrunk(&small, 0.5).is_none());
        let [whole, shrunk] = [&photo, &small].map(|picture| preprocessing.center_crop(picture));
        assert!(whole.iter().zip(shrunk.iter()).all(|(a, b)| a.abs_diff(*b) <= 3));
    }

    #[test]
    fn a_picture_too_long_for_any_try_gives_its_centre() {
        assert_eq!(random_region(1000, 30, 0.5, &mut Rng::new("regions", &[])), [480, 0, 40, 30]);
        assert_eq!(random_region(30, 1000, 0.5, &mut Rng::new("regions", &[])), [0, 480, 30, 40]);
    }
}
