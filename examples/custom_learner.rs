//! A new method in one file: CoOp's learned words, plus a small residual adapter on the image feature.
//!
//!     cargo run --example custom_learner [BACKBONE]          trains it on the demo, base-to-novel, and saves it
//!     cargo run --example custom_learner MODEL.safetensors   loads that model and scores the novel classes again

use clip_core::tch::Tensor;
use clip_core::{Clip, Prompts, Texts, unit};
use datasets::{Dataset, Role};
use prompt_learners::{Affine, Classes, Context, ContextSettings, Learner, Method, Model, Registry};
use prompt_learners::{Result, Scorer, Scores, Setup, accuracies, within};
use protocols::{Experiment, Protocol};

/// Each field is a key of `--set`, and is stored with the model.
#[derive(serde::Serialize, serde::Deserialize)]
struct Settings {
    adapter_share: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { adapter_share: 0.2 }
    }
}

struct Adapted {
    texts: Texts,
    words: Tensor,
    adapter: Affine,
    share: f64,
}

impl Method for Adapted {
    const NAME: &'static str = "adapted";
    const RECIPES: &'static str = "[[rule]]\nset = { epochs = 10, batch = 8, min_crop_area = 0.5 }";
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let context = Context::new(&ContextSettings::default(), setup)?;
        let width = setup.clip.sizes().joint_width;
        Ok(Self {
            texts: context.shared_texts(setup),
            words: setup.learned("words", &context.shape(), context.init())?,
            adapter: setup.affine("adapter", width, width)?,
            share: within("adapter_share", settings.adapter_share, 0.0..=1.0)?,
        })
    }
}

impl Learner for Adapted {
    // The default loss is the cross-entropy of these scores.
    fn scorer(&self) -> Scorer<'_> {
        let classes = unit(&self.texts.encode(&Prompts::at_input(self.words.shallow_clone())));
        Box::new(move |images| {
            let features = unit(&images.frozen_features());
            Scores::new(&unit(&features.lerp(&self.adapter.apply(&features), self.share)), &classes)
        })
    }
}

fn main() -> anyhow::Result<()> {
    let (registry, runtime) = (Registry::default().with::<Adapted>(), clipcue::runtime("auto")?);
    let argument = std::env::args().nth(1).unwrap_or("vit-b32".into());
    if argument.ends_with(".safetensors") {
        let model = Model::load(argument.as_ref(), &registry, runtime)?;
        let (_, novel) = Dataset::open("demo", None, Role::TrainAndTest)?.base_and_novel()?;
        let learner = model.learner(&Classes::of(&novel, false))?;
        println!("novel {:.2}", accuracies(model.clip(), &[&*learner], &novel.test, "Testing")?[0]);
    } else {
        let experiment = Experiment::new(Protocol::BaseToNovel, Adapted::NAME, "demo");
        let plan = Experiment { shots: 8, with_zero_shot: true, ..experiment }.plan(&registry, &runtime)?;
        println!("\n{}", clipcue::summary(&plan.run_all(&Clip::load(&argument, runtime)?)?));
    }
    Ok(())
}
