//! The figures that the methods' papers report.

use std::sync::LazyLock;

use prompt_learners::Training;
use serde::Deserialize;

use crate::{Conditions, Protocol, Variant};

#[derive(Deserialize)]
struct Figure {
    protocol: Protocol,
    method: String,
    dataset: String,
    shots: usize,
    accuracy: f64,
    novel: Option<f64>,
}

static FIGURES: LazyLock<Vec<Figure>> = LazyLock::new(|| {
    let mut rows =
        csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(&include_bytes!("../data/published.csv")[..]);
    rows.deserialize().collect::<Result<_, _>>().expect("the built-in figures are well formed")
});

/// The methods' own settings that a user changes to follow the paper, and not to depart from it.
const TOWARDS_THE_PAPER: [&str; 2] = ["descriptions", "selector"];

/// Another schedule still trains the published method. Another of its own settings makes an ablation of it.
fn is_ablation(variant: &Variant) -> bool {
    let schedule = serde_json::json!(Training::default());
    variant.changes.keys().any(|key| schedule.get(key).is_none() && !TOWARDS_THE_PAPER.contains(&key.as_str()))
}

/// Base and novel, or the one accuracy. Every paper used ViT-B/16, and transferred from ImageNet.
pub(crate) fn published(conditions: &Conditions, variant: &Variant, dataset: &str) -> Vec<f64> {
    let comparable = !is_ablation(variant)
        && conditions.backbone == "vit-b16"
        && conditions.source.as_ref().is_none_or(|name| name == "imagenet");
    let figure = FIGURES.iter().filter(|_| comparable).find(|figure| {
        (figure.protocol, &figure.method, &*figure.dataset, figure.shots)
            == (conditions.protocol, &variant.method, dataset, variant.shots)
    });
    figure.iter().flat_map(|figure| [Some(figure.accuracy), figure.novel]).flatten().collect()
}
