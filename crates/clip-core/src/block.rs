//! The transformer block that both towers are made of.

use tch::{Device, Kind, Tensor};

use crate::Result;
use crate::layers::{LayerNorm, Linear, Loader};

/// QuickGELU is x·σ(1.702x) = SiLU(1.702x)/1.702. With the constant in the weights on both sides it is one kernel.
const QUICK_GELU_SLOPE: f64 = 1.702;

/// Which rows a block computes, and which rows each of them attends to.
pub(crate) trait Pattern {
    /// The rows of `x` whose outputs are wanted, or `None` for all.
    fn wanted(&self, x: &Tensor) -> Option<Tensor>;

    /// Attention from the wanted rows' queries to all rows' keys and values, each `[batch, rows, width]`.
    fn attend(&self, queries: &Tensor, keys: &Tensor, values: &Tensor, heads: i64) -> Tensor;
}

/// Multi-head attention over `[batch, rows, width]`, with an additive `[batch, 1, queries, keys]` mask.
pub(crate) fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, heads: i64, mask: Option<&Tensor>) -> Tensor {
    let [q, k, v] = [queries, keys, values].map(|x| x.unflatten(2, [heads, -1]).transpose(1, 2));
    // On a CPU the fused kernel widens bf16 to fp32, and takes two to three times as long as oneDNN's plain products.
    let mixed = if q.kind() == Kind::BFloat16 && q.device() == Device::Cpu && mask.is_none() {
        let scale = (q.size()[3] as f64).powf(-0.5);
        (q * scale).matmul(&k.transpose(2, 3)).softmax(-1, None).matmul(&v)
    } else {
        Tensor::scaled_dot_product_attention(&q, &k, &v, mask, 0.0, false, None, false)
    };
    mixed.transpose(1, 2).flatten(2, 3)
}

pub(crate) struct Block {
    attention_norm: LayerNorm,
    query_key_value: Linear,
    attention_out: Linear,
    mlp_norm: LayerNorm,
    mlp_in: Linear,
    mlp_out: Linear,
    width: i64,
    heads: i64,
    quick_gelu: bool,
}

impl Block {
    /// Every block stored under `{tower}transformer`.
    pub fn load_all(loader: &mut Loader, tower: &str, width: i64, heads: i64, quick_gelu: bool) -> Result<Vec<Self>> {
        if heads < 1 || width % heads != 0 {
            return Err(loader.file.error(format!("the config's {heads} heads do not divide the width {width}")));
        }
        let slope = if quick_gelu { QUICK_GELU_SLOPE } else { 1.0 };
        let mut blocks = Vec::new();
        loop {
            let index = blocks.len();
            let name = |part: &str| format!("{tower}transformer.resblocks.{index}.{part}");
            if index > 0 && !loader.file.contains(&name("ln_1.weight")) {
                return Ok(blocks);
            }
            let [hidden, _] = loader.file.shape(&name("mlp.c_fc.weight"))?;
            blocks.push(Self {
                attention_norm: loader.norm(&name("ln_1"), width)?,
                query_key_value: loader.linear(&name("attn.in_proj_"), [3 * width, width], 1.0, 1.0)?,
                attention_out: loader.linear(&name("attn.out_proj."), [width, width], 1.0, 1.0)?,
                mlp_norm: loader.norm(&name("ln_2"), width)?,
                mlp_in: loader.linear(&name("mlp.c_fc."), [hidden, width], 1.0, slope)?,
                mlp_out: loader.linear(&name("mlp.c_proj."), [width, hidden], 1.0 / slope, 1.0)?,
                width,
                heads,
                quick_gelu,
            });
        }
    }

    /// `[batch, rows, width]` to `[batch, wanted rows, width]`. The residual stream is fp32 at every precision.
    pub fn apply(&self, x: &Tensor, pattern: &dyn Pattern) -> Tensor {
        let (map, width) = (&self.query_key_value, self.width);
        let normed = self.attention_norm.apply(x);
        let parts = match pattern.wanted(&normed) {
            None => map.apply(&normed).split(width, 2),
            Some(wanted) => {
                let mut parts = vec![map.outputs(0, width).apply(&wanted)];
                parts.extend(map.outputs(width, 2 * width).apply(&normed).split(width, 2));
                parts
            }
        };
        let mixed = pattern.attend(&parts[0], &parts[1], &parts[2], self.heads);
        let x = pattern.wanted(x).as_ref().unwrap_or(x).g_add(&self.attention_out.apply(&mixed));
        let hidden = self.activate(self.mlp_in.apply(&self.mlp_norm.apply(&x)));
        x + self.mlp_out.apply(&hidden)
    }

    fn activate(&self, mut hidden: Tensor) -> Tensor {
        // In place where no gradient needs the input: this is the block's largest tensor.
        match (self.quick_gelu, hidden.requires_grad()) {
            (true, true) => hidden.silu(),
            (true, false) => hidden.silu_(),
            (false, true) => hidden.gelu("none"),
            (false, false) => hidden.gelu_("none"),
        }
    }
}
