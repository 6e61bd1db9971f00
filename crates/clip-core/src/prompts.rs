//! The description of what a learner feeds to a tower.

use std::collections::BTreeMap;
use std::ops::Range;

use tch::Tensor;

/// Learned tokens for one pass through a tower. Blocks count from 0.
///
/// Each tensor holds one row for each slot: `[slots, width]`, or `[variants, slots, width]` to run several sets at
/// once. In the image tower a variant belongs to one image; in the text tower every text is encoded with every
/// variant. The slots come into being at the first block that has tokens, are overwritten at each later one that has,
/// and otherwise go on as ordinary tokens.
///
/// The slots' places in a text are given by its [`Token`]s. In an image they have none: its attention ignores order,
/// so inserting after the class token and appending after the patches are the same thing.
#[derive(Default)]
pub struct Prompts {
    tokens: BTreeMap<usize, Tensor>,
    as_input: bool,
}

impl Prompts {
    /// Tokens that enter block 0 as real input does: with the position embedding of the word that they replace, or
    /// through the image tower's first layer norm.
    pub fn at_input(tokens: Tensor) -> Self {
        Self { tokens: BTreeMap::from([(0, tokens)]), as_input: true }
    }

    /// Tokens that enter the residual stream as they are: the first tensor at block `first`, the next one block later.
    pub fn from_block(first: usize, tokens: impl IntoIterator<Item = Tensor>) -> Self {
        Self::default().and_from_block(first, tokens)
    }

    /// Adds tokens as [`Prompts::from_block`] does.
    pub fn and_from_block(mut self, first: usize, tokens: impl IntoIterator<Item = Tensor>) -> Self {
        self.tokens.extend((first..).zip(tokens));
        self
    }

    pub(crate) fn first_block(&self) -> Option<usize> {
        self.tokens.keys().next().copied()
    }

    pub(crate) fn is_input(&self, block: usize) -> bool {
        self.as_input && block == 0
    }

    pub(crate) fn variants(&self) -> Option<i64> {
        self.tokens.values().filter(|tokens| tokens.dim() == 3).map(|tokens| tokens.size()[0]).max()
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.tokens.values()
    }

    pub(crate) fn map(&self, change: impl Fn(&Tensor) -> Tensor) -> Self {
        Self { tokens: self.tokens.iter().map(|(&block, tokens)| (block, change(tokens))).collect(), ..*self }
    }

    /// Only `count` of the `variants`, from `start` on. Tokens that all share are repeated for each.
    pub(crate) fn part(&self, variants: i64, start: i64, count: i64) -> Self {
        self.map(|tokens| tokens.expand([variants, -1, -1], false).narrow(0, start, count))
    }

    pub(crate) fn at(&self, block: usize) -> Option<&Tensor> {
        self.tokens.get(&block)
    }

    /// The number of slots. A mismatch is a learner's bug, which libtorch would report in its own terms or not at all.
    pub(crate) fn checked_slots(&self, depth: usize, width: i64) -> i64 {
        let mut slots = None;
        for (block, tokens) in &self.tokens {
            assert!(*block < depth, "prompts for block {block}, counting from 0, in a tower of {depth} blocks");
            let shape = tokens.size();
            let fits = matches!(shape[..], [n, w] | [_, n, w] if w == width && *slots.get_or_insert(n) == n);
            assert!(fits, "prompts for block {block} have shape {shape:?}; expected [{}, {width}]", slots.unwrap_or(1));
        }
        slots.unwrap_or(0)
    }
}

/// One place in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    /// An entry of the vocabulary.
    Word(u32),
    /// A word until the first prompted block, which overwrites it with a slot.
    Overwritten {
        /// The word's id.
        word: u32,
        /// The row of the prompts that takes its place.
        slot: usize,
    },
    /// Absent until the first prompted block, which inserts a slot. It takes no position from the words.
    Inserted {
        /// The row of the prompts that goes here.
        slot: usize,
    },
}

impl Token {
    /// The word that stands here in frozen CLIP.
    pub fn word(self) -> Option<u32> {
        match self {
            Self::Word(word) | Self::Overwritten { word, .. } => Some(word),
            Self::Inserted { .. } => None,
        }
    }

    /// The row of the prompts that stands here.
    pub fn slot(self) -> Option<usize> {
        match self {
            Self::Overwritten { slot, .. } | Self::Inserted { slot } => Some(slot),
            Self::Word(_) => None,
        }
    }
}

/// A tokenised text and the places of its slots. Texts share a learned token by naming the same slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// From the start token to the end token, whose output is the text's feature.
    pub tokens: Vec<Token>,
}

impl Text {
    /// Overwrites the first words after the start token with `slots`.
    pub fn overwriting(mut self, slots: Range<usize>) -> Self {
        assert!(slots.len() <= self.word_count(), "{} slots for {} words", slots.len(), self.word_count());
        for (token, slot) in self.tokens[1..].iter_mut().zip(slots) {
            *token = token.word().map_or(Token::Inserted { slot }, |word| Token::Overwritten { word, slot });
        }
        self
    }

    /// Inserts `slots` after the start token.
    pub fn inserting(mut self, slots: Range<usize>) -> Self {
        self.tokens.splice(1..1, slots.map(|slot| Token::Inserted { slot }));
        self
    }

    /// The number of tokens between the start and end tokens.
    pub fn word_count(&self) -> usize {
        self.tokens.len().saturating_sub(2)
    }
}
