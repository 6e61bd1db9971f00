//! The layout of a margin's bar chart.

use crate::Answer;

/// The other words share one bar.
const WORDS_SHOWN: usize = 8;

/// Bars on one axis, whose places are in percent of its length.
pub(super) struct Chart {
    pub zero: f64,
    /// The parts, and last the margin that they add up to.
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub name: String,
    /// Its class in the style sheet.
    pub style: &'static str,
    pub value: f64,
    pub left: f64,
    pub width: f64,
}

impl Chart {
    pub fn of(answer: &Answer) -> Self {
        let (shown, others) = answer.concepts.split_at(WORDS_SHOWN.min(answer.concepts.len()));
        let side = |value: f64| if value < 0.0 { "against" } else { "for" };
        let mut parts = Vec::from_iter(shown.iter().map(|word| {
            let name = if word.weight < 0.0 { format!("less {}", word.name) } else { word.name.clone() };
            (name, side(word.contribution), word.contribution)
        }));
        if !others.is_empty() {
            let sum = others.iter().map(|word| word.contribution).sum();
            parts.push((format!("Other words ({})", others.len()), side(sum), sum));
        }
        parts.push(("Baseline".into(), "unnamed", answer.baseline));
        parts.push(("Unexplained".into(), "unnamed", answer.unexplained));
        parts.push(("Margin".into(), "total", answer.margin));

        let extreme = |pick: fn(f64, f64) -> f64| parts.iter().map(|part| part.2).fold(0.0, pick);
        let (low, high) = (extreme(f64::min), extreme(f64::max));
        let percent = |length: f64| 100.0 * length / (high - low).max(f64::EPSILON);
        let bars = parts.into_iter().map(|(name, style, value)| Bar {
            name,
            style,
            value,
            left: percent(value.min(0.0) - low),
            width: percent(value.abs()),
        });
        Self { zero: percent(low.abs()), bars: bars.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Contribution;

    #[test]
    fn the_bars_add_up_to_the_margin_and_start_at_zero() {
        let word = |index| Contribution { name: format!("word {index}"), weight: 1.0, contribution: 0.5 };
        let answer = Answer {
            path: String::new(),
            label: String::new(),
            runner_up: String::new(),
            probability: 0.9,
            margin: 6.0,
            baseline: -2.0,
            concepts: (0..12).map(word).collect(),
            unexplained: 2.0,
            view: None,
        };
        let Chart { zero, bars } = Chart::of(&answer);
        let [words @ .., baseline, unexplained, margin] = &bars[..] else { panic!("too few bars") };
        assert_eq!(words.iter().chain([baseline, unexplained]).map(|bar| bar.value).sum::<f64>(), margin.value);
        assert_eq!([zero, baseline.left, baseline.width, margin.left, margin.width], [25.0, 0.0, 25.0, 25.0, 75.0]);
    }
}
