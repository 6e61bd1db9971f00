use std::cell::RefCell;
use std::rc::Rc;

use tch::{Device, Kind, Tensor};

use crate::block::Block;
use crate::config::Config;
use crate::layers::{LayerNorm, Loader};
use crate::packing::{Groups, Tree, indices};
use crate::tape::kept_bytes;
use crate::{Clip, Prompts, Result, Text, TowerSizes};

/// Texts and variants go through the blocks in parts of about this many rows, so that neither multiplies the memory.
fn rows_at_once(device: Device) -> usize {
    if device == Device::Cpu { 2048 } else { 16_384 }
}

pub(crate) struct TextTower {
    /// `[vocabulary, width]`
    pub words: Tensor,
    /// `[context length, width]`
    pub positions: Tensor,
    blocks: Vec<Block>,
    final_norm: LayerNorm,
    projection: Tensor,
}

impl TextTower {
    pub fn load(loader: &mut Loader, config: &Config, joint_width: i64) -> Result<Self> {
        let [vocabulary, width] = loader.file.shape("token_embedding.weight")?;
        let [context, _] = loader.file.shape("positional_embedding")?;
        Ok(Self {
            words: loader.fp32("token_embedding.weight", &[vocabulary, width])?,
            positions: loader.fp32("positional_embedding", &[context, width])?,
            blocks: Block::load_all(loader, "", width, config.text_heads, config.quick_gelu)?,
            final_norm: loader.norm("ln_final", width)?,
            projection: loader.fp32("text_projection", &[width, joint_width])?,
        })
    }

    pub fn sizes(&self) -> TowerSizes {
        TowerSizes { width: self.words.size()[1], depth: self.blocks.len() }
    }

    /// From the end tokens' last states to features.
    fn head(&self, ends: &Tensor) -> Tensor {
        self.final_norm.apply(ends).matmul(&self.projection)
    }
}

/// Texts prepared for many passes through the text tower with changing prompts.
pub struct Texts {
    clip: Clip,
    parts: Vec<Rc<Part>>,
}

impl Texts {
    pub(crate) fn new(clip: &Clip, texts: &[Text]) -> Self {
        assert!(!texts.is_empty(), "there are no texts to encode");
        let parts = Tree::new(texts).rows.len().div_ceil(rows_at_once(clip.device()));
        let parts = texts.chunks(texts.len().div_ceil(parts)).map(|texts| Rc::new(Part::new(clip, texts)));
        Self { clip: clip.clone(), parts: parts.collect() }
    }

    /// Features `[texts, joint width]`, not normalised; `[variants, texts, joint width]` if the prompts have variants.
    pub fn encode(&self, prompts: &Prompts) -> Tensor {
        let sizes = self.clip.sizes().text;
        let Some(first) = prompts.first_block() else { return self.frozen_features() };
        let (slots, variants) = (prompts.checked_slots(sizes.depth, sizes.width), prompts.variants().unwrap_or(1));
        let encode_part = |part: &Rc<Part>| {
            assert!(
                slots >= part.slots_needed as i64,
                "the texts have {} slots, the prompts {slots}",
                part.slots_needed
            );
            let rows = part.tree.rows.len();
            let at_once = (rows_at_once(self.clip.device()) / rows).max(1);
            let passes = (0..variants).step_by(at_once).map(|start| {
                let (part, count) = (Rc::clone(part), (variants - start).min(at_once as i64));
                let bytes = kept_bytes(rows * count as usize, first, sizes);
                self.clip.pass(bytes, prompts.part(variants, start, count), move |prompts| part.run(first, prompts))
            });
            Tensor::cat(&Vec::from_iter(passes), 0)
        };
        let features = Tensor::cat(&Vec::from_iter(self.parts.iter().map(encode_part)), 1);
        if prompts.variants().is_some() { features } else { features.squeeze_dim(0) }
    }

    /// Frozen CLIP's features `[texts, joint width]` of the texts without their slots, not normalised.
    pub fn frozen_features(&self) -> Tensor {
        let tower = self.clip.text_tower();
        let features = self.parts.iter().map(|part| tower.head(&part.run_frozen(tower.blocks.len())).squeeze_dim(0));
        Tensor::cat(&Vec::from_iter(features), 0)
    }
}

/// Texts that go through the blocks together.
struct Part {
    clip: Clip,
    tree: Tree,
    all_rows: Groups,
    ends: Groups,
    /// For each row that holds a slot: the row, the slot, and its position embedding (zero if it is inserted).
    slot_rows: Tensor,
    slots: Tensor,
    slot_positions: Tensor,
    slots_needed: usize,
    /// The input of the first prompted block, which no prompt can change.
    frozen: RefCell<Option<(usize, Tensor)>>,
}

impl Part {
    fn new(clip: &Clip, texts: &[Text]) -> Self {
        let (kind, device) = (clip.runtime().precision.kind(), clip.device());
        let tree = Tree::new(texts);
        let slotted = || tree.rows.iter().enumerate().filter_map(|(index, row)| Some((index, row, row.token.slot()?)));
        let replaces_word: Vec<bool> = slotted().map(|(_, row, _)| row.token.word().is_some()).collect();
        let positions = indices(slotted().map(|(_, row, _)| row.position), device);
        Self {
            clip: clip.clone(),
            all_rows: Groups::all_rows(&tree, true, kind, device),
            ends: Groups::ends(&tree, true, kind, device),
            slot_rows: indices(slotted().map(|(index, ..)| index), device),
            slots: indices(slotted().map(|(.., slot)| slot), device),
            slot_positions: clip.text_tower().positions.index_select(0, &positions)
                * Tensor::from_slice(&replaces_word).to_kind(Kind::Float).to_device(device).unsqueeze(1),
            slots_needed: slotted().map(|(.., slot)| slot + 1).max().unwrap_or(0),
            frozen: RefCell::new(None),
            tree,
        }
    }

    /// `[variants, texts, joint width]`, from prompts that all have variants.
    fn run(&self, first: usize, prompts: &Prompts) -> Tensor {
        let tower = self.clip.text_tower();
        let mut x = self.frozen_state(first);
        for (index, block) in tower.blocks.iter().enumerate().skip(first) {
            if let Some(tokens) = prompts.at(index) {
                let tokens = tokens.index_select(1, &self.slots);
                let tokens = if prompts.is_input(index) { tokens + &self.slot_positions } else { tokens };
                x = x.expand([tokens.size()[0], -1, -1], false).index_copy(1, &self.slot_rows, &tokens);
            }
            x = block.apply(&x, if index + 1 == tower.blocks.len() { &self.ends } else { &self.all_rows });
        }
        tower.head(&x)
    }

    fn frozen_state(&self, block: usize) -> Tensor {
        let mut frozen = self.frozen.borrow_mut();
        frozen.take_if(|(known, _)| *known != block);
        frozen.get_or_insert_with(|| (block, self.run_frozen(block))).1.shallow_clone()
    }

    /// The state after `depth` blocks with no prompts.
    fn run_frozen(&self, depth: usize) -> Tensor {
        let (tower, rows) = (self.clip.text_tower(), &self.tree.rows);
        let (kind, device) = (self.clip.runtime().precision.kind(), self.clip.device());
        // Inserted rows carry any word: nothing attends to them before they are overwritten.
        let words = indices(rows.iter().map(|row| row.token.word().unwrap_or(0) as usize), device);
        let positions = indices(rows.iter().map(|row| row.position), device);
        let mut x = (tower.words.index_select(0, &words) + tower.positions.index_select(0, &positions)).unsqueeze(0);
        let all_rows = Groups::all_rows(&self.tree, false, kind, device);
        let ends = Groups::ends(&self.tree, false, kind, device);
        for (index, block) in tower.blocks[..depth].iter().enumerate() {
            x = block.apply(&x, if index + 1 == tower.blocks.len() { &ends } else { &all_rows });
        }
        x
    }
}
