//! A trained model for programs that only want answers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use clip_core::{Precision, Preprocessing, Progress, Runtime, Silent, select_device, unit};
use datasets::{Decoding, RgbImage, Source, decode_bytes, from_pixels, prefetch};
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::{Error, Model, Registry, Result, Scores, distinct_names, within};

const BATCH: usize = 16;

/// An image to classify. Files and their bytes are turned upright by EXIF, with transparency on white.
#[derive(Clone, Debug)]
pub enum Picture {
    /// An image file.
    Path(PathBuf),
    /// The contents of one.
    Bytes(Vec<u8>),
    /// Pixels that are already decoded.
    Pixels {
        /// In pixels.
        width: u32,
        /// In pixels.
        height: u32,
        /// Red, green and blue for each pixel, row by row from the top.
        rgb: Vec<u8>,
    },
}

impl Picture {
    fn decode(self) -> datasets::Result<RgbImage> {
        match self {
            Self::Path(path) => Source::file(path, Decoding::Photo).decode(),
            Self::Bytes(bytes) => decode_bytes(&bytes, Decoding::Photo),
            Self::Pixels { width, height, rgb } => from_pixels(width, height, rgb),
        }
    }
}

/// One class's score for one image.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// The class's name, as the user wrote it.
    pub label: String,
    /// Its softmax share among the classes. The shares sum to one even for a picture of none of them.
    pub probability: f32,
    /// The cosine between the image's feature and the class's, which does not depend on the other classes.
    pub cosine: f32,
}

/// The answer for one image.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The likeliest classes, best first. There is at least one.
    pub top: Vec<Candidate>,
    /// Whether even the best one's cosine is below [`ClassifierOptions::unknown_below`].
    pub unknown: bool,
}

impl Prediction {
    /// The best class's name, unless the image is unknown.
    pub fn label(&self) -> Option<&str> {
        self.top.first().filter(|_| !self.unknown).map(|best| best.label.as_str())
    }
}

/// How to load a [`Classifier`].
#[derive(Clone)]
pub struct ClassifierOptions {
    /// Names to choose among, in place of the trained ones.
    pub classes: Option<Vec<String>>,
    /// How many classes an answer lists.
    pub top: usize,
    /// The cosine below which an image is unknown.
    pub unknown_below: Option<f32>,
    /// Where the model's backbone is, if not where it was in training.
    pub backbone: Option<String>,
    /// `auto`, `cpu`, `cuda` or `cuda:N`.
    pub device: String,
    /// Of the frozen towers.
    pub precision: Precision,
    /// The methods that the file may hold.
    pub registry: Registry,
    /// Who hears of a backbone's download.
    pub progress: Arc<dyn Progress>,
}

impl Default for ClassifierOptions {
    fn default() -> Self {
        Self {
            classes: None,
            top: 1,
            unknown_below: None,
            backbone: None,
            device: "auto".into(),
            precision: Precision::Auto,
            registry: Registry::default(),
            progress: Arc::new(Silent),
        }
    }
}

/// Classifies images, from any number of threads.
///
/// libtorch's tensors cannot be shared between threads, so the model lives on a thread of its own, which spreads
/// each batch over the cores. Callers decode their images in parallel and then take turns.
///
/// ```no_run
/// use prompt_learners::{Classifier, Picture};
///
/// let classifier = Classifier::load("pets.safetensors")?;
/// println!("{:?}", classifier.classify(Picture::Path("rex.jpg".into()))?.label());
/// # Ok::<(), prompt_learners::Error>(())
/// ```
pub struct Classifier {
    classes: Vec<String>,
    preprocessing: Preprocessing,
    /// Both are taken on drop.
    requests: Option<Sender<Request>>,
    worker: Option<JoinHandle<()>>,
}

/// Crops, and where to send their answers.
type Request = (Vec<RgbImage>, Sender<Vec<Result<Prediction>>>);

impl Classifier {
    /// Loads a model file with the default options.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, ClassifierOptions::default())
    }

    /// Loads a model file and its backbone, and computes the class features.
    pub fn load_with(path: impl AsRef<Path>, options: ClassifierOptions) -> Result<Self> {
        within("top", options.top, 1..=datasets::MAX_CLASSES)?;
        options.unknown_below.map(|cosine| within("unknown-below", cosine, -1.0..=1.0)).transpose()?;
        let path = path.as_ref().to_owned();
        let ((requests, inbox), (loaded, outcome)) = (mpsc::channel(), mpsc::channel());
        let worker = thread::spawn(move || {
            if let Err(error) = serve(&path, &options, &loaded, &inbox) {
                let _ = loaded.send(Err(error));
            }
        });
        match outcome.recv().unwrap_or_else(|_| Err(stopped())) {
            Ok((classes, preprocessing)) => {
                Ok(Self { classes, preprocessing, requests: Some(requests), worker: Some(worker) })
            }
            Err(error) => {
                let _ = worker.join();
                Err(error)
            }
        }
    }

    /// The names that it chooses among.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Classifies one image.
    pub fn classify(&self, picture: Picture) -> Result<Prediction> {
        let crop = self.preprocessing.center_crop(&picture.decode()?);
        self.ask(vec![crop]).pop().unwrap_or_else(|| Err(stopped()))
    }

    /// Classifies any number of images, in order, holding only a few at a time. One that cannot be read gives its
    /// own error and leaves the others alone.
    pub fn classify_all(
        &self,
        pictures: impl IntoIterator<Item = Picture>,
    ) -> impl Iterator<Item = Result<Prediction>> {
        let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(BATCH));
        let preprocessing = self.preprocessing.clone();
        let crop = move |picture: Picture| picture.decode().map(|picture| preprocessing.center_crop(&picture));
        let mut crops = prefetch(pictures.into_iter(), threads, 2 * BATCH, crop);
        let batches = std::iter::from_fn(move || {
            Some(Vec::from_iter(crops.by_ref().take(BATCH))).filter(|batch| !batch.is_empty())
        });
        batches.flat_map(move |batch| {
            let mut answers = self.ask(batch.iter().flatten().cloned().collect()).into_iter();
            batch.into_iter().map(move |crop| {
                crop.map_err(Error::from).and_then(|_| answers.next().unwrap_or_else(|| Err(stopped())))
            })
        })
    }

    /// One answer for each crop, or none if the model's thread has panicked.
    fn ask(&self, crops: Vec<RgbImage>) -> Vec<Result<Prediction>> {
        let Some(requests) = self.requests.as_ref().filter(|_| !crops.is_empty()) else { return Vec::new() };
        let (reply, answers) = mpsc::channel();
        requests.send((crops, reply)).ok().and_then(|()| answers.recv().ok()).unwrap_or_default()
    }
}

impl Drop for Classifier {
    /// Waits for the model to be freed, which must not overlap with libtorch's own end at exit.
    fn drop(&mut self) {
        self.requests = None;
        self.worker.take().map(JoinHandle::join);
    }
}

fn stopped() -> Error {
    Error::Unsuitable("the classifier's thread has stopped".into())
}

/// Loads the model, says so, and answers until the classifier is dropped.
fn serve(
    path: &Path,
    options: &ClassifierOptions,
    loaded: &Sender<Result<(Vec<String>, Preprocessing)>>,
    inbox: &Receiver<Request>,
) -> Result<()> {
    let _frozen = tch::no_grad_guard();
    let (precision, progress) = (options.precision, Arc::clone(&options.progress));
    let device = select_device(&options.device, progress.as_ref())?;
    let runtime = Runtime { device, precision, progress, ..Runtime::default() };
    let model = Model::load_from(path, &options.registry, options.backbone.as_deref(), runtime)?;
    let names = options.classes.clone().map_or_else(|| model.classes().names.clone(), distinct_names);
    let (clip, learner) = (model.clip(), model.learner_for_names(&names)?);
    let scorer = learner.scorer();
    let _ = loaded.send(Ok((names.clone(), clip.preprocessing().clone())));
    for (crops, reply) in inbox {
        let _ = reply.send(rank(&scorer(&clip.images(&crops)), clip.logit_scale(), &names, options));
    }
    Ok(())
}

fn rank(scores: &Scores, logit_scale: f64, names: &[String], options: &ClassifierOptions) -> Vec<Result<Prediction>> {
    let logits = scores.logits(logit_scale);
    // Stable, so that of two equal classes the first wins, as in evaluation.
    let best = logits.argsort_stable(true, 1, true).slice(1, 0, options.top as i64, 1);
    let cosines = Scores::new(&unit(&scores.images), &unit(&scores.classes)).logits(1.0);
    let columns =
        [best.to_kind(Kind::Float), logits.softmax(1, None).gather(1, &best, false), cosines.gather(1, &best, false)];
    let images =
        Vec::<Vec<Vec<f32>>>::try_from(Tensor::stack(&columns, 2).to_device(Device::Cpu)).expect("it has three axes");
    let prediction = |rows: Vec<Vec<f32>>| {
        let candidate =
            |row: &Vec<f32>| Candidate { label: names[row[0] as usize].clone(), probability: row[1], cosine: row[2] };
        let top = Vec::from_iter(rows.iter().map(candidate));
        let unknown = options.unknown_below.is_some_and(|threshold| top[0].cosine < threshold);
        top[0].probability.is_finite().then_some(Prediction { top, unknown }).ok_or(Error::NotFinite)
    };
    images.into_iter().map(prediction).collect()
}
