//! What a model has learned, apart from any image.

use clip_core::unit;
use prompt_learners::{Model, Selection};
use sae_concepts::{Concept, Splice};
use serde::Serialize;
use tch::Tensor;

use crate::values;

/// How many concepts each list names.
const LISTED: i64 = 5;
/// Attention with more than this share of the greatest entropy is as good as uniform.
const UNIFORM_ENTROPY: f64 = 0.95;
/// A share of attention below this is not worth naming.
const MIN_ATTENTION: f64 = 1e-3;
/// A unit class feature that moves less than this has moved by rounding alone.
const MIN_SHIFT: f64 = 1e-4;

/// A model's dictionary, its tokens and its classes.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    /// The method's name.
    pub method: String,
    /// The backbone's name.
    pub backbone: String,
    /// The class names.
    pub classes: Vec<String>,
    /// See [`Selection::attention_entropy`]. Absent if the method has no dictionary.
    pub attention_entropy: Option<f64>,
    /// See [`Selection::token_similarity`].
    pub token_similarity: Option<f64>,
    /// The concepts that its tokens are made from, strongest first.
    pub dictionary: Vec<Concept>,
    /// Its prompted layers, if it has a dictionary.
    pub layers: Vec<Layer>,
    /// How its classes differ from zero-shot CLIP's.
    pub class_changes: ClassChanges,
    /// What its training left for a reader, such as where the dictionary came from.
    pub remarks: Vec<String>,
}

/// The tokens of one prompted layer.
#[derive(Clone, Debug, Serialize)]
pub struct Layer {
    /// Counted from 1.
    pub layer: usize,
    /// Its tokens, in order.
    pub tokens: Vec<Token>,
}

/// The concepts of the dictionary that are nearest to one token, by two measures.
#[derive(Clone, Debug, Serialize)]
pub struct Token {
    /// By the token's attention weight, averaged over the heads. Negligible ones are left out.
    pub attention: Vec<Scored>,
    /// By the cosine between the token and the concept, as the IPL paper reports them.
    pub cosine: Vec<Scored>,
}

/// A concept and its score in a ranking.
#[derive(Clone, Debug, Serialize)]
pub struct Scored {
    /// The concept's name.
    pub name: String,
    /// What it is ranked by.
    pub score: f64,
}

/// How a model's class features compare with zero-shot CLIP's.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ClassChanges {
    /// One entry for each class.
    Classes(Vec<ClassChange>),
    /// A sentence that says why there is nothing to compare.
    Unavailable(&'static str),
}

/// How one class's feature has turned, as seen from the mean of the classes.
///
/// The move that all classes share changes no answer, and is left out. So is the move straight towards or away from
/// their mean, which would only list the class's own name.
#[derive(Clone, Debug, Serialize)]
pub struct ClassChange {
    /// The class's name.
    pub class: String,
    /// The cosine between its feature and zero-shot CLIP's.
    pub similarity: f64,
    /// The words that it moved towards, scored by their cosine with the move.
    pub added: Vec<Scored>,
    /// The words that it moved away from, scored by their cosine with the opposite move.
    pub removed: Vec<Scored>,
}

impl Overview {
    pub(crate) fn new(
        model: &Model,
        selection: Option<Selection>,
        classes: Option<&Tensor>,
        zero_shot_classes: &Tensor,
        words: &Splice,
    ) -> Self {
        let (names, dictionary) = (&model.classes().names, &model.notes().concepts);
        Self {
            method: model.recipe().method().into(),
            backbone: model.clip().name().into(),
            classes: names.clone(),
            attention_entropy: selection.as_ref().map(Selection::attention_entropy),
            token_similarity: selection.as_ref().and_then(Selection::token_similarity),
            dictionary: dictionary.clone(),
            layers: selection.map(|selection| layers(&selection, dictionary)).unwrap_or_default(),
            class_changes: class_changes(names, classes, zero_shot_classes, words),
            remarks: model.notes().remarks.clone(),
        }
    }

    /// A sentence for the reader if the tokens' concepts mean little or there are none.
    pub fn caveat(&self) -> Option<&'static str> {
        match self.attention_entropy {
            None => {
                Some("This method has no dictionary: its prompts, if it has any, are not made from named concepts.")
            }
            Some(entropy) if entropy > UNIFORM_ENTROPY => Some(
                "The attention is nearly uniform, so the tokens select nothing: the order of their concepts says \
                 little about what the model uses.",
            ),
            Some(_) => None,
        }
    }
}

fn layers(selection: &Selection, dictionary: &[Concept]) -> Vec<Layer> {
    let names = Vec::from_iter(dictionary.iter().map(|concept| concept.name.clone()));
    let attention = selection.attention.mean_dim(1, false, None);
    let cosines = unit(&selection.tokens).matmul(&selection.concepts.tr());
    let layer = |((attention, cosines), layer): ((Tensor, Tensor), usize)| {
        let tokens = highest(&attention, &names).into_iter().zip(highest(&cosines, &names));
        let tokens = tokens.map(|(mut attention, cosine)| {
            attention.truncate(attention.partition_point(|concept| concept.score >= MIN_ATTENTION).max(1));
            Token { attention, cosine }
        });
        Layer { layer, tokens: tokens.collect() }
    };
    attention.unbind(0).into_iter().zip(cosines.unbind(0)).zip(selection.first_layer..).map(layer).collect()
}

fn class_changes(names: &[String], classes: Option<&Tensor>, zero_shot: &Tensor, words: &Splice) -> ClassChanges {
    let Some(classes) = classes else {
        return ClassChanges::Unavailable(
            "This method computes its class features anew for each image, so it has no fixed ones to compare with \
             zero-shot CLIP's.",
        );
    };
    if classes.size() != zero_shot.size() {
        return ClassChanges::Unavailable(
            "This method's classes are fitted weights, not text features, so they cannot be compared with zero-shot \
             CLIP's.",
        );
    }
    let shifts = unit(classes) - zero_shot;
    if shifts.abs().max().double_value(&[]) < MIN_SHIFT {
        return ClassChanges::Unavailable("The class features are zero-shot CLIP's own: nothing was added or removed.");
    }
    let similarities = values(&(unit(classes) * zero_shot).sum_dim_intlist(1, false, None));
    let centred = |x: &Tensor| x - x.mean_dim(0, true, None);
    let (shifts, axes) = (centred(&shifts), unit(&centred(zero_shot)));
    let turns = unit(&(&shifts - (&shifts * &axes).sum_dim_intlist(1, true, None) * axes));
    let changes = names.iter().zip(similarities).zip(turns.split(1, 0)).map(|((class, similarity), turn)| {
        let cosines = turn.matmul(&words.directions().tr());
        let [added, removed] = [1.0, -1.0].map(|sign| highest(&(&cosines * sign), words.words()).concat());
        ClassChange { class: class.clone(), similarity, added, removed }
    });
    ClassChanges::Classes(changes.collect())
}

/// The highest entries of each row of `scores`, whose columns have these `names`.
fn highest(scores: &Tensor, names: &[String]) -> Vec<Vec<Scored>> {
    let count = LISTED.min(scores.size()[1]);
    let (scores, columns) = scores.topk(count, 1, true, true);
    let name = |column: f64| names.get(column as usize).cloned().unwrap_or_else(|| format!("concept {column}"));
    let entries = values(&columns).into_iter().zip(values(&scores));
    let entries = Vec::from_iter(entries.map(|(column, score)| Scored { name: name(column), score }));
    entries.chunks(count as usize).map(<[_]>::to_vec).collect()
}
