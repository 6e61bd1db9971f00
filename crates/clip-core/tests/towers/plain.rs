//! CLIP as the textbook has it: every text alone, every row of every block, nothing folded, shared or cached.

use std::collections::BTreeMap;

use clip_core::{RandomClip, Text};
use tch::Tensor;

/// The tokens of each prompted block for one text or image, and whether block 0's enter as input.
pub struct PlainPrompts {
    pub tokens: BTreeMap<usize, Tensor>,
    pub as_input: bool,
}

pub struct Plain {
    plan: RandomClip,
    weights: BTreeMap<String, Tensor>,
}

impl Plain {
    pub fn new(plan: &RandomClip) -> Self {
        Self { plan: plan.clone(), weights: plan.weights() }
    }

    fn norm(&self, x: &Tensor, name: &str) -> Tensor {
        let [weight, bias] = ["weight", "bias"].map(|part| &self.weights[&format!("{name}.{part}")]);
        x.layer_norm(weight.size(), Some(weight), Some(bias), 1e-5, false)
    }

    fn linear(&self, x: &Tensor, prefix: &str) -> Tensor {
        x.matmul(&self.weights[&format!("{prefix}weight")].tr()) + &self.weights[&format!("{prefix}bias")]
    }

    /// `[rows, width]`
    fn block(&self, x: &Tensor, tower: &str, index: usize) -> Tensor {
        let name = |part: &str| format!("{tower}transformer.resblocks.{index}.{part}");
        let qkv = self.linear(&self.norm(x, &name("ln_1")), &name("attn.in_proj_"));
        let qkv = qkv.unflatten(1, [3, -1, self.plan.head_width]).permute([1, 2, 0, 3]);
        let mut scores = qkv.get(0).matmul(&qkv.get(1).transpose(1, 2)) / (self.plan.head_width as f64).sqrt();
        if tower.is_empty() {
            scores = &scores + scores.full_like(f64::NEG_INFINITY).triu(1);
        }
        let mixed = scores.softmax(-1, None).matmul(&qkv.get(2)).transpose(0, 1).flatten(1, 2);
        let x = x + self.linear(&mixed, &name("attn.out_proj."));
        let hidden = self.linear(&self.norm(&x, &name("ln_2")), &name("mlp.c_fc."));
        let hidden = if self.plan.quick_gelu { &hidden * (&hidden * 1.702).sigmoid() } else { hidden.gelu("none") };
        x + self.linear(&hidden, &name("mlp.c_proj."))
    }

    pub fn text(&self, text: &Text, prompts: &PlainPrompts) -> Tensor {
        let mut positions = (0..).map(|position| self.weights["positional_embedding"].get(position));
        // An inserted token has no position, and no row until a prompt gives it one.
        let positions = Vec::from_iter(text.tokens.iter().map(|token| token.word().and_then(|_| positions.next())));
        let mut rows = Vec::from_iter(text.tokens.iter().zip(&positions).map(|(token, position)| {
            Some(self.weights["token_embedding.weight"].get(token.word()?.into()) + position.as_ref()?)
        }));
        for index in 0..self.plan.sizes.text.depth {
            for ((row, token), position) in rows.iter_mut().zip(&text.tokens).zip(&positions) {
                if let (Some(tokens), Some(slot)) = (prompts.tokens.get(&index), token.slot()) {
                    *row = Some(match position {
                        Some(position) if prompts.as_input && index == 0 => tokens.get(slot as i64) + position,
                        _ => tokens.get(slot as i64),
                    });
                }
            }
            let x = self.block(&Tensor::stack(&Vec::from_iter(rows.iter().flatten()), 0), "", index);
            rows.iter_mut().flatten().zip(x.unbind(0)).for_each(|(row, new)| *row = new);
        }
        self.norm(&rows.pop().flatten().unwrap(), "ln_final").matmul(&self.weights["text_projection"])
    }

    /// The feature and the slots of one image `[3, size, size]`. The slots go after the patches.
    pub fn image(&self, pixels: &Tensor, prompts: &PlainPrompts) -> (Tensor, Tensor) {
        let (feature, slots, _) = self.image_pass(pixels, prompts);
        (feature, slots)
    }

    /// The same, and each block's input.
    pub fn image_pass(&self, pixels: &Tensor, prompts: &PlainPrompts) -> (Tensor, Tensor, Vec<Tensor>) {
        let mut inputs = Vec::new();
        let (patch, rows) = (self.plan.patch, 1 + self.plan.grid.pow(2));
        let patches = pixels.unfold(1, patch, patch).unfold(2, patch, patch).permute([1, 2, 0, 3, 4]);
        let patches = patches.reshape([rows - 1, -1]).matmul(&self.weights["visual.conv1.weight"].flatten(1, 3).tr());
        let x = Tensor::cat(&[self.weights["visual.class_embedding"].unsqueeze(0), patches], 0);
        let mut x = self.norm(&(x + &self.weights["visual.positional_embedding"]), "visual.ln_pre");
        for index in 0..self.plan.sizes.image.depth {
            if let Some(tokens) = prompts.tokens.get(&index) {
                let tokens = if prompts.as_input && index == 0 { &self.norm(tokens, "visual.ln_pre") } else { tokens };
                x = Tensor::cat(&[&x.narrow(0, 0, rows), tokens], 0);
            }
            inputs.push(x.shallow_clone());
            x = self.block(&x, "visual.", index);
        }
        let x = self.norm(&x, "visual.ln_post");
        (x.get(0).matmul(&self.weights["visual.proj"]), x.slice(0, rows, None, 1), inputs)
    }
}
