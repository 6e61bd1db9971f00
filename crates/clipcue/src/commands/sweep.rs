use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use clip_core::tch::Device;
use clip_core::{Precision, Runtime, Silent, select_device};
use metrics::terminal_text;
use prompt_learners::Registry;
use protocols::{Job, PlanOptions, State, Sweep, read_plan};

use crate::options::{Output, SettingOptions};
use crate::slurm;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  clipcue sweep plans/base-to-novel.toml --root DATA --out runs --dry-run
  clipcue sweep plans/base-to-novel.toml --root DATA --datasets eurosat,dtd --methods ipl,mmrl --seeds 1
  clipcue sweep plans/base-to-novel.toml --root DATA --out runs --devices cuda:0,cuda:1
  clipcue sweep plans/base-to-novel.toml --root DATA --out runs --devices cuda --slurm -- --gres gpu:1 --time 4:00:00")]
pub struct Arguments {
    /// A TOML file of methods, datasets, seeds, shots and settings
    plan: PathBuf,
    /// Where the runs' folders go
    #[arg(long, default_value = "runs", value_name = "DIR")]
    out: PathBuf,
    /// The folder that holds the benchmarks
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// List the runs and their states, and do none
    #[arg(long, conflicts_with = "slurm")]
    dry_run: bool,
    /// One worker on each: auto, cpu, cuda or cuda:N. Name a device twice for two
    #[arg(long, visible_alias = "device", value_delimiter = ',', default_value = "auto", value_name = "A,B")]
    devices: Vec<String>,
    /// Submit the unfinished runs as a Slurm job array
    #[arg(long)]
    slurm: bool,
    /// Options for sbatch
    #[arg(last = true)]
    sbatch: Vec<String>,
    /// Only these of the plan's methods
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    methods: Vec<String>,
    /// In place of the plan's datasets, or of its targets in a transfer protocol
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    datasets: Option<Vec<String>>,
    /// In place of the plan's
    #[arg(long, value_delimiter = ',', value_name = "1,2")]
    seeds: Option<Vec<u32>>,
    /// In place of the plan's
    #[arg(long)]
    backbone: Option<String>,
    /// In place of the plan's: auto, fp32, bf16 or fp16
    #[arg(long)]
    precision: Option<Precision>,
    /// In place of the plan's: test on each class's first N images only, and mark the results as partial
    #[arg(long, value_name = "N")]
    test_per_class: Option<usize>,
    #[command(flatten)]
    settings: SettingOptions,
}

impl Arguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        ensure!(self.slurm || self.sbatch.is_empty(), "options after -- are for sbatch, and need --slurm");
        let Self { out, root, methods, datasets, seeds, backbone, precision, test_per_class, .. } = self;
        ensure!(!out.is_file(), "--out {} is a file. Give a folder", out.display());
        let overrides = self.settings.overrides()?;
        let options =
            PlanOptions { out, root, methods, datasets, seeds, backbone, precision, test_per_class, overrides };
        let mut jobs = read_plan(&self.plan, &options, registry)?;
        // The precision is part of a run's identity, so it must not depend on which worker or node takes the run.
        let first = match &self.devices[0] {
            name if self.slurm && name.to_lowercase().starts_with("cuda") => Device::Cuda(0),
            _ if self.slurm => Device::Cpu,
            name => select_device(name, &Silent)?,
        };
        jobs.iter_mut().for_each(|job| job.precision = job.precision.on(first));
        if !self.dry_run && !self.slurm {
            return run(&jobs, &self.devices, registry, output);
        }
        ensure!(!self.slurm || self.devices.len() == 1, "under Slurm each run has one device");
        let runtime = crate::runtime("cpu")?;
        let tally = Tally::of(&jobs, registry, output, |sweep| sweep.survey(&runtime))?;
        eprintln!("{} to do, {} kept, {} failed", tally.waiting.len(), tally.kept, tally.failures.len());
        if self.dry_run {
            return Ok(());
        }
        slurm::submit(&tally.waiting, &options.out, &self.devices[0], &self.sbatch)?;
        tally.require_no_failure()
    }
}

#[derive(clap::Args)]
pub struct TaskArguments {
    /// The runs that were submitted
    runs: PathBuf,
    /// Which of them, from 0
    index: usize,
    device: String,
}

impl TaskArguments {
    pub fn execute(self, registry: &Registry, output: Output) -> Result<()> {
        run(&[slurm::submitted(&self.runs, self.index)?], &[self.device], registry, output)
    }
}

fn run(jobs: &[Job], devices: &[String], registry: &Registry, output: Output) -> Result<()> {
    let mut runtimes = devices.iter().map(|device| crate::runtime(device)).collect::<Result<Vec<Runtime>, _>>()?;
    // There is one progress bar.
    runtimes[1..].iter_mut().for_each(|runtime| runtime.progress = Arc::new(Silent));
    let tally = Tally::of(jobs, registry, output, |sweep| sweep.run(&runtimes))?;
    eprintln!("{} done, {} kept, {} failed", tally.done, tally.kept, tally.failures.len());
    tally.require_no_failure()
}

/// What has become of the runs.
#[derive(Default)]
struct Tally {
    waiting: Vec<Job>,
    started: usize,
    done: usize,
    kept: usize,
    failures: Vec<String>,
    unprinted: Option<anyhow::Error>,
}

impl Tally {
    /// Prints a line for each run, as `work` comes to it.
    fn of(jobs: &[Job], registry: &Registry, output: Output, work: impl FnOnce(Sweep)) -> Result<Self> {
        let total = jobs.iter().map(|job| job.experiment.seeds.len()).sum();
        let tally = Mutex::new(Self::default());
        work(Sweep::new(jobs, registry, &|job, seed, state| {
            let mut tally = tally.lock().expect("printing does not panic");
            tally.unprinted = tally.note(job, seed, state, total, output).err().or(tally.unprinted.take());
        }));
        let mut tally = tally.into_inner().expect("printing does not panic");
        tally.unprinted.take().map_or(Ok(tally), Err)
    }

    fn note(&mut self, job: &Job, seed: u32, state: State, total: usize, output: Output) -> Result<()> {
        let label = job.label(seed);
        let (name, outcome, error) = match state {
            State::Started => {
                self.started += 1;
                eprintln!("Run {} of {total}: {}", self.started + self.kept, terminal_text(&label));
                return Ok(());
            }
            State::Waiting => {
                self.waiting.push(job.with_seed(seed));
                ("to do", None, None)
            }
            State::Kept(outcome) => {
                self.kept += 1;
                ("kept", Some(outcome), None)
            }
            State::Done(outcome) => {
                self.done += 1;
                ("done", Some(outcome), None)
            }
            State::Failed(cause) => {
                self.failures.push(format!("{label}: {cause}"));
                ("failed", None, Some(cause))
            }
        };
        let scores =
            outcome.iter().flat_map(|outcome| &outcome.scores).map(|(test, score)| format!("{test} {score:.2}"));
        let partial = outcome.iter().filter(|outcome| outcome.partial).map(|_| "partial".to_owned());
        let details = Vec::from_iter(scores.chain(partial).chain(error.iter().map(|cause| cause.replace('\n', " "))));
        output.text(&terminal_text(format!("{name:7}{label}: {}", details.join(", ")).trim_end_matches(": ")))?;

        let (dataset, method) = (&job.experiment.datasets[0], &job.experiment.method);
        let unfinished = serde_json::json!({"dataset": dataset, "method": method, "seed": seed, "error": error});
        let mut line = outcome.map_or(Ok(unfinished), serde_json::to_value)?;
        line["run"] = label.into();
        line["state"] = name.into();
        output.json(&line)
    }

    fn require_no_failure(&self) -> Result<()> {
        ensure!(
            self.failures.is_empty(),
            "{} of the runs failed. The first was {}",
            self.failures.len(),
            self.failures[0]
        );
        Ok(())
    }
}
