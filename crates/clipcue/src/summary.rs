//! Results as a person reads them.

use metrics::{Spread, Table, harmonic_mean};
use protocols::{Accuracies, Outcome, Protocol};

/// A table for each dataset in the outcomes of one experiment, with the mean and the spread over its seeds.
pub fn summary(outcomes: &[Outcome]) -> String {
    let datasets = outcomes.chunk_by(|a, b| a.dataset == b.dataset);
    Vec::from_iter(datasets.map(dataset_summary)).join("\n\n")
}

fn dataset_summary(seeds: &[Outcome]) -> String {
    let first = &seeds[0];
    let mut lines = vec![title(seeds), table(seeds).to_string()];
    if !first.concepts.is_empty() {
        let names = Vec::from_iter(first.concepts.iter().map(|concept| concept.name.as_str())).join(", ");
        let which = if seeds.len() > 1 { format!(" (seed {})", first.seed) } else { String::new() };
        lines.push(format!("Top concepts{which}: {names}"));
    }
    let mean = |figure: fn(&Outcome) -> Option<f64>| Spread::of(&Vec::from_iter(seeds.iter().filter_map(figure)));
    if let Some(entropy) = mean(|outcome| outcome.attention_entropy) {
        let similarity = mean(|outcome| outcome.token_similarity).map(|spread| format!(", token similarity {spread}"));
        lines.push(format!("Attention entropy {entropy}{}", similarity.unwrap_or_default()));
    }
    lines.extend(first.remarks.iter().cloned());
    lines.extend(seeds.iter().map(|outcome| format!("Saved in {}", outcome.folder)));
    lines.join("\n")
}

fn title(seeds: &[Outcome]) -> String {
    let Outcome { protocol, dataset, backbone, shots, test_per_class, .. } = &seeds[0];
    let shots = match shots {
        0 => "all training images".into(),
        1 => "1 shot".into(),
        _ => format!("{shots} shots"),
    };
    let numbers = Vec::from_iter(seeds.iter().map(|outcome| outcome.seed.to_string())).join(", ");
    let plural = if seeds.len() > 1 { "s" } else { "" };
    let partial = test_per_class.map(|count| format!(" (partial: at most {count} test images a class)"));
    format!("{protocol} on {dataset}, {backbone}, {shots}, seed{plural} {numbers}{}", partial.unwrap_or_default())
}

fn table(seeds: &[Outcome]) -> Table {
    let first = &seeds[0];
    let overall = overall(first.protocol, &first.scores).map(|(name, _)| name);
    let mut table =
        Table::new(["accuracy, %"].into_iter().chain(first.scores.keys().map(String::as_str)).chain(overall));
    let mut row = |name: &str, runs: Vec<&Accuracies>| {
        let spread =
            |test: &String| Some((test.clone(), Spread::of(&Vec::from_iter(runs.iter().map(|run| run[test])))?));
        let Some(spreads) = first.scores.keys().map(spread).collect::<Option<Vec<_>>>() else { return };
        // The field combines the means over seeds, not each seed's own scores.
        let means = spreads.iter().map(|(test, spread)| (test.clone(), spread.mean)).collect();
        let overall = self::overall(first.protocol, &means).map(|(_, value)| format!("{value:.2}"));
        table.row(
            [name.to_owned()].into_iter().chain(spreads.iter().map(|(_, spread)| spread.to_string())).chain(overall),
        );
    };
    // Zero-shot CLIP has no seed.
    row("zero-shot", first.zero_shot.iter().collect());
    if let Some(kept) = &first.kept_epoch {
        let runs = seeds.iter().filter_map(|outcome| Some(&outcome.kept_epoch.as_ref()?.scores));
        row(&format!("{}, epoch {}", first.method, kept.epoch), runs.collect());
    }
    row(&first.method, seeds.iter().map(|outcome| &outcome.scores).collect());
    table
}

/// The one figure by which the protocol ranks methods, where it has several scores.
fn overall(protocol: Protocol, scores: &Accuracies) -> Option<(&'static str, f64)> {
    if protocol == Protocol::BaseToNovel {
        return Some(("harmonic mean", harmonic_mean(scores["base"], scores["novel"])));
    }
    let targets = Vec::from_iter(scores.iter().filter(|(test, _)| *test != "source").map(|(_, score)| *score));
    Spread::of(&targets).filter(|spread| spread.n > 1).map(|spread| ("mean of targets", spread.mean))
}
