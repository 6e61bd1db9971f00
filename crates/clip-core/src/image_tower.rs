use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use tch::{Device, Kind, Tensor};

use crate::block::{Block, Pattern, attention};
use crate::config::Config;
use crate::layers::{LayerNorm, Loader};
use crate::tape::kept_bytes;
use crate::watch::Watch;
use crate::{Clip, Prompts, Result, TowerSizes};

/// A CPU runs this many tokens through the blocks at a time, so that their activations stay in its cache.
const CPU_TOKENS_AT_ONCE: i64 = 1700;

pub(crate) struct ImageTower {
    /// `[width, 3, patch, patch]`
    patch_filter: Tensor,
    class_token: Tensor,
    /// `[1 + patches, width]`
    positions: Tensor,
    input_norm: LayerNorm,
    blocks: Vec<Block>,
    final_norm: LayerNorm,
    projection: Tensor,
    /// The side of the input, in pixels.
    pub size: i64,
}

impl ImageTower {
    pub fn load(loader: &mut Loader, config: &Config, joint_width: i64) -> Result<Self> {
        let [width, _, patch, _] = loader.file.shape("visual.conv1.weight")?;
        let grid = (loader.file.shape::<2>("visual.positional_embedding")?[0] - 1).isqrt().max(1);
        let heads = width.checked_div(config.image_head_width).unwrap_or(0);
        Ok(Self {
            patch_filter: loader.tensor("visual.conv1.weight", &[width, 3, patch, patch])?,
            class_token: loader.fp32("visual.class_embedding", &[width])?,
            positions: loader.fp32("visual.positional_embedding", &[1 + grid * grid, width])?,
            input_norm: loader.norm("visual.ln_pre", width)?,
            blocks: Block::load_all(loader, "visual.", width, heads, config.quick_gelu)?,
            final_norm: loader.norm("visual.ln_post", width)?,
            projection: loader.fp32("visual.proj", &[width, joint_width])?,
            size: grid * patch,
        })
    }

    pub fn sizes(&self) -> TowerSizes {
        TowerSizes { width: self.class_token.size()[0], depth: self.blocks.len() }
    }

    pub fn head(&self, tokens: &Tensor) -> Tensor {
        self.final_norm.apply(tokens).matmul(&self.projection)
    }

    fn embed(&self, pixels: &Tensor) -> Tensor {
        let (filter, stride) = (&self.patch_filter, self.patch_filter.size()[2]);
        let patches = pixels.to_kind(filter.kind()).conv2d(filter, None::<Tensor>, [stride; 2], [0, 0], [1, 1], 1);
        let class_token = self.class_token.expand([pixels.size()[0], 1, -1], false);
        let tokens = Tensor::cat(&[class_token, patches.flatten(2, 3).transpose(1, 2)], 1);
        self.input_norm.apply(&(tokens + &self.positions))
    }

    /// Runs `blocks` on `x`, with each image's own variant of `prompts` placed after its class token. The tower's last
    /// block gives only the class token and the slots.
    fn run(&self, mut x: Tensor, blocks: Range<usize>, watch: Option<&Watch>, prompts: &Prompts) -> Tensor {
        let mut slots = 0;
        for index in blocks {
            if let Some(tokens) = prompts.at(index) {
                let normed = prompts.is_input(index).then(|| self.input_norm.apply(tokens));
                let parts = x.split_with_sizes([1, slots, x.size()[1] - 1 - slots], 1);
                slots = tokens.size()[1];
                x = Tensor::cat(&[&parts[0], normed.as_ref().unwrap_or(tokens), &parts[2]], 1);
            }
            if let Some(watch) = watch.filter(|watch| watch.block == index) {
                x = watch.tap(&x);
            }
            let leading = (index + 1 == self.blocks.len()).then_some(1 + slots);
            x = self.blocks[index].apply(&x, &Unmasked { leading });
        }
        x
    }
}

struct Unmasked {
    /// How many of the first rows are wanted, unless all are.
    leading: Option<i64>,
}

impl Pattern for Unmasked {
    fn wanted(&self, x: &Tensor) -> Option<Tensor> {
        self.leading.map(|rows| x.narrow(1, 0, rows))
    }

    fn attend(&self, queries: &Tensor, keys: &Tensor, values: &Tensor, heads: i64) -> Tensor {
        attention(queries, keys, values, heads, None)
    }
}

/// What a prompted pass through the image tower gives.
pub struct ImageOutput {
    /// The class token's feature `[images, joint width]`, not normalised.
    pub features: Tensor,
    /// The slots after the final layer norm, `[images, slots, width]`.
    pub slots: Tensor,
}

/// A batch of images, and whatever frozen CLIP has been asked about them so far.
///
/// Every pass starts from the deepest frozen state known. So ask for shallow states first: a student prompted at
/// block 5 and then a frozen teacher run blocks 0 to 4 once between them.
pub struct Images {
    clip: Clip,
    pixels: Tensor,
    /// The frozen input of a block, by its index.
    states: RefCell<BTreeMap<usize, Tensor>>,
    features: OnceCell<Tensor>,
    watch: Option<Watch>,
}

impl Images {
    pub(crate) fn new(clip: &Clip, pixels: Tensor) -> Self {
        Self { clip: clip.clone(), pixels, states: RefCell::default(), features: OnceCell::new(), watch: None }
    }

    pub(crate) fn of_features(clip: &Clip, features: Tensor) -> Self {
        let no_pixels = features.narrow(1, 0, 0);
        Self { features: features.into(), ..Self::new(clip, no_pixels) }
    }

    pub(crate) fn has_states(&self) -> bool {
        !self.states.borrow().is_empty()
    }

    /// The number of images.
    pub fn count(&self) -> i64 {
        self.pixels.size()[0]
    }

    /// A pass with `prompts`, whose variants, if they have any, are one for each image.
    pub fn encode(&self, prompts: &Prompts) -> ImageOutput {
        let tower = self.clip.image_tower();
        let TowerSizes { width, depth } = tower.sizes();
        let slots = prompts.checked_slots(depth, width);
        let Some(first) = prompts.first_block() else {
            let slots = Tensor::zeros([self.count(), 0, width], (Kind::Float, self.clip.device()));
            return ImageOutput { features: self.frozen_features(), slots };
        };
        let frozen = self.frozen_state(first);
        let x = self.in_parts(|start, count| {
            let (x, prompts) = (frozen.narrow(0, start, count), prompts.part(self.count(), start, count));
            // A tape follows the prompts alone.
            if self.watch.is_some() || frozen.requires_grad() {
                return tower.run(x, first..depth, self.watch.as_ref(), &prompts);
            }
            let (clip, bytes) = (self.clip.clone(), kept_bytes((count * x.size()[1]) as usize, first, tower.sizes()));
            self.clip.pass(bytes, prompts, move |prompts| {
                clip.image_tower().run(x.shallow_clone(), first..depth, None, prompts)
            })
        });
        ImageOutput { features: tower.head(&x.select(1, 0)), slots: tower.final_norm.apply(&x.narrow(1, 1, slots)) }
    }

    /// Frozen CLIP's features `[images, joint width]`, not normalised.
    pub fn frozen_features(&self) -> Tensor {
        let tower = self.clip.image_tower();
        self.features.get_or_init(|| tower.head(&self.run_frozen(tower.blocks.len()).select(1, 0))).shallow_clone()
    }

    /// Frozen CLIP's input to `block`: `[images, 1 + patches, width]`, the class token first.
    pub fn frozen_state(&self, block: usize) -> Tensor {
        assert!(block < self.clip.sizes().image.depth, "the image tower has no block {block}");
        let state = self.run_frozen(block);
        self.states.borrow_mut().insert(block, state.shallow_clone());
        state
    }

    /// The same images, whose later passes can be differentiated by the patches that enter `block`: see
    /// [`Images::into_watched`]. Frozen states up to that block are shared, and the batch runs in one piece.
    pub fn watching(&self, block: usize) -> Self {
        assert!(block < self.clip.sizes().image.depth, "the image tower has no block {block}");
        let patches = self.clip.image_tower().positions.size()[0] - 1;
        let states = self.states.borrow().range(..=block).map(|(&at, state)| (at, state.detach())).collect();
        let watch = Some(Watch { block, patches, leaves: RefCell::default() });
        Self { states: RefCell::new(states), watch, ..Self::new(&self.clip, self.pixels.shallow_clone()) }
    }

    /// A leaf `[images, patches, width]`, its patches row by row, for each pass through the watched block.
    pub fn into_watched(self) -> Vec<Tensor> {
        self.watch.map(|watch| watch.leaves.into_inner()).unwrap_or_default()
    }

    /// The same images with `state` in place of [`Images::frozen_state`] at `block`. Later blocks start from it.
    pub fn with_state(&self, block: usize, state: Tensor) -> Self {
        Self { states: RefCell::new([(block, state)].into()), ..Self::new(&self.clip, self.pixels.shallow_clone()) }
    }

    /// The state after `depth` blocks with no prompts.
    fn run_frozen(&self, depth: usize) -> Tensor {
        assert!(self.pixels.numel() > 0, "these images are only frozen features: set crop_bank=0 for this method");
        let tower = self.clip.image_tower();
        let frozen = |x: Tensor, from: usize| tower.run(x, from..depth, self.watch.as_ref(), &Prompts::default());
        match self.states.borrow().range(..=depth).next_back() {
            Some((&known, state)) if known == depth => state.shallow_clone(),
            Some((&known, state)) => self.in_parts(|start, count| frozen(state.narrow(0, start, count), known)),
            None => self.in_parts(|start, count| frozen(tower.embed(&self.pixels.narrow(0, start, count)), 0)),
        }
    }

    /// Joins what `compute` gives for each `(start, count)` part of the batch.
    fn in_parts(&self, compute: impl Fn(i64, i64) -> Tensor) -> Tensor {
        let (images, tokens) = (self.count(), self.clip.image_tower().positions.size()[0]);
        let parts = (images * tokens / CPU_TOKENS_AT_ONCE).min(images);
        // A watched pass has one leaf for the whole batch.
        if parts < 2 || self.watch.is_some() || self.clip.device() != Device::Cpu {
            return compute(0, images);
        }
        let start = |part: i64| part * images / parts;
        Tensor::cat(&Vec::from_iter((0..parts).map(|part| compute(start(part), start(part + 1) - start(part)))), 0)
    }
}
