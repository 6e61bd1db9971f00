//! From a backbone's name to its files on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError};

use crate::{Error, Progress, Result};

pub(crate) const CONFIG: &str = "open_clip_config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const WEIGHTS: &str = "open_clip_model.safetensors";

const OPENAI_MODELS: [(&str, &str); 3] = [
    ("vit-b16", "timm/vit_base_patch16_clip_224.openai"),
    ("vit-b32", "timm/vit_base_patch32_clip_224.openai"),
    ("vit-l14", "timm/vit_large_patch14_clip_224.openai"),
];

pub(crate) enum Backbone {
    Folder(PathBuf),
    Hub(String),
}

impl Backbone {
    pub fn named(name: &str) -> Result<Self> {
        let is_hub_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        // The papers write ViT-B/16.
        let short = name.to_lowercase().replace('/', "");
        if let Some((_, id)) = OPENAI_MODELS.iter().find(|(known, _)| *known == short) {
            Ok(Self::Hub((*id).to_owned()))
        } else if Path::new(name).is_dir() {
            Ok(Self::Folder(std::path::absolute(name).map_err(|cause| Error::file(name.as_ref(), cause))?))
        } else if name.split_once('/').is_some_and(|(owner, model)| is_hub_part(owner) && is_hub_part(model)) {
            Ok(Self::Hub(name.to_owned()))
        } else {
            Err(Error::UnknownBackbone(name.to_owned()))
        }
    }

    /// A name that finds the same backbone from any working folder.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Hub(id) => OPENAI_MODELS.iter().find(|(_, known)| known == id).map_or(&**id, |model| model.0).into(),
        }
    }

    /// Gives one of its files to `read`, after downloading it if need be.
    pub fn read<T>(&self, file: &str, progress: &Arc<dyn Progress>, read: fn(&Path) -> Result<T>) -> Result<T> {
        read(&self.file(file, progress)?).map_err(|error| match (self, error) {
            // A snapshot's file is only a link: deleting it would bring the same damaged bytes back.
            (Self::Hub(_), Error::File { path, cause }) => {
                let repository = path.ancestors().nth(3).unwrap_or(&path).display();
                Error::file(&path, format!("{cause}\nTo download it again, delete {repository}"))
            }
            (_, error) => error,
        })
    }

    fn file(&self, file: &str, progress: &Arc<dyn Progress>) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.join(file)),
            Self::Hub(id) => download(id, file, progress).map_err(|cause| Error::Download {
                model: id.clone(),
                file: file.to_owned(),
                cause: cause.to_string(),
            }),
        }
    }
}

fn download(id: &str, file: &str, progress: &Arc<dyn Progress>) -> std::result::Result<PathBuf, HFError> {
    let client = HFClient::new()?;
    let blobs = client.cache_dir().join(format!("models--{}/blobs", id.replace('/', "--")));
    let (owner, name) = hf_hub::split_id(id);
    let model = hf_hub::HFClientSync::from_inner(client)?.model(owner, name);
    // The cached copy comes first: it is quicker, and an update on the hub cannot change a result.
    let cached = model.download_file().filename(file).local_files_only(true).send();
    let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    if cached.is_ok() || ["1", "on", "true", "yes"].contains(&offline.as_str()) {
        return cached;
    }
    let reporter = Reporter { title: format!("Downloading {file} (MB)"), progress: Arc::clone(progress) };
    let fetched = model.download_file().filename(file).progress(reporter).send();
    progress.end();
    if fetched.is_err() {
        remove_partial_downloads(&blobs);
    }
    fetched
}

/// hf-hub leaves these behind, and never resumes from them.
fn remove_partial_downloads(blobs: &Path) {
    for entry in std::fs::read_dir(blobs).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "incomplete") {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

struct Reporter {
    title: String,
    progress: Arc<dyn Progress>,
}

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        const MEGABYTE: u64 = 1_000_000;
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                self.progress.begin(&self.title, total_bytes.div_ceil(MEGABYTE))
            }
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.progress.advance(file.bytes_completed.div_ceil(MEGABYTE), ""));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.progress.advance(bytes_completed.div_ceil(MEGABYTE), "");
            }
            DownloadEvent::Complete => {}
        }
    }
}
