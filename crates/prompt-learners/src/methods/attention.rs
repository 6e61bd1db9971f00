//! The selector of IPL's paper: multi-head attention from a few queries to the concept dictionary.

use tch::Tensor;

use crate::{Affine, Init, Result, Setup};

pub(crate) struct Attention {
    query: Affine,
    key: Affine,
    value: Affine,
    out: Affine,
    heads: i64,
}

impl Attention {
    /// Starts as PyTorch's `MultiheadAttention` does.
    pub fn new(setup: &mut Setup, name: &str, width: i64, heads: i64) -> Result<Self> {
        // Xavier's bound for the three input maps taken as one.
        let input_bound = (6.0 / (4 * width) as f64).sqrt();
        let mut map = |part: &str, bound: f64| -> Result<Affine> {
            Ok(Affine {
                weight: setup.learned(&format!("{name}.{part}.weight"), &[width, width], Init::Uniform(bound))?,
                bias: setup.learned(&format!("{name}.{part}.bias"), &[width], Init::Zeros)?,
            })
        };
        Ok(Self {
            query: map("q", input_bound)?,
            key: map("k", input_bound)?,
            value: map("v", input_bound)?,
            out: map("out", (width as f64).powf(-0.5))?,
            heads,
        })
    }

    /// The attention `[heads, tokens, k]` of `queries` `[tokens, width]` to `concepts` `[k, width]`, and their tokens.
    ///
    /// The key and value maps are linear, so they are applied on the side of the few queries, not of the many
    /// concepts: q·(Wc) = (Wᵀq)·c, and Σ a·(Wc) = W(Σ a·c).
    pub fn select(&self, queries: &Tensor, concepts: &Tensor) -> (Tensor, Tensor) {
        let width = queries.size()[1];
        let head_width = width / self.heads;
        let by_head = |x: &Tensor| x.view([self.heads, head_width, -1]);
        // [heads, tokens, head width]
        let queries = self.query.apply(queries).view([-1, self.heads, head_width]).transpose(0, 1);
        let queries = queries / (head_width as f64).sqrt();
        let logits =
            queries.bmm(&by_head(&self.key.weight)).matmul(&concepts.tr()) + queries.bmm(&by_head(&self.key.bias));
        let attention = logits.softmax(-1, None);
        let mixed = attention.matmul(concepts);
        // [heads, head width, tokens]: with the weights on the left, their gradient comes out in their own layout.
        let values = by_head(&self.value.weight).bmm(&mixed.transpose(1, 2)) + by_head(&self.value.bias);
        (attention, self.out.apply(&values.view([width, -1]).tr()))
    }
}

#[cfg(test)]
mod tests {
    use clip_core::Rng;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn plain(selector: &Attention, queries: &Tensor, concepts: &Tensor) -> Tensor {
        let [q, k, v] = [(&selector.query, queries), (&selector.key, concepts), (&selector.value, concepts)]
            .map(|(map, x)| map.apply(x).unflatten(1, [selector.heads, -1]).transpose(0, 1));
        let mixed = Tensor::scaled_dot_product_attention(&q, &k, &v, None::<Tensor>, 0.0, false, None, false);
        selector.out.apply(&mixed.transpose(0, 1).flatten(1, 2))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn mapping_the_queries_equals_mapping_the_concepts(
            seed in 0..1000usize, heads in 1..5i64, head_width in 1..9i64, tokens in 1..7i64, k in 1..40i64,
        ) {
            let (width, mut rng) = (heads * head_width, Rng::new("selector", &[seed]));
            let mut leaves = Vec::new();
            let mut leaf = |shape: &[i64]| {
                leaves.push(rng.normal(shape, 0.5).set_requires_grad(true));
                leaves[leaves.len() - 1].shallow_clone()
            };
            let [query, key, value, out] = [(); 4].map(|()| Affine { weight: leaf(&[width, width]), bias: leaf(&[width]) });
            let selector = Attention { query, key, value, out, heads };
            let (queries, concepts) = (leaf(&[tokens, width]), leaf(&[k, width]));
            let probe = rng.normal(&[tokens, width], 1.0);

            let (fast, plain) = (selector.select(&queries, &concepts).1, plain(&selector, &queries, &concepts));
            prop_assert!(fast.allclose(&plain, 1e-4, 1e-4, false));
            let gradients = |output: &Tensor| Tensor::run_backward(&[(output * &probe).sum(None)], &leaves, false, false);
            for (fast, plain) in gradients(&fast).iter().zip(gradients(&plain)) {
                prop_assert!(fast.allclose(&plain, 1e-3, 1e-4, false));
            }
        }
    }
}
