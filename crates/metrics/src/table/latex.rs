//! A table as LaTeX floats. LaTeX lets a `tabular` run off the page, so long cells and long tables are broken here.

use super::Table;
use crate::escape::latex_text;

/// The characters in one line of a cell. Two for each em leaves room to spare.
const CELL_WIDTH: usize = 28;
/// The lines that leave an `article`'s page room for the header and a long caption.
const FLOAT_HEIGHT: usize = 40;

impl Table {
    /// Floats of the page's width that need no package, in which every cell and the caption's lines show as the
    /// text that they are. A long table goes on in further floats, from a new value of its first column if it can.
    pub fn latex(&self, caption: &[String]) -> String {
        let numeric = Vec::from_iter((0..self.header.len()).map(|column| self.holds_numbers(column)));
        let columns = String::from_iter(numeric.iter().map(|&numeric| if numeric { 'r' } else { 'l' }));
        let header = line(self.header.iter().map(|title| stacked(title)));
        let caption = Vec::from_iter(caption.iter().map(|line| latex_text(line))).join("\n");
        let float = |(page, rows): (usize, &[Vec<String>])| {
            let caption = if page == 0 { &caption } else { "Continued." };
            let lines = |rows: &[Vec<String>]| {
                String::from_iter(rows.iter().map(|row| line(row.iter().map(|cell| wrapped(cell)))))
            };
            let groups = Vec::from_iter(rows.chunk_by(|a, b| a.first() == b.first()).map(lines));
            let rows = groups.join(if groups.len() < rows.len() { "\\hline\n" } else { "" });
            // The box centres a table that is wider than the text, so that it uses both margins.
            format!(
                "\\begin{{table*}}\n\\footnotesize\\setlength{{\\tabcolsep}}{{3pt}}\n\\makebox[\\linewidth]{{\
                 \\begin{{tabular}}{{{columns}}}\n\\hline\n{header}\\hline\n{rows}\\hline\n\\end{{tabular}}}}\n\
                 \\caption{{{caption}}}\n\\end{{table*}}"
            )
        };
        Vec::from_iter(pages(&self.rows).into_iter().enumerate().map(float)).join("\n\n")
    }
}

fn pages(mut rows: &[Vec<String>]) -> Vec<&[Vec<String>]> {
    let mut pages = Vec::new();
    loop {
        let mut used = 0;
        let overflows = |row: &Vec<String>| {
            used += row.iter().map(|cell| height(cell)).max().unwrap_or(1);
            used > FLOAT_HEIGHT
        };
        let Some(fitting) = rows.iter().position(overflows) else { break };
        let between_groups = (1..=fitting).rfind(|&at| rows[at].first() != rows[at - 1].first());
        let (page, rest) = rows.split_at(between_groups.unwrap_or(fitting.max(1)));
        pages.push(page);
        rows = rest;
    }
    pages.extend((pages.is_empty() || !rows.is_empty()).then_some(rows));
    pages
}

fn height(cell: &str) -> usize {
    cell.chars().count().div_ceil(CELL_WIDTH).max(1)
}

fn wrapped(cell: &str) -> String {
    match height(cell) {
        1 => latex_text(cell),
        _ => format!(r"\parbox[t]{{{}em}}{{\raggedright {}\strut}}", CELL_WIDTH / 2, latex_text(cell)),
    }
}

/// A word to a line, since a title is wider than the figures below it.
fn stacked(title: &str) -> String {
    match title.split_once(' ') {
        None => latex_text(title),
        Some((first, rest)) => format!(r"\shortstack[r]{{\strut {}\\{{}}{}}}", latex_text(first), latex_text(rest)),
    }
}

fn line(cells: impl Iterator<Item = String>) -> String {
    let cells = Vec::from_iter(cells).join(" & ");
    // Without the braces, a cell's [ or * would be read as part of the line break before it.
    format!("{}{cells} \\\\\n", if cells.starts_with(['[', '*']) { "{}" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text_and_long_cells_wrap() {
        let mut table = Table::new(["name", "published score"]);
        table.row(["[a](b) | <i>x_y</i> _z_\n", "7.25 ± 0.10†"]).row([r"\input{x} 5% & $y$ #~^", "–"]);
        table.row(["msgcoop contexts=2 crop_bank=16", "1"]);
        let latex = [
            r"\begin{table*}",
            r"\footnotesize\setlength{\tabcolsep}{3pt}",
            r"\makebox[\linewidth]{\begin{tabular}{lr}",
            r"\hline",
            r"name & \shortstack[r]{\strut published\\{}score} \\",
            r"\hline",
            r"{}[a](b) \textbar{} \textless{}i\textgreater{}x\_y\textless{}/i\textgreater{} \_z\_\textbackslash{}n & 7.25 $\pm$ 0.10$^\dagger$ \\",
            r"\textbackslash{}input\{x\} 5\% \& \$y\$ \#\textasciitilde{}\textasciicircum{} & -- \\",
            r"\parbox[t]{14em}{\raggedright msgcoop contexts=2 crop\_bank=16\strut} & 1 \\",
            r"\hline",
            r"\end{tabular}}",
            r"\caption{100\%",
            r"a\_b}",
            r"\end{table*}",
        ];
        assert_eq!(Vec::from_iter(table.latex(&["100%".into(), "a_b".into()]).lines()), latex);
    }

    #[test]
    fn rules_part_the_datasets_and_the_caption_stands_once() {
        let mut table = Table::new(["dataset"]);
        (0..45).for_each(|row| _ = table.row([format!("d{}", row / 15)]));
        let latex = table.latex(&["Title".into()]);
        assert!(latex.contains("d0 \\\\\n\\hline\nd1") && !latex.contains("d0 \\\\\n\\hline\nd0"), "{latex}");
        assert_eq!(["Title", "Continued."].map(|caption| latex.matches(caption).count()), [1, 1]);
    }

    #[test]
    fn a_long_table_breaks_between_datasets_and_loses_no_row() {
        let lengths = |datasets: usize, methods: usize, method: &str| {
            let rows =
                Vec::from_iter((0..datasets * methods).map(|row| vec![(row / methods).to_string(), method.into()]));
            Vec::from_iter(pages(&rows).iter().map(|page| page.len()))
        };
        assert_eq!(lengths(0, 1, "ipl"), [0]);
        assert_eq!(lengths(4, 10, "ipl"), [40]);
        assert_eq!(lengths(11, 11, "ipl"), [33, 33, 33, 22]);
        assert_eq!(lengths(1, 90, "ipl"), [40, 40, 10]);
        assert_eq!(lengths(1, 30, &"two lines ".repeat(4)), [20, 10]);
        assert_eq!(lengths(2, 1, &"taller than a page ".repeat(99)), [1, 1]);
    }
}
