use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clip_core::{Clip, Error, Result, Text, read_text};
use unicode_normalization::UnicodeNormalization;

const BUILT_IN: &str = include_str!("../data/words.txt");
const MAX_ENTRIES: usize = 200_000;

/// The words or phrases that name SpLiCE's concepts. Earlier entries win ties.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    entries: Vec<String>,
    origin: PathBuf,
}

impl Vocabulary {
    /// 10,000 common English words, each a single token of OpenAI's CLIP.
    pub fn built_in() -> Self {
        Self { entries: BUILT_IN.lines().map(String::from).collect(), origin: "the built-in word list".into() }
    }

    /// A UTF-8 file with one entry a line. Blank lines and repeats, in any letter case, are skipped.
    pub fn read(path: &Path) -> Result<Self> {
        let mut seen = HashSet::new();
        let text = read_text(path)?;
        let entries = text.split(['\n', '\r']).map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
        let entries = entries.map(|entry| String::from_iter(entry.nfc()));
        let entries = Vec::from_iter(entries.filter(|entry| !entry.is_empty() && seen.insert(entry.to_lowercase())));
        if !(2..=MAX_ENTRIES).contains(&entries.len()) {
            let cause = format!("a word list needs 2 to {MAX_ENTRIES} entries, one a line; found {}", entries.len());
            return Err(Error::file(path, cause));
        }
        Ok(Self { entries, origin: path.to_owned() })
    }

    /// The entries, in order.
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    pub(crate) fn tokenize(&self, clip: &Clip) -> Result<Vec<Text>> {
        let refuse = |entry: &str, cause| Error::file(&self.origin, format!("entry \"{entry:.60}\": {cause}"));
        self.entries.iter().map(|entry| clip.tokenize(entry).map_err(|cause| refuse(entry, cause))).collect()
    }
}
