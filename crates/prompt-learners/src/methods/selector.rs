//! How IPL turns its dictionary into each layer's tokens.

use clip_core::unit;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::attention::Attention;
use crate::{Error, Init, Result, Setup, weight, within};

/// Which selector.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Each token is a weighted mean of concepts, with weights from their cosines to its own learned query.
    Mixture,
    /// Multi-head attention with learned key, value and output maps. From its usual start it stays uniform.
    Paper,
}

/// The selector's part of IPL's settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// Which selector.
    pub selector: Kind,
    /// Divides the mixture's cosines. Lower gives each token fewer concepts.
    pub temperature: f64,
    /// The paper selector's attention heads.
    pub heads: i64,
    /// The standard deviation that the queries start with.
    pub query_deviation: f64,
    /// The length of the dictionary's rows as the selector mixes them.
    pub concept_scale: f64,
    /// Whether the mixture's queries start at random, and not at the strongest concepts.
    pub random_start: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            selector: Kind::Mixture,
            temperature: 0.12,
            heads: 8,
            query_deviation: 0.02,
            concept_scale: 1.0,
            random_start: false,
        }
    }
}

pub(crate) struct Selector {
    settings: Settings,
    /// The paper's `[tokens, width]` serve all layers. The mixture has `[layers, tokens, width]`.
    queries: Tensor,
    /// The paper's, one for each layer.
    attention: Vec<Attention>,
}

impl Selector {
    pub fn new(settings: Settings, setup: &mut Setup, shape @ [layers, _, width]: [i64; 3]) -> Result<Self> {
        within("temperature", settings.temperature, 1e-4..=1e6)?;
        weight("concept_scale", settings.concept_scale)?;
        let init = Init::Normal(within("query_deviation", settings.query_deviation, 1e-6..=1e6)?);
        if settings.selector == Kind::Mixture {
            return Ok(Self { queries: setup.learned("queries", &shape, init)?, attention: Vec::new(), settings });
        }
        if width % within("heads", settings.heads, 1..=width)? != 0 {
            return Err(Error::setting("heads", format!("{} does not divide the width {width}", settings.heads)));
        }
        let attention =
            (0..layers).map(|layer| Attention::new(setup, &format!("layers.{layer}"), width, settings.heads));
        let attention = attention.collect::<Result<_>>()?;
        Ok(Self { queries: setup.learned("queries", &shape[1..], init)?, attention, settings })
    }

    /// Points the mixture's queries at the strongest `concepts`, one each, from the first layer up. From a random
    /// start the tokens drift together, since equal tokens are the easiest way to meet IPL's two penalties.
    pub fn start(&mut self, concepts: &Tensor) {
        let Settings { selector: Kind::Mixture, random_start: false, query_deviation, .. } = self.settings else {
            return;
        };
        let (layers, tokens, width) = self.queries.size3().expect("the mixture has queries for each layer");
        let rows = Tensor::arange(layers * tokens, (tch::Kind::Int64, concepts.device())).remainder(concepts.size()[0]);
        let length = query_deviation * (width as f64).sqrt();
        self.queries.copy_(&(concepts.index_select(0, &rows) * length).view_as(&self.queries));
    }

    /// The attention `[layers, heads, tokens, k]` to unit `concepts` `[k, width]`, and the tokens
    /// `[layers, tokens, width]`.
    pub fn select(&self, concepts: &Tensor) -> (Tensor, Tensor) {
        let scaled = concepts * self.settings.concept_scale;
        match self.settings.selector {
            Kind::Mixture => {
                let weights =
                    (unit(&self.queries).matmul(&concepts.tr()) / self.settings.temperature).softmax(-1, None);
                (weights.unsqueeze(1), weights.matmul(&scaled))
            }
            Kind::Paper => {
                let (attention, tokens): (Vec<_>, Vec<_>) =
                    self.attention.iter().map(|layer| layer.select(&self.queries, &scaled)).unzip();
                (Tensor::stack(&attention, 0), Tensor::stack(&tokens, 0))
            }
        }
    }
}
