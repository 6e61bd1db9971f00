//! The tables of a folder of runs, in each format.

use anyhow::Result;
use metrics::{Table, markdown_text, terminal_text};
use protocols::{Conditions, Protocol, Results, Row, Section};
use serde_json::{Value, json};

use crate::options::Output;
use crate::spreadsheet::Spreadsheet;

const MISSING: &str = "–";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "markdown")]
    Md,
    Csv,
    Latex,
}

pub fn print(results: &Results, format: Format, published: bool, output: Output) -> Result<()> {
    if output.json || format == Format::Csv {
        return print_records(results, published, output);
    }
    let parts = results.sections.iter().map(|section| {
        let published = published && section.rows.iter().any(|row| !row.published.is_empty());
        let (title, table, notes) = (title(section), table(section, published), notes(section, published));
        let escaped = |escape: fn(&str) -> String| Vec::from_iter(notes.iter().map(|note| escape(note))).join("\n");
        match format {
            Format::Md => {
                format!("**{}**\n\n{}\n\n{}", markdown_text(&title), table.markdown(), escaped(markdown_text))
            }
            Format::Latex => table.latex(&[vec![format!("{title}.")], notes].concat()),
            _ => format!("{}\n{table}\n{}", terminal_text(&title), escaped(terminal_text)),
        }
    });
    output.text(&Vec::from_iter(parts.map(|part| part.trim_end().to_owned())).join("\n\n"))
}

pub fn title(section: &Section) -> String {
    let Conditions { protocol, source, backbone, precision, test_per_class } = &section.conditions;
    let source = source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
    let partial = test_per_class.map(|count| format!(" (partial: at most {count} test images a class)"));
    format!("{protocol}{source}, {backbone}, {precision}{}", partial.unwrap_or_default())
}

/// Each score's name, and last that of the overall figure if it is not the only score.
pub fn score_names(section: &Section) -> &'static [&'static str] {
    if section.conditions.protocol == Protocol::BaseToNovel { &["base", "novel", "HM"] } else { &["accuracy"] }
}

pub fn dataset_name(row: &Row) -> &str {
    row.dataset.as_deref().unwrap_or("average")
}

/// One figure for each of the [`score_names`].
fn with_overall(scores: &[f64]) -> Vec<f64> {
    scores.iter().copied().chain(Row::overall_of(scores).filter(|_| scores.len() > 1)).collect()
}

fn means(row: &Row) -> Vec<f64> {
    with_overall(&Vec::from_iter(row.scores.iter().map(|score| score.mean)))
}

/// Only a dataset's own scores over several seeds have one.
fn deviation(row: &Row, score: usize) -> Option<f64> {
    row.scores.get(score).filter(|spread| spread.n > 1 && row.dataset.is_some()).map(|spread| spread.deviation)
}

fn seeds(row: &Row) -> usize {
    row.scores.first().map_or(0, |score| score.n)
}

fn table(section: &Section, published: bool) -> Table {
    let names = score_names(section);
    let theirs = names.iter().filter(|_| published).map(|name| format!("published {name}"));
    let ours = ["dataset", "method", "shots", "n"].iter().chain(names).map(ToString::to_string);
    let mut table = Table::new(ours.chain(theirs));
    for row in &section.rows {
        let figure =
            |figures: &[f64], score: usize| figures.get(score).map_or(MISSING.into(), |value| format!("{value:.2}"));
        let ours = (0..names.len()).map(|score| {
            figure(&means(row), score)
                + &deviation(row, score).map(|value| format!(" ± {value:.2}")).unwrap_or_default()
        });
        let theirs = (0..names.len()).filter(|_| published).map(|score| figure(&with_overall(&row.published), score));
        let shots = if row.variant.shots == 0 { "all".into() } else { row.variant.shots.to_string() };
        let shots = shots + if row.short_of_shots { "‡" } else { "" };
        let n = match (seeds(row), row.short_of_seeds) {
            (0, _) => MISSING.into(),
            (n, short) => format!("{n}{}", if short { "†" } else { "" }),
        };
        table.row([dataset_name(row).into(), row.variant.to_string(), shots, n].into_iter().chain(ours).chain(theirs));
    }
    table
}

fn notes(section: &Section, published: bool) -> Vec<String> {
    let any = |is: fn(&Row) -> bool| section.rows.iter().any(is);
    let (averaged, protocol) = (any(|row| row.dataset.is_none()), section.conditions.protocol);
    let notes = [
        (any(|row| row.short_of_seeds), "† Fewer seeds than other rows have."),
        (any(|row| row.short_of_shots), "‡ Some classes have fewer training images."),
        (any(|row| row.scores.is_empty()), "– No finished run. An average needs every dataset."),
        (averaged && protocol == Protocol::BaseToNovel, "An average's HM is that of its base and novel."),
        (averaged && any(|row| row.dataset.as_deref() == Some("source")), "Averages leave the source out."),
        (published, "Published figures are for each paper's own recipe, on whole test sets."),
    ];
    let remarks = section
        .remarks
        .iter()
        .flat_map(|(method, remarks)| remarks.iter().map(move |remark| format!("{method}: {remark}")));
    notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()).chain(remarks).collect()
}

/// For programs: one record for each score, with a blank or null for what is missing.
fn print_records(results: &Results, published: bool, output: Output) -> Result<()> {
    let mut sheet = None;
    for section in &results.sections {
        for (row, (score, name)) in
            section.rows.iter().flat_map(|row| std::iter::repeat(row).zip(score_names(section).iter().enumerate()))
        {
            let Conditions { protocol, source, backbone, precision, test_per_class } = &section.conditions;
            let mut record = json!({
                "protocol": protocol, "source": source, "backbone": backbone, "precision": precision,
                "dataset": dataset_name(row), "method": row.variant.to_string(), "score": name,
                "shots": row.variant.shots, "n": seeds(row), "mean": means(row).get(score),
                "deviation": deviation(row, score), "short_of_seeds": row.short_of_seeds,
                "partial": test_per_class.is_some(), "test_per_class": test_per_class, "short_of_shots": row.short_of_shots,
            });
            if published {
                record["published"] = json!(with_overall(&row.published).get(score));
            }
            if output.json {
                output.json(&record)?;
                continue;
            }
            let record = record.as_object().expect("it is an object");
            let sheet = match &mut sheet {
                Some(sheet) => sheet,
                None => sheet.insert(Spreadsheet::new(&Vec::from_iter(record.keys().map(String::as_str)))?),
            };
            let cells = Vec::from_iter(record.values().map(cell));
            sheet.row(&Vec::from_iter(cells.iter().map(String::as_str)), &[])?;
        }
    }
    Ok(())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        _ => {
            value.as_f64().filter(|_| value.is_f64()).map_or_else(|| value.to_string(), |figure| format!("{figure:.2}"))
        }
    }
}
