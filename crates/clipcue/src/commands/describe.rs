use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clip_core::Clip;
use datasets::{Benchmark, Dataset, Role};
use prompt_learners::Classes;

use crate::describe::{Chat, ChatSettings, Describer, Endpoint, Phrases};
use crate::options::{BackboneOptions, Output};

#[derive(clap::Args)]
#[command(after_help = "The key, if the server needs one, is read from OPENAI_API_KEY.

Examples:
  clipcue describe eurosat --root DATA -o eurosat.json --endpoint https://api.openai.com/v1 --model gpt-4.1
  clipcue describe birds -o birds.json --endpoint http://127.0.0.1:8080/v1 --model local --category 'types of bird'")]
pub struct Arguments {
    /// A benchmark's id, `demo`, or a folder of class folders
    dataset: String,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The description file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// The base address of an OpenAI-compatible API, which usually ends in /v1
    #[arg(long, value_name = "URL")]
    endpoint: String,
    /// The chat model, as the server names it
    #[arg(long, value_name = "NAME")]
    model: String,
    /// How the questions name one class, such as 'a {} leaf' [default: the benchmark's, or '{}']
    #[arg(long, value_name = "PHRASE")]
    instance: Option<String>,
    /// What the classes are, such as 'types of leaf' [default: the benchmark's, or 'objects']
    #[arg(long, value_name = "PHRASE")]
    category: Option<String>,
    /// The chat model's sampling temperature
    #[arg(long, default_value_t = 0.3, value_name = "T")]
    temperature: f64,
    /// How long to wait for one reply
    #[arg(long, default_value_t = 120, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// How often to repeat a request after a rate limit, a server error or a time-out
    #[arg(long, default_value_t = 6, value_name = "N")]
    retries: u32,
    #[command(flatten)]
    backbone: BackboneOptions,
}

impl Arguments {
    pub fn execute(self, output: Output) -> Result<()> {
        let Self { dataset, out, model, temperature, retries, .. } = self;
        ensure!((0.0..=2.0).contains(&temperature), "--temperature must be from 0 to 2, not {temperature}");
        let endpoint = Endpoint::new(&self.endpoint)?;
        let phrases = Phrases::new(&dataset, self.instance, self.category)?;
        // A benchmark names all its classes without its training images; a folder's test part may lack some.
        let role = if Benchmark::find(&dataset).is_some() { Role::Target } else { Role::Source };
        let classes = Classes::of(&Dataset::open(&dataset, self.root.as_deref(), role)?, true);
        let clip = Clip::load(&self.backbone.backbone, self.backbone.runtime()?)?;

        let settings = ChatSettings { model, temperature, timeout: Duration::from_secs(self.timeout), retries };
        let chat = Chat::new(endpoint, settings, clip.runtime().progress.clone());
        let described = Describer { clip: &clip, chat, phrases }.write(&classes, &out)?;
        described.iter().try_for_each(|class| output.json(class))?;
        output.text(&format!("Described {} classes in {}", described.len(), out.display()))
    }
}
