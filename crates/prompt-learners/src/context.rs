//! Learned words at the input of the text tower: the part that CoOp and its descendants share.

use clip_core::{Prompts, Sizes, Text, Texts};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::{Error, Init, Result, Setup, within};

const RANDOM_TOKENS: usize = 16;

/// How many words are learned, and what they start as.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextSettings {
    /// The phrase before the class name, whose embeddings the context starts as. Empty for a random start.
    pub context_init: String,
    /// How many of the phrase's first tokens are learned. Unset, all are; with no phrase, 16.
    pub context_tokens: Option<usize>,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self { context_init: "a photo of a".into(), context_tokens: None }
    }
}

/// The texts `PHRASE NAME.` of a list of classes, whose first words are to be learned.
pub struct Context {
    /// How many are.
    pub tokens: usize,
    /// The texts as frozen CLIP would read them.
    pub texts: Vec<Text>,
    /// The tokens before the name, learned or not.
    pub phrase_tokens: usize,
    embeddings: Option<Tensor>,
    width: i64,
}

impl Context {
    /// Tokenises the phrase, or placeholders for a random context, with each of `setup`'s class names.
    pub fn new(settings: &ContextSettings, setup: &Setup) -> Result<Self> {
        let (clip, phrase) = (setup.clip, settings.context_init.replace('_', " "));
        if phrase.contains("{}") {
            return Err(Error::setting("context_init", "give only the words before the class name, without {}"));
        }
        let words = clip.tokenize(&phrase).map_err(|cause| Error::setting("context_init", cause))?;
        let random = words.word_count() == 0;
        let tokens = settings.context_tokens.unwrap_or(if random { RANDOM_TOKENS } else { words.word_count() });
        within("context_tokens", tokens, 1..=256)?;
        if !random && tokens > words.word_count() {
            let cause = format!(
                "it is {tokens}, but {phrase:?} has only {}. Set context_init= for a random start",
                words.word_count()
            );
            return Err(Error::setting("context_tokens", cause));
        }
        Ok(Self {
            tokens,
            texts: setup.texts(&format!("{} {{}}.", if random { "X ".repeat(tokens) } else { phrase }))?,
            phrase_tokens: if random { tokens } else { words.word_count() },
            embeddings: (!random).then(|| clip.word_embeddings(&words).narrow(0, 0, tokens as i64)),
            width: clip.sizes().text.width,
        })
    }

    /// The shape of one context: `[tokens, text width]`.
    pub fn shape(&self) -> [i64; 2] {
        [self.tokens as i64, self.width]
    }

    /// The phrase's embeddings, or else small random values.
    pub fn init(&self) -> Init {
        self.embeddings.as_ref().map_or(Init::Normal(0.02), |embeddings| Init::Values(embeddings.shallow_clone()))
    }

    /// The texts with one context before every name, ready for [`Prompts::at_input`].
    pub fn shared_texts(&self, setup: &Setup) -> Texts {
        setup.clip.texts(&Vec::from_iter(self.texts.iter().map(|text| text.clone().overwriting(0..self.tokens))))
    }
}

/// Prompts for the first blocks of a tower: the first tensor enters as input, and each later one a block further up.
pub(crate) fn deep_prompts(tokens: impl IntoIterator<Item = Tensor>) -> Prompts {
    let mut tokens = tokens.into_iter();
    tokens.next().map(Prompts::at_input).unwrap_or_default().and_from_block(1, tokens)
}

/// The `depth` setting of such prompts, cut to the blocks that both towers have.
pub(crate) fn prompted_depth(depth: usize, sizes: Sizes) -> Result<usize> {
    Ok(within("depth", depth, 1..=1000)?.min(sizes.image.depth).min(sizes.text.depth))
}
