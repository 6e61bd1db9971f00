//! Training steps and batches of predictions at ViT-B/16's sizes. Random weights, so nothing is downloaded.

use clip_core::{Runtime, Silent};
use criterion::{Criterion, SamplingMode};
use prompt_learners::{Override, Protocol, Registry, Situation, Work, Workload, random_clip};

/// The work, the method, the classes and the batch.
const CASES: [(Work, &str, usize, usize); 10] = [
    (Work::Train, "ipl", 5, 4),
    (Work::Train, "ipl", 50, 4),
    (Work::Train, "ipl", 200, 4),
    (Work::Train, "mmrl", 50, 4),
    (Work::Train, "maple", 50, 4),
    (Work::Train, "doprompt-mmrl", 50, 4),
    (Work::Train, "cocoop", 50, 1),
    (Work::Train, "msgcoop", 50, 128),
    (Work::Eval, "ipl", 50, 32),
    (Work::Eval, "doprompt-mmrl", 50, 32),
];

fn main() -> anyhow::Result<()> {
    let runtime = Runtime { progress: std::sync::Arc::new(Silent), ..clipcue::runtime("auto")? };
    let clip = random_clip("vit-b16")?.build(runtime)?;
    let situation = Situation { protocol: Protocol::BaseToNovel, dataset: "", shots: 16 };
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("vit-b16");
    group.sampling_mode(SamplingMode::Flat);
    for (work, method, classes, batch) in CASES {
        let recipe = Registry::default().recipe(method, situation, &[Override::new("batch", batch)])?;
        // Built on first use, so that a filtered-out case costs nothing.
        let mut workload = None;
        group.bench_function(format!("{work:?} {method}, {classes} classes, batch {batch}"), |bencher| {
            let workload =
                workload.get_or_insert_with(|| Workload::new(&clip, recipe.clone(), classes).expect("it fits"));
            let mut repeat = workload.repeater(work);
            bencher.iter(|| repeat().expect("the step succeeds"));
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
