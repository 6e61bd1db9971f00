//! Tables for the terminal, Markdown and LaTeX.

use std::fmt;

use comfy_table::{CellAlignment, LineStyle, TableStyle};

use crate::{markdown_text, terminal_text};

mod latex;

const LIGHT_RULE: LineStyle = LineStyle::none().fill('─').junction('─');
const STYLE: TableStyle = TableStyle::new().header_separator(LIGHT_RULE);

/// Rows of text under a header. It prints with columns of numbers aligned right, and without a final newline.
#[derive(Clone, Debug)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these column titles and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Table { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// Appends a row. A short one leaves its last columns blank.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.rows.push(cells.into_iter().map(Into::into).collect());
        self
    }

    /// A pipe table, in which every cell shows as the text that it is.
    pub fn markdown(&self) -> String {
        let line = |cells: &Vec<String>| {
            format!("| {} |", Vec::from_iter(cells.iter().map(|cell| markdown_text(cell))).join(" | "))
        };
        let rule = (0..self.header.len()).map(|column| if self.holds_numbers(column) { "---:" } else { "---" });
        let mut lines = Vec::from_iter(std::iter::once(&self.header).chain(&self.rows).map(line));
        lines.insert(1, format!("|{}|", Vec::from_iter(rule).join("|")));
        lines.join("\n")
    }

    fn holds_numbers(&self, column: usize) -> bool {
        let cells = self.rows.iter().filter_map(|row| row.get(column));
        // Blanks and dashes stand for missing values, and say nothing about the column.
        let mut values = cells.filter(|cell| cell.contains(char::is_alphanumeric)).peekable();
        values.peek().is_some() && values.all(|cell| starts_with_number(cell))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(STYLE).set_header(printable(&self.header));
        table.add_rows(self.rows.iter().map(|row| printable(row)));
        for (index, column) in table.column_iter_mut().enumerate() {
            if self.holds_numbers(index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}

/// True of `12`, `1,649`, `95.60 ± 0.31`, `40%` and `71.2*`, but not of `2012 Acura TL Sedan`.
fn starts_with_number(cell: &str) -> bool {
    let mut words = cell.split_whitespace();
    let number = words.next().unwrap_or_default().trim_end_matches(['%', '*', '†', '‡']).replace(',', "");
    let is_unit_or_spread = |word: &str| word.chars().filter(|c| c.is_alphabetic()).count() <= 2;
    number.parse::<f64>().is_ok() && words.all(is_unit_or_spread)
}

fn printable(cells: &[String]) -> Vec<String> {
    cells.iter().map(|cell| terminal_text(cell)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_align_right_and_names_left() {
        let mut table = Table::new(["class", "base", "n"]);
        table.row(["2012 Acura", "95.60 ± 0.31", "3"]).row(["2007 Dodge Ram", "7.25", "-"]).row(["1993 Geo"]);
        let expected = [
            " class                    base   n",
            "───────────────────────────────────",
            " 2012 Acura       95.60 ± 0.31   3",
            " 2007 Dodge Ram           7.25   -",
            " 1993 Geo",
        ];
        assert_eq!(table.to_string().lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn markup_in_a_cell_stays_text() {
        let mut table = Table::new(["name", "score"]);
        table.row(["[a](b) | <i>x_y</i> _z_\n", "7.25 ± 0.10†"]).row([r"\input{x} 5% & $y$ #~^", "–"]);
        let markdown = [
            "| name | score |",
            "|---|---:|",
            r"| \[a\](b) \| \<i\>x_y\</i\> \_z\_\\n | 7.25 ± 0.10† |",
            r"| \\input{x} 5% \& \$y\$ #\~^ | – |",
        ];
        assert_eq!(Vec::from_iter(table.markdown().lines()), markdown);
    }

    #[test]
    fn control_characters_are_shown_not_sent() {
        let text = Table::new(["a\tb"]).row(["\x1b[2Jcat\n"]).to_string();
        assert!(text.contains(r"a\tb") && text.contains(r"\u{1b}[2Jcat\n"), "{text}");
        assert_eq!(text.lines().count(), 3);
    }
}
