//! IPL ("On the Role of Mechanistic Interpretability for Vision-Language Prompt Learning"): MMRL's tokens, chosen by
//! attention from a dictionary of the concepts that the task activates most.
//!
//! Loss: α·CE(class token) + (1 − α)·CE(representation tokens) + λ·(vision term + text term). The last two keep the
//! tokens that enter each tower close to what the selector chose.

use std::path::{Path, PathBuf};

use clip_core::{Clip, Rng, unit};
use datasets::{Dataset, Sample};
use sae_concepts::{ConceptSource, Dictionary, Sae, SaeSource, Signal, SpliceSource, Vocabulary};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::representation::{self, Representation};
use super::selector::{self, Selector};
use crate::{Affine, Batch, Error, Learner, Loss, Method, Notes, Result, Scorer, Scores, Selection, Setup};
use crate::{cosine_distance, weight, within};

/// Where the dictionary comes from.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Source {
    /// SpLiCE over the vocabulary.
    Splice,
    /// Random directions, as a control.
    Random,
    /// A file from `clipcue concepts train` or `import`. Only training reads it.
    File(PathBuf),
}

impl From<String> for Source {
    fn from(name: String) -> Self {
        match name.to_lowercase().as_str() {
            "splice" => Self::Splice,
            "random" => Self::Random,
            _ => Self::File(name.into()),
        }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        match source {
            Source::Splice => "splice".into(),
            Source::Random => "random".into(),
            Source::File(path) => path.display().to_string(),
        }
    }
}

/// The settings of [`Ipl`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// Those shared with MMRL.
    #[serde(flatten)]
    pub shared: representation::Settings,
    /// λ: the weight of the vision and text terms.
    pub lambda: f64,
    /// Whether the image tokens are kept close to the selected ones.
    pub vision_loss: bool,
    /// Whether the text tokens keep the selected ones' cosines to each other.
    pub text_loss: bool,
    /// Where the dictionary comes from.
    pub concepts: Source,
    /// The number of concepts in the dictionary.
    pub k: usize,
    /// Whose activations rank the concepts.
    pub signal: Signal,
    /// A word list to use in place of the built-in one, with one entry a line.
    pub vocabulary: Option<PathBuf>,
    /// The lasso penalty of SpLiCE. Higher gives each image fewer words.
    pub sparsity: f64,
    /// How tokens are made from the dictionary.
    #[serde(flatten)]
    pub selector: selector::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            shared: representation::Settings::default(),
            lambda: 3.0,
            vision_loss: true,
            text_loss: true,
            concepts: Source::Splice,
            k: 256,
            signal: Signal::Unified,
            vocabulary: None,
            sparsity: 0.25,
            selector: selector::Settings::default(),
        }
    }
}

/// Interpretable prompt learning.
pub struct Ipl {
    clip: Clip,
    settings: Settings,
    representation: Representation,
    /// One sentence for each class.
    prompts: Vec<String>,
    /// Unit directions, padded with zeros to `[k, image width]`.
    concepts: Tensor,
    selector: Selector,
    to_image: Vec<Affine>,
    to_text: Vec<Affine>,
}

/// Each `[layers, tokens, width]`.
struct Tokens {
    selected: Tensor,
    image: Tensor,
    text: Tensor,
}

impl Method for Ipl {
    const NAME: &'static str = "ipl";
    const RECIPES: &'static str = include_str!("../../recipes/ipl.toml");
    const FILES: &[&str] = &["concepts", "vocabulary"];
    type Settings = Settings;

    fn new(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let sizes = setup.clip.sizes();
        let width = sizes.image.width;
        if sizes.joint_width > width {
            return Err(Error::Unsuitable("IPL needs an image tower at least as wide as the joint space".into()));
        }
        within("k", settings.k, 1..=65_536)?;
        weight("lambda", settings.lambda)?;
        within("sparsity", settings.sparsity, 0.01..=2.0)?;
        let representation = Representation::new(settings.shared.clone(), setup)?;
        let layers = || (0..representation.layers).map(|layer| format!("layers.{layer}"));
        let shape = [representation.layers as i64, settings.shared.tokens as i64, width];
        Ok(Self {
            clip: setup.clip.clone(),
            prompts: setup.classes.prompts(),
            concepts: setup.state("concepts", &[settings.k as i64, width])?,
            selector: Selector::new(settings.selector.clone(), setup, shape)?,
            to_image: setup.equal_affines(layers().map(|name| name + ".r2v"), width, width)?,
            to_text: setup.equal_affines(layers().map(|name| name + ".r2t"), width, sizes.text.width)?,
            representation,
            settings,
        })
    }
}

impl Ipl {
    /// None for the random control.
    fn source(&self) -> Result<Option<Box<dyn ConceptSource>>> {
        Ok(Some(match &self.settings.concepts {
            Source::Random => return Ok(None),
            Source::Splice => Box::new(SpliceSource::new(&self.clip, self.vocabulary()?, self.settings.sparsity)?),
            Source::File(path) => Box::new(self.sae_source(path)?),
        }))
    }

    fn vocabulary(&self) -> Result<Vocabulary> {
        let path = self.settings.vocabulary.as_deref();
        let vocabulary = path.map_or_else(|| Ok(Vocabulary::built_in()), Vocabulary::read)?;
        self.check_k("the vocabulary", vocabulary.entries().len())?;
        Ok(vocabulary)
    }

    fn sae_source(&self, path: &Path) -> Result<SaeSource> {
        if !path.is_file() {
            return Err(Error::setting("concepts", format!("expected splice, random or a file, found {path:?}")));
        }
        let (sae, file, width) = (Sae::read(path)?, path.display(), self.clip.sizes().image.width);
        self.check_k(&file.to_string(), sae.concepts(self.settings.signal)?)?;
        if sae.width() > width {
            let (wide, name) = (sae.width(), self.clip.name());
            let cause = format!("the directions of {file} are {wide} wide, and the image tower of {name} only {width}");
            return Err(Error::setting("concepts", cause));
        }
        Ok(SaeSource::beside(sae, &self.clip)?)
    }

    fn check_k(&self, source: &str, concepts: usize) -> Result<()> {
        match self.settings.k {
            k if k > concepts => {
                Err(Error::setting("k", format!("it is {k}, but {source} has only {concepts} entries")))
            }
            _ => Ok(()),
        }
    }

    fn tokens(&self) -> Tokens {
        let (_, selected) = self.selector.select(&self.concepts);
        let [image, text] = [&self.to_image, &self.to_text].map(|maps| Affine::apply_each(maps, &selected));
        Tokens { selected, image, text }
    }
}

impl Learner for Ipl {
    fn prepare(&mut self, data: &Dataset, rng: &mut Rng) -> Result<Notes> {
        let Settings { k, signal, .. } = self.settings;
        let (Dictionary { concepts, directions }, remarks) = match self.source()? {
            Some(source) => (source.dictionary(&data.train, &self.prompts, signal, k)?, source.remarks(signal)),
            None => (Dictionary::random(k, self.clip.sizes().joint_width, rng), Vec::new()),
        };
        self.concepts.narrow(1, 0, directions.size()[1]).copy_(&directions);
        self.selector.start(&self.concepts);
        Ok(Notes { concepts, remarks })
    }

    fn check_files(&self, _: &Dataset) -> Result<()> {
        if self.settings.concepts == Source::Splice { self.vocabulary().map(drop) } else { Ok(()) }
    }

    fn check_unseen(&self, test_images: &[Sample]) -> Result<()> {
        let Source::File(path) = &self.settings.concepts else { return Ok(()) };
        Ok(self.sae_source(path)?.sae().check_unseen(test_images)?)
    }

    fn selection(&self) -> Option<Selection> {
        let _frozen = tch::no_grad_guard();
        let (attention, tokens) = self.selector.select(&self.concepts);
        let first_layer = self.settings.shared.first_layer;
        Some(Selection { first_layer, attention, tokens, concepts: self.concepts.shallow_clone() })
    }

    fn scorer(&self) -> Scorer<'_> {
        let tokens = self.tokens();
        let classes = self.representation.classes(tokens.text.unbind(0));
        Box::new(move |images| {
            let features = self.representation.features(tokens.image.unbind(0), images);
            Scores::new(&self.representation.fuse(&features), &classes)
        })
    }

    fn loss(&mut self, batch: &mut Batch) -> Loss {
        let Tokens { selected, image, text } = self.tokens();
        let classes = self.representation.classes(text.unbind(0));
        let features = self.representation.features(image.unbind(0), &batch.images);
        // The text tokens have another width, so their cosines to each other are compared, not the tokens.
        let cosines = |tokens: &Tensor| unit(tokens).matmul(&unit(tokens).transpose(1, 2));
        let lambda = |on: bool| if on { self.settings.lambda } else { 0.0 };
        self.representation
            .loss(&features, &classes, batch)
            .plus("vision_loss", lambda(self.settings.vision_loss), cosine_distance(&image, &selected))
            .plus("text_loss", lambda(self.settings.text_loss), cosine_distance(&cosines(&text), &cosines(&selected)))
    }
}
