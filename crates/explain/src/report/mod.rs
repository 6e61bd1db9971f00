//! One HTML page that needs no script, no network and no other file.

mod chart;
mod pictures;

use askama::Template;

use self::chart::Chart;
use self::pictures::Pictures;
use crate::{Answer, ClassChanges, Overview, Scored, Token};

/// The dictionary's strongest concepts are in view, and the others one click away.
const CONCEPTS_IN_VIEW: usize = 40;

/// A model's [`Overview`] and some of its answers, for a reader who knows nothing of the method.
#[derive(Template)]
#[template(path = "report.html")]
pub struct Report {
    name: String,
    overview: Overview,
    cards: Vec<Card>,
    remarks: Vec<String>,
}

struct Card {
    answer: Answer,
    chart: Chart,
    pictures: Option<Pictures>,
}

/// Which of a token's rankings a table shows.
enum Measure {
    Attention,
    Cosine,
}

fn ranking<'a>(token: &'a Token, measure: &Measure) -> &'a [Scored] {
    match measure {
        Measure::Attention => &token.attention,
        Measure::Cosine => &token.cosine,
    }
}

impl Report {
    /// More images than this make a page that is slow to open and too long to read.
    pub const MAX_IMAGES: usize = 200;

    /// A report with no images yet, on the model of this `name`.
    pub fn new(name: &str, overview: Overview) -> Self {
        Self { name: name.into(), overview, cards: Vec::new(), remarks: Vec::new() }
    }

    /// Appends an answer, with its pictures if it has a view.
    pub fn add(&mut self, mut answer: Answer) {
        let pictures = answer.view.take().map(|view| Pictures::of(&view));
        self.cards.push(Card { chart: Chart::of(&answer), pictures, answer });
    }

    /// Adds a sentence above the answers, such as why an image is missing.
    pub fn remark(&mut self, sentence: String) {
        self.remarks.push(sentence);
    }

    /// The page. Every name in it is escaped.
    pub fn html(&self) -> String {
        self.render().expect("text and numbers can always be written to a string")
    }
}
