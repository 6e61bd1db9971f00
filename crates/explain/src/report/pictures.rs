//! An image and its heat maps as data URIs.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::imageops::{self, FilterType};
use image::{GrayImage, Luma, Pixel, Rgb, RgbImage};

use crate::{HeatMap, View};

const JPEG_QUALITY: u8 = 85;
/// From cold to hot, rising in brightness so that it reads without colour vision. The style sheet's key repeats it.
const RAMP: [[f32; 3]; 4] = [[20.0, 20.0, 70.0], [140.0, 40.0, 130.0], [240.0, 110.0, 50.0], [255.0, 240.0, 130.0]];
/// The ramp's share of a pixel. The rest is the picture in grey, whose own colours would pass for heat.
const OPACITY: f32 = 0.62;

pub(super) struct Pictures {
    pub crop: String,
    pub heat: String,
    pub zero_shot_heat: String,
}

impl Pictures {
    pub fn of(view: &View) -> Self {
        let [heat, zero_shot_heat] = [&view.heat, &view.zero_shot_heat].map(|map| data_uri(&overlay(&view.crop, map)));
        Self { crop: data_uri(&view.crop), heat, zero_shot_heat }
    }
}

fn overlay(crop: &RgbImage, map: &HeatMap) -> RgbImage {
    let side = map.side as u32;
    let patches = GrayImage::from_fn(side, side, |x, y| Luma([(map.heat[(y * side + x) as usize] * 255.0) as u8]));
    let heat = imageops::resize(&patches, crop.width(), crop.height(), FilterType::CatmullRom);
    RgbImage::from_fn(crop.width(), crop.height(), |x, y| {
        let (grey, colour) = (f32::from(crop[(x, y)].to_luma()[0]), colour(f32::from(heat[(x, y)][0]) / 255.0));
        Rgb(colour.map(|channel| (OPACITY * channel + (1.0 - OPACITY) * grey) as u8))
    })
}

/// The ramp at `heat`, from 0 to 1.
fn colour(heat: f32) -> [f32; 3] {
    let place = heat * (RAMP.len() - 1) as f32;
    let below = (place as usize).min(RAMP.len() - 2);
    let (low, high) = (RAMP[below], RAMP[below + 1]);
    std::array::from_fn(|channel| low[channel] + (high[channel] - low[channel]) * (place - below as f32))
}

fn data_uri(picture: &RgbImage) -> String {
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(picture).expect("a crop fits in a JPEG");
    format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heat_is_drawn_over_its_own_patch() {
        let picture = overlay(&RgbImage::new(32, 32), &HeatMap { side: 2, heat: vec![0.0, 1.0, 0.0, 0.0] });
        let is_bright = |x, y| picture[(x, y)].to_luma()[0] > 100;
        assert_eq!([(4, 4), (28, 4), (4, 28), (28, 28)].map(|(x, y)| is_bright(x, y)), [false, true, false, false]);
    }
}
