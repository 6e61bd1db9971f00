use image::RgbImage;
use serde::Deserialize;
use tch::Kind;

use crate::{noise, reference, vit_b16};

#[test]
fn token_ids_are_openais() {
    #[derive(Deserialize)]
    struct Case {
        text: String,
        ids: Vec<u32>,
    }
    let clip = vit_b16();
    let ids = |text: &str| Vec::from_iter(clip.tokenize(text).unwrap().tokens.iter().filter_map(|token| token.word()));
    for case in reference::<Vec<Case>>("tokens") {
        assert_eq!(ids(&case.text), case.ids, "{:?}", case.text);
    }
    let end_tokens = ids("a <|endoftext|> b").into_iter().filter(|&id| id == 49407).count();
    assert_eq!(end_tokens, 1, "a user's text cannot end itself early");
    assert_eq!(ids(&"cat ".repeat(75)).len(), 77);
    assert!(clip.tokenize(&"cat ".repeat(76)).is_err());
}

#[test]
fn the_test_transform_is_pillows() {
    #[derive(Deserialize)]
    struct Case {
        width: u32,
        height: u32,
        stream: u64,
        samples: Vec<u8>,
    }
    let clip = vit_b16();
    for Case { width, height, stream, samples } in reference::<Vec<Case>>("resize") {
        let bytes = (noise(stream, &[i64::from(height * width * 3)], 127.0) + 128.0).floor().to_kind(Kind::Uint8);
        let picture = RgbImage::from_raw(width, height, bytes.try_into().unwrap()).unwrap();
        let crop = clip.preprocessing().center_crop(&picture);
        let found = Vec::from_iter(crop.iter().step_by(1009));
        assert_eq!(found.len(), samples.len());
        let worst = found.iter().zip(&samples).map(|(found, expected)| found.abs_diff(*expected)).max();
        assert!(worst <= Some(1), "{width}x{height} is off by {worst:?}");
    }
}
