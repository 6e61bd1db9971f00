//! Labels images with a trained model, from several threads at once, as a service would.
//!
//!     cargo run --example classify MODEL IMAGE...

use prompt_learners::{Classifier, Picture};

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [model, images @ ..] = &arguments[..] else { anyhow::bail!("usage: classify MODEL IMAGE...") };
    let classifier = &Classifier::load(model)?;

    std::thread::scope(|scope| {
        let request = |path: &String| anyhow::Ok(classifier.classify(Picture::Path(path.into()))?);
        let requests = Vec::from_iter(images.iter().map(|path| scope.spawn(move || request(path))));
        for (path, request) in images.iter().zip(requests) {
            let best = &request.join().expect("classifying does not panic")?.top[0];
            println!("{path}: {} ({:.1}%)", best.label, 100.0 * best.probability);
        }
        Ok(())
    })
}
