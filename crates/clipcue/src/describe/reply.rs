//! From what a chat model wrote to one clean sentence.

use anyhow::{Result, ensure};

/// Quotes and Markdown's emphasis.
const WRAPPERS: [char; 8] = ['"', '\'', '“', '”', '‘', '’', '`', '*'];
/// Fewer words before a stop are a greeting or a list's number.
const SHORTEST_SENTENCE: usize = 3;

pub struct Reply {
    pub text: String,
    /// Whether the server stopped the model at its token limit.
    pub cut_off: bool,
}

impl Reply {
    pub fn first_sentence(&self) -> Result<String> {
        // Some servers leave a reasoning model's thoughts in front of its answer.
        let text = self.text.rsplit("</think>").next().unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        let last =
            (SHORTEST_SENTENCE - 1..words.len()).find(|&at| ends_sentence(words[at], words.get(at + 1).copied()));
        let sentence = words[..last.map_or(words.len(), |last| last + 1)].join(" ");
        ensure!(!text.contains("<think>") && (last.is_some() || !self.cut_off), "the server cut it off");
        ensure!(sentence.contains(char::is_alphanumeric), "it is empty");
        Ok(unwrapped(&sentence).to_owned())
    }
}

fn ends_sentence(word: &str, next: Option<&str>) -> bool {
    let Some(stem) = word.trim_end_matches(WRAPPERS).strip_suffix(['.', '!', '?']) else { return false };
    // As in "U.S. Army" and "St. Bernard".
    let abbreviated = stem.contains('.') || (stem.len() <= 2 && stem.starts_with(char::is_uppercase));
    next.is_none_or(|next| !abbreviated && !next.starts_with(char::is_lowercase))
}

/// Without the marks around the whole. Those around a single word stay.
fn unwrapped(sentence: &str) -> &str {
    let inner = sentence.trim_matches(WRAPPERS);
    let at_both_ends = sentence.starts_with(WRAPPERS) && sentence.ends_with(WRAPPERS);
    // Cutting after the first sentence can leave an opening mark alone.
    let alone = !inner.contains(|c| WRAPPERS.contains(&c) && !matches!(c, '\'' | '’'));
    if at_both_ends || alone { inner.trim() } else { sentence }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sentence(text: &str, cut_off: bool) -> Option<String> {
        Reply { text: text.into(), cut_off }.first_sentence().ok()
    }

    #[test]
    fn a_reply_becomes_one_clean_sentence() {
        for (reply, expected) in [
            ("\n “It has\n\ta  red roof.” ", "It has a red roof."),
            ("\"It's a red roof. It is tall.\"", "It's a red roof."),
            ("A big St. Bernard weighs 80.5 kg. It drools.", "A big St. Bernard weighs 80.5 kg."),
            ("Its side reads \"Police\"", "Its side reads \"Police\""),
            ("<think>Let me see. Roofs.</think> Red roof", "Red roof"),
        ] {
            assert_eq!(sentence(reply, false).as_deref(), Some(expected));
        }
    }

    #[test]
    fn empty_and_unfinished_replies_are_refused() {
        for reply in ["", " \n", "\"\"", "...", "<think>Let me see now. Roofs"] {
            assert_eq!(sentence(reply, false), None, "{reply:?}");
        }
        assert_eq!(sentence("It has a red", true), None);
        assert_eq!(sentence("It is red. It has a", true).as_deref(), Some("It is red."));
    }
}
