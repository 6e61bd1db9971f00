//! Class descriptions from a chat model, as MSGCoOp uses them: five are asked for, and the most typical four are kept.

mod chat;
mod endpoint;
mod questions;
mod ranking;
mod reply;
mod saved;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clip_core::{Clip, Text, write_atomically};
use prompt_learners::{Classes, Descriptions};
use serde::Serialize;
use serde_json::{Map, Value};

pub use chat::{Chat, ChatSettings};
pub use endpoint::Endpoint;
pub use questions::Phrases;
use questions::{QUESTIONS, Question};
use saved::SavedAnswers;

/// How often one question is put before its replies are given up on.
const TRIES: usize = 4;

/// One class's entry in a description file.
#[derive(Serialize)]
pub struct Described {
    pub class: String,
    /// Best first.
    pub descriptions: Vec<String>,
}

pub struct Describer<'a> {
    pub clip: &'a Clip,
    pub chat: Chat,
    pub phrases: Phrases,
}

impl Describer<'_> {
    /// Describes `classes` and then replaces `file`. After a failure, the next call asks only what is unanswered.
    pub fn write(&self, classes: &Classes, file: &Path) -> Result<Vec<Described>> {
        ensure!(!file.is_dir(), "{} is a folder. Give -o the name of a file", file.display());
        let names = distinct_names(classes);
        for name in &names {
            self.caption(name, "").with_context(|| format!("class {name:?} leaves no room for a description"))?;
        }
        let mut saved = SavedAnswers::beside(file)?;
        let described = self.describe(names, &mut saved).and_then(|described| {
            write_file(&described, file)?;
            Ok(described)
        });
        match described {
            Ok(_) => saved.remove()?,
            Err(_) if saved.is_empty() => drop(saved.remove()),
            Err(_) => self.notice(&format!("The answers so far are in {saved}. Run the same command to go on.")),
        }
        described
    }

    fn describe(&self, names: Vec<String>, saved: &mut SavedAnswers) -> Result<Vec<Described>> {
        let mut task = self.clip.runtime().task("Asking", names.len() * QUESTIONS);
        let describe_class = |class: String| {
            let (mut answers, mut captions) = (Vec::new(), Vec::new());
            for question in self.phrases.questions(&class) {
                let answer = self.answer(&class, &question, saved).with_context(|| format!("class {class:?}"))?;
                captions.push(self.caption(&class, &answer)?);
                answers.push(answer);
                task.advance(1, &class);
            }
            let order = ranking::most_typical_first(&self.clip.frozen_text_features(&captions));
            let descriptions = order.into_iter().take(QUESTIONS - 1).map(|index| answers[index].clone()).collect();
            Ok(Described { class, descriptions })
        };
        names.into_iter().map(describe_class).collect()
    }

    /// One sentence that CLIP can read behind the class's name.
    fn answer(&self, class: &str, question: &Question, saved: &mut SavedAnswers) -> Result<String> {
        let request = self.chat.request(question);
        // Another backbone may have accepted the saved answer.
        if let Some(answer) = saved.get(&request).filter(|answer| self.caption(class, answer).is_ok()) {
            return Ok(answer.to_owned());
        }
        let mut problem = String::new();
        for attempt in 0..TRIES {
            let wording = if attempt == 0 { request.clone() } else { self.chat.request(&question.insisting()) };
            match self.usable(class, &self.chat.send(&wording)?) {
                Ok(answer) => return saved.add(&request, &answer).map(|()| answer),
                Err(error) => problem = error.to_string(),
            }
        }
        bail!("no usable reply in {TRIES} tries (the last: {problem}). Run again, or choose another --model")
    }

    fn usable(&self, class: &str, reply: &reply::Reply) -> Result<String> {
        let sentence = reply.first_sentence()?;
        ensure!(!self.chat.endpoint.is_betrayed_by(&sentence), "it repeats a credential");
        self.caption(class, &sentence)?;
        Ok(sentence)
    }

    fn caption(&self, class: &str, description: &str) -> clip_core::Result<Text> {
        self.clip.tokenize(&Descriptions::text(class, description))
    }

    fn notice(&self, message: &str) {
        self.clip.runtime().progress.notice(message);
    }
}

/// The keys of a description file, in the order of the labels.
fn distinct_names(classes: &Classes) -> Vec<String> {
    let mut seen = HashSet::new();
    classes.spoken_names().filter(|name| seen.insert(name.clone())).collect()
}

fn write_file(described: &[Described], file: &Path) -> Result<()> {
    let entries = described.iter().map(|entry| (entry.class.clone(), Value::from(entry.descriptions.as_slice())));
    Ok(write_atomically(file, format!("{:#}\n", Value::Object(Map::from_iter(entries))).as_bytes())?)
}
