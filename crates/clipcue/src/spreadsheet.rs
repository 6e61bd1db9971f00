//! CSV on stdout that a spreadsheet opens as data.

use std::io::{Stdout, stdout};

use anyhow::{Context, Result};

pub struct Spreadsheet(csv::Writer<Stdout>);

impl Spreadsheet {
    pub fn new(header: &[&str]) -> Result<Self> {
        let mut sheet = Self(csv::Writer::from_writer(stdout()));
        sheet.row(header, &[])?;
        Ok(sheet)
    }

    /// A row of users' `texts` and then `numbers`. It is written at once, so a reader sees it without waiting.
    pub fn row(&mut self, texts: &[&str], numbers: &[String]) -> Result<()> {
        self.0.write_record(texts.iter().map(|text| inert(text)).chain(numbers.iter().cloned()))?;
        self.0.flush().context("cannot write the result")
    }
}

/// A cell that starts like a formula would be run as one. An apostrophe makes it text.
fn inert(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if formula { format!("'{text}") } else { text.to_owned() }
}
