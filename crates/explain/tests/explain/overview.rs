use clip_core::unit;
use explain::{ClassChanges, Explainer, Overview, Report};
use sae_concepts::{Splice, Vocabulary};

use crate::support::{demo, trained};
use crate::test_images;

fn overview(method: &str, settings: &[&str]) -> Overview {
    Explainer::new(&trained(method, settings, &demo())).unwrap().overview()
}

#[test]
fn each_token_lists_the_concepts_that_it_attends_to_most() {
    let model = trained("ipl", &["selector=mixture", "first_layer=5", "tokens=3"], &demo());
    let (overview, learner) = (Explainer::new(&model).unwrap().overview(), model.learner(model.classes()).unwrap());
    let selection = learner.selection().unwrap();
    let shape = Vec::from_iter(overview.layers.iter().map(|layer| (layer.layer, layer.tokens.len())));
    assert_eq!(shape, [(5, 3), (6, 3), (7, 3)]);
    let token = &overview.layers[1].tokens[2];
    let cosines = selection.concepts.mv(&unit(&selection.tokens.get(1).get(2)));
    for (listed, scores) in [(&token.attention, selection.attention.get(1).get(0).get(2)), (&token.cosine, cosines)] {
        assert_eq!(listed[0].name, model.notes().concepts[scores.argmax(0, false).int64_value(&[]) as usize].name);
        approx::assert_abs_diff_eq!(listed[0].score, scores.max().double_value(&[]), epsilon = 1e-5);
    }
    assert_eq!(overview.caveat(), None);
}

#[test]
fn a_class_turns_towards_its_added_words_and_away_from_its_removed_ones() {
    let data = demo();
    let (model, zero_shot) = (trained("coop", &[], &data), trained("zero-shot", &[], &data));
    let [after, before] = [&model, &zero_shot]
        .map(|model| model.learner(model.classes()).unwrap().scorer()(&test_images(model, &data)).classes);
    let words = Splice::new(model.clip(), Vocabulary::built_in()).unwrap();
    let [after, before] = [after, before].map(|classes| unit(&(&classes - classes.mean_dim(0, true, None))));
    let kept = (&after * &before).sum_dim_intlist(1, true, None) * before;
    let gains = (after - kept).matmul(&words.directions().tr());
    let ClassChanges::Classes(changes) = Explainer::new(&model).unwrap().overview().class_changes else { panic!() };
    assert_eq!(Vec::from_iter(changes.iter().map(|change| change.class.clone())), data.classes);
    for (change, gains) in changes.iter().zip(gains.unbind(0)) {
        assert_eq!(change.added[0].name, words.words()[gains.argmax(0, false).int64_value(&[]) as usize]);
        assert_eq!(change.removed[0].name, words.words()[gains.argmin(0, false).int64_value(&[]) as usize]);
    }
}

#[test]
fn the_report_says_what_a_method_cannot_show() {
    for (method, settings, sentence) in [
        ("ipl", &["selector=paper"][..], "the tokens select nothing"),
        ("mmrl", &[], "has no dictionary"),
        ("cocoop", &[], "anew for each image"),
        ("linear-probe", &[], "fitted weights"),
        ("zero-shot", &[], "nothing was added or removed"),
    ] {
        assert!(Report::new("model", overview(method, settings)).html().contains(sentence), "{method}");
    }
}
