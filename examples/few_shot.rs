//! Trains and tests on all of a dataset's classes, with more and more images a class.
//!
//!     cargo run --example few_shot [METHOD [DATASET [ROOT]]]
//!
//! The default is the linear probe on the built-in demo, with a smaller backbone than the papers use.

use clip_core::Clip;
use prompt_learners::Registry;
use protocols::{Experiment, Protocol};

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let method = arguments.next().unwrap_or("linear-probe".into());
    let dataset = arguments.next().unwrap_or("demo".into());
    let experiment =
        Experiment { root: arguments.next().map(Into::into), ..Experiment::new(Protocol::FewShot, &method, &dataset) };

    let runtime = clipcue::runtime("auto")?;
    let plans =
        [1, 2, 4, 8, 16].map(|shots| Experiment { shots, ..experiment.clone() }.plan(&Registry::default(), &runtime));
    let plans: Vec<_> = plans.into_iter().collect::<Result<_, _>>()?;
    let clip = Clip::load(if dataset == "demo" { "vit-b32" } else { "vit-b16" }, runtime)?;
    for plan in plans {
        println!("\n{}", clipcue::summary(&plan.run_all(&clip)?));
    }
    Ok(())
}
