//! Trains one model on a source dataset, and tests it on datasets with other classes.
//!
//!     cargo run --example cross_dataset METHOD ROOT [SOURCE TARGET...]
//!
//! The default is ImageNet to the other ten benchmarks. Any of them may be a folder of class folders.

use clip_core::Clip;
use prompt_learners::Registry;
use protocols::{Experiment, Protocol};

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (Some(method), Some(root)) = (arguments.next(), arguments.next()) else {
        anyhow::bail!("usage: cross_dataset METHOD ROOT [SOURCE TARGET...]");
    };
    let source = arguments.next().unwrap_or("imagenet".into());
    let experiment = Experiment {
        root: Some(root.into()),
        targets: arguments.collect(),
        ..Experiment::new(Protocol::CrossDataset, &method, &source)
    };

    let runtime = clipcue::runtime("auto")?;
    let plan = experiment.plan(&Registry::default(), &runtime)?;
    println!("\n{}", clipcue::summary(&plan.run_all(&Clip::load("vit-b16", runtime)?)?));
    Ok(())
}
