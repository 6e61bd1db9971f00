//! Accuracy against the shots or a setting, with a panel for each dataset and a line for each method.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use metrics::terminal_text;
use plotters::coord::Shift;
use plotters::prelude::*;
use protocols::{Results, Row, Section, Variant};
use serde_json::Value;

use crate::results::{dataset_name, score_names, title};

/// Tells our plots from other files.
pub const MARK: &str = "<!-- Drawn by clipcue -->";
const PANEL: (u32, u32) = (560, 340);
const LEGEND_LINE: u32 = 18;
const COLUMNS: usize = 3;
/// All dark enough to show on white. The first seven are Okabe and Ito's, for readers who are colour-blind.
const COLOURS: [u32; 12] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0x000000, 0xe69f00, 0x56b4e9, 0x882255, 0x999933, 0x332288, 0x777777,
    0x8c510a,
];

struct Panel<'a> {
    section: &'a Section,
    dataset: &'a str,
    /// The points of each variant, with the plotted key taken out of it.
    lines: BTreeMap<Variant, Vec<(Value, &'a Row)>>,
}

pub fn svg(results: &Results, key: &str) -> Result<String> {
    let key = &key.to_lowercase().replace('-', "_");
    let datasets = results.sections.iter().flat_map(|section| {
        section.rows.chunk_by(|a, b| a.dataset == b.dataset).map(move |rows| Panel::new(section, rows, key))
    });
    let panels = Vec::from_iter(datasets.filter(|panel| !panel.lines.is_empty()));
    if panels.is_empty() {
        let rows = results.sections.iter().flat_map(|section| &section.rows);
        let changed = BTreeSet::from_iter(rows.flat_map(|row| row.variant.changes.keys()));
        bail!(
            "there is nothing to plot: no runs differ in {key} alone. The settings that some runs change: {changed:?}"
        );
    }
    // A variant has the same colour in every panel.
    let mut variants = Vec::from_iter(panels.iter().flat_map(|panel| panel.lines.keys()));
    variants.sort();
    variants.dedup();

    let (columns, rows) = (panels.len().min(COLUMNS), panels.len().div_ceil(COLUMNS));
    let legend = LEGEND_LINE * panels.iter().map(|panel| panel.lines.len() as u32 + 1).max().unwrap_or(0);
    let mut svg = String::new();
    {
        let size = (PANEL.0 * columns as u32, (PANEL.1 + legend) * rows as u32);
        let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        canvas.fill(&WHITE)?;
        for (panel, area) in panels.iter().zip(canvas.split_evenly((rows, columns))) {
            panel.draw(&area, key, &variants)?;
        }
        canvas.present()?;
    }
    Ok(format!("{MARK}\n{svg}"))
}

impl<'a> Panel<'a> {
    fn new(section: &'a Section, rows: &'a [Row], key: &str) -> Self {
        let mut lines = BTreeMap::<Variant, Vec<_>>::new();
        for row in rows.iter().filter(|row| !row.scores.is_empty()) {
            let mut variant = row.variant.clone();
            variant.changes.shift_remove(key);
            let value = match (key, variant.shots) {
                ("shots", 0) => Some("all".into()),
                ("shots", _) => Some(std::mem::take(&mut variant.shots).into()),
                _ => row.settings.get(key).cloned(),
            };
            lines.entry(variant).or_default().extend(value.map(|value| (value, row)));
        }
        for points in lines.values_mut() {
            points.sort_by(|a, b| Variant::compare_values(&a.0, &b.0));
            points.dedup_by(|a, b| a.0 == b.0);
        }
        lines.retain(|_, points| points.len() > 1);
        Self { section, dataset: dataset_name(&rows[0]), lines }
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>, key: &str, variants: &[&Variant]) -> Result<()> {
        // Values stand at equal distances, which suits words and the usual grids of powers alike.
        let mut values = Vec::from_iter(self.lines.values().flatten().map(|(value, _)| value));
        values.sort_by(|a, b| Variant::compare_values(a, b));
        values.dedup();
        let place =
            |value: &Value| SegmentValue::CenterOf(values.iter().position(|&other| other == value).unwrap_or(0));
        let heights = || self.lines.values().flatten().filter_map(|(_, row)| row.overall());
        let (low, high) = (heights().fold(f64::MAX, f64::min), heights().fold(f64::MIN, f64::max));
        let margin = 0.5 + 0.05 * (high - low);

        let (above, legend) = area.split_vertically(PANEL.1);
        let above = above.margin(8, 0, 8, 16).titled(&terminal_text(self.dataset), ("sans-serif", 20))?;
        let mut chart = ChartBuilder::on(&above)
            .caption(terminal_text(&title(self.section)), ("sans-serif", 14))
            .x_label_area_size(40)
            .y_label_area_size(52)
            .build_cartesian_2d(
                (0..values.len() - 1).into_segmented(),
                (low - margin).max(0.0)..(high + margin).min(100.0),
            )?;
        let label = |place: &SegmentValue<usize>| match place {
            SegmentValue::CenterOf(place) => {
                values.get(*place).map(|value| terminal_text(&Variant::spell(value))).unwrap_or_default()
            }
            _ => String::new(),
        };
        let score = score_names(self.section).last().copied().unwrap_or_default();
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh()
            .light_line_style(TRANSPARENT)
            .y_labels(7)
            .x_labels(values.len())
            .x_label_formatter(&label);
        mesh.label_style(("sans-serif", 14)).x_desc(key).y_desc(format!("{score}, %")).draw()?;

        for ((variant, points), line) in self.lines.iter().zip(0..) {
            let [_, red, green, blue] =
                COLOURS[variants.binary_search(&variant).unwrap_or(0) % COLOURS.len()].to_be_bytes();
            let colour = RGBColor(red, green, blue);
            let placed =
                || points.iter().filter_map(|(value, row)| Some(((place(value), row.overall()?), row.short_of_seeds)));
            chart.draw_series(LineSeries::new(placed().map(|(at, _)| at), colour.stroke_width(2)))?;
            chart.draw_series(
                placed().map(|(at, short)| Circle::new(at, 4, if short { colour.into() } else { colour.filled() })),
            )?;
            let shots = if variant.shots == 0 { String::new() } else { format!(", {}-shot", variant.shots) };
            let short = if placed().any(|(_, short)| short) { " (hollow: fewer seeds)" } else { "" };
            let top = line * LEGEND_LINE as i32;
            legend.draw(&Circle::new((66, top + 10), 4, colour.filled()))?;
            legend.draw(&Text::new(
                terminal_text(&format!("{variant}{shots}{short}")),
                (76, top + 5),
                ("sans-serif", 14),
            ))?;
        }
        Ok(())
    }
}
