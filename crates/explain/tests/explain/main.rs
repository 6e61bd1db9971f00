//! Explanations of every method, on a tiny CLIP.

mod heat;
mod margins;
mod overview;
mod support;

#[expect(dead_code, reason = "only its image tower is needed here")]
#[path = "../../../clip-core/tests/towers/plain.rs"]
mod plain;

use clip_core::Images;
use datasets::Dataset;
use explain::{Answer, Detail, Explainer};
use prompt_learners::Model;

fn answers(model: &Model, data: &Dataset, detail: Detail) -> Vec<Answer> {
    let images = data.test.iter().map(|sample| sample.image.clone());
    Explainer::new(model).unwrap().answers(images, detail).map(Result::unwrap).collect()
}

fn test_images(model: &Model, data: &Dataset) -> Images {
    let crop = |sample: &datasets::Sample| model.clip().preprocessing().center_crop(&sample.image.decode().unwrap());
    model.clip().images(&Vec::from_iter(data.test.iter().map(crop)))
}

fn label(data: &Dataset, name: &str) -> i64 {
    data.classes.iter().position(|class| class == name).unwrap() as i64
}

#[test]
fn markup_in_names_is_escaped_in_the_report() {
    let html = support::marked_report(tempfile::tempdir().unwrap().path());
    assert!(["<b>", "<script", "<img src=x", "&amp; "].iter().all(|markup| !html.contains(markup)));
    assert!(html.contains("&#60;b&#62;coat&#60;/b&#62; &#38;amp; ") && html.contains("&#34;&#62;&#60;img src=x"));
    assert_eq!(html.matches("<img src=\"data:image/jpeg;base64,").count(), 3);
}
