use clip_core::unit;
use tch::Tensor;

/// How a method's tokens draw on its dictionary, whose names are in the model's [`Notes`](crate::Notes).
pub struct Selection {
    /// The first prompted layer, counting from 1.
    pub first_layer: usize,
    /// Weights over the dictionary, which sum to one: `[layers, heads, tokens, concepts]`.
    pub attention: Tensor,
    /// The selected tokens, before they are mapped into the towers: `[layers, tokens, width]`.
    pub tokens: Tensor,
    /// The dictionary's unit directions: `[concepts, width]`.
    pub concepts: Tensor,
}

impl Selection {
    /// The attention's mean entropy as a share of the greatest possible: 1 selects nothing, 0 one concept each.
    pub fn attention_entropy(&self) -> f64 {
        let entropy = self.attention.special_entr().sum_dim_intlist(-1, false, None).mean(None).double_value(&[]);
        entropy / (self.concepts.size()[0].max(2) as f64).ln()
    }

    /// The mean cosine between different tokens of a layer, unless a layer has only one.
    pub fn token_similarity(&self) -> Option<f64> {
        let by_token = self.tokens.transpose(0, 1);
        (by_token.size()[0] > 1).then(|| pairwise_cosines(&by_token).mean(None).double_value(&[]))
    }
}

/// The cosine between each two entries of the first axis, along the last.
pub(crate) fn pairwise_cosines(x: &Tensor) -> Tensor {
    let (x, count) = (unit(x), x.size()[0]);
    let pairs = Tensor::triu_indices(count, count, 1, (tch::Kind::Int64, x.device()));
    (x.index_select(0, &pairs.get(0)) * x.index_select(0, &pairs.get(1))).sum_dim_intlist(-1, false, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_figures_follow_their_definitions() {
        let attention = Tensor::from_slice2(&[[0.25f32; 4], [0.5, 0.5, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]]);
        let tokens = Tensor::from_slice2(&[[2f32, 0.0], [1.0, 0.0], [0.0, 3.0]]).unsqueeze(0);
        let concepts = Tensor::ones([4, 2], tch::kind::FLOAT_CPU);
        let selection = Selection { first_layer: 1, attention: attention.view([1, 1, 3, 4]), tokens, concepts };
        approx::assert_abs_diff_eq!(selection.attention_entropy(), (1.0 + 0.5 + 0.0) / 3.0, epsilon = 1e-6);
        approx::assert_abs_diff_eq!(selection.token_similarity().unwrap(), 1.0 / 3.0, epsilon = 1e-6);
    }
}
