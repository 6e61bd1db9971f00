//! Trains on the first half of a dataset's classes, and tests on both halves.
//!
//!     cargo run --example base_to_novel [METHOD [DATASET [ROOT]]]
//!
//! The default is IPL on the built-in demo, with a smaller backbone and fewer shots than the papers use.

use clip_core::Clip;
use prompt_learners::Registry;
use protocols::{Experiment, Protocol};

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let method = arguments.next().unwrap_or("ipl".into());
    let dataset = arguments.next().unwrap_or("demo".into());
    let (backbone, shots) = if dataset == "demo" { ("vit-b32", 8) } else { ("vit-b16", 16) };
    let experiment = Experiment {
        root: arguments.next().map(Into::into),
        shots,
        with_zero_shot: true,
        ..Experiment::new(Protocol::BaseToNovel, &method, &dataset)
    };

    let runtime = clipcue::runtime("auto")?;
    let plan = experiment.plan(&Registry::default(), &runtime)?;
    println!("\n{}", clipcue::summary(&plan.run_all(&Clip::load(backbone, runtime)?)?));
    Ok(())
}
