use std::path::Path;

use tokenizers::EncodeOptions;
use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result, read_text};

/// The model's own `tokenizer.json`, behind the text cleaning that OpenAI's tokenizer does first.
pub(crate) struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).map_err(|cause| Error::file(path, cause))
    }

    pub fn parse(json: &str) -> Result<Self> {
        tokenizers::from_str(json).map(Self).map_err(|cause| Error::Tokenizer(cause.to_string()))
    }

    /// The ids of `text`, between the start and end tokens.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        // A user's "<|endoftext|>" is text like any other.
        options.encode_special_tokens = true;
        options.padding = tokenizers::Override::Off;
        options.truncation = tokenizers::Override::Off;
        let encodings = self.0.encode(clean(text).as_str(), &options).wait();
        let encodings = encodings.map_err(|cause| Error::Tokenizer(cause.to_string()))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}

/// Unescapes HTML twice, straightens quotes, folds ligatures and character widths, and drops control characters.
/// Full NFKC would go too far: CLIP has a token for "½".
fn clean(text: &str) -> String {
    let once = html_escape::decode_html_entities(text);
    let mut cleaned = String::with_capacity(text.len());
    for c in html_escape::decode_html_entities(&once).chars() {
        match c {
            '\u{2bc}' | '\u{2018}'..='\u{201b}' => cleaned.push('\''),
            '\u{201c}'..='\u{201f}' => cleaned.push('"'),
            'Ĳ' | 'ĳ' | '\u{fb00}'..='\u{fb06}' | '\u{ff01}'..='\u{ffef}' => cleaned.extend(c.nfkc()),
            _ if c == '\u{feff}' || (c.is_control() && !c.is_whitespace()) => {}
            _ => cleaned.push(c),
        }
    }
    cleaned
}
