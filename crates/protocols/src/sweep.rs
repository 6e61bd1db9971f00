//! Does the runs of a plan that are not finished yet, on any number of devices and processes.
//!
//! Every worker walks the whole plan, and takes each run that nobody has. The lock on a run's folder is all that
//! processes share, so one that is killed leaves nothing to clear up.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use clip_core::{Clip, Runtime, tch};
use datasets::{check_images, check_present};
use prompt_learners::Registry;

use crate::record::Record;
use crate::run::{Run, SEEDS_AT_ONCE, Trained, test_together};
use crate::{Error, Job, Outcome, Result};

/// What has become of a run.
#[derive(Clone, Debug)]
pub enum State {
    /// A survey has found it unfinished.
    Waiting,
    /// Its training begins.
    Started,
    /// An earlier sweep or another process has finished it.
    Kept(Outcome),
    /// This sweep has.
    Done(Outcome),
    /// Why it cannot be done.
    Failed(String),
}

/// Hears of a job's run with one seed. Each run gets one state other than [`State::Started`].
pub type Report<'a> = &'a (dyn Fn(&Job, u32, State) + Sync);

/// The jobs of a plan, and who hears how they go.
pub struct Sweep<'a> {
    jobs: &'a [Job],
    registry: &'a Registry,
    report: Report<'a>,
    /// The runs that one of this process's workers has taken on, by job and seed.
    taken: Mutex<HashSet<(usize, u32)>>,
}

/// What a worker does about an unfinished run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Survey,
    /// Does it, unless another process is at it.
    Free,
    /// Waits for that process, and does the run if it has died.
    Busy,
}

impl<'a> Sweep<'a> {
    /// A sweep that has done nothing yet.
    pub fn new(jobs: &'a [Job], registry: &'a Registry, report: Report<'a>) -> Self {
        Self { jobs, registry, report, taken: Mutex::default() }
    }

    /// Reports which runs are finished and which cannot start. It writes nothing, and decodes no image.
    pub fn survey(self, runtime: &Runtime) {
        self.work(runtime, &[Pass::Survey]);
    }

    /// Returns when every run is finished or has failed. Each runtime gets a thread and an equal share of the cores.
    pub fn run(self, runtimes: &[Runtime]) {
        let (sweep, cores) = (&self, (tch::get_num_threads() / runtimes.len().max(1) as i32).max(1));
        std::thread::scope(|scope| {
            for runtime in runtimes {
                scope.spawn(move || {
                    // libtorch sets a thread's count when it is first asked for it, which would undo ours.
                    tch::get_num_threads();
                    tch::set_num_threads(cores);
                    sweep.work(runtime, &[Pass::Free, Pass::Busy]);
                });
            }
        });
    }

    fn work(&self, runtime: &Runtime, passes: &[Pass]) {
        let mut loaded = None;
        for (&pass, (index, job)) in itertools::iproduct!(passes, self.jobs.iter().enumerate()) {
            let free = || job.experiment.seeds.iter().filter(|&&seed| !self.taken().contains(&(index, seed)));
            if free().next().is_none() {
                continue;
            }
            match guarded(|| Ok((job.experiment.runs(self.registry)?, backbone(&mut loaded, job, runtime)?))) {
                Ok((runs, clip)) => {
                    // A worker that waits must hold no lock, or two could wait for each other.
                    let at_once = if pass == Pass::Busy { 1 } else { SEEDS_AT_ONCE };
                    runs.chunks(at_once).for_each(|runs| self.attend(index, runs, &clip, pass));
                }
                Err(cause) => free()
                    .filter(|&&seed| self.taken().insert((index, seed)))
                    .for_each(|&seed| (self.report)(job, seed, State::Failed(cause.clone()))),
            }
        }
    }

    /// Trains those of a job's `runs` that it can take, and tests them together.
    fn attend(&self, index: usize, runs: &[Run], clip: &Clip, pass: Pass) {
        let job = &self.jobs[index];
        let (mut seeds, mut trained) = (Vec::new(), Vec::new());
        for run in runs.iter().filter(|run| self.taken().insert((index, run.seed))) {
            match guarded(|| self.train(index, run, clip, pass, trained.is_empty())) {
                Ok(None) => {}
                Ok(Some(model)) => {
                    seeds.push(run.seed);
                    trained.push(model);
                }
                Err(cause) => (self.report)(job, run.seed, State::Failed(cause)),
            }
        }
        match guarded(|| test_together(trained, clip, &job.experiment)) {
            Ok(outcomes) => {
                outcomes.into_iter().for_each(|outcome| (self.report)(job, outcome.seed, State::Done(outcome)))
            }
            Err(cause) => seeds.into_iter().for_each(|seed| (self.report)(job, seed, State::Failed(cause.clone()))),
        }
    }

    /// None if the run needs no training here.
    fn train<'r>(
        &self,
        index: usize,
        run: &'r Run,
        clip: &Clip,
        pass: Pass,
        first: bool,
    ) -> Result<Option<Trained<'r>>> {
        let job = &self.jobs[index];
        let mut record = Record::of(run, &job.experiment, clip);
        if record.outcome().is_none() && pass != Pass::Survey && !record.claim(pass == Pass::Busy)? {
            self.taken().remove(&(index, run.seed));
            return Ok(None);
        }
        // Read again, since the process that had the lock may have finished it.
        if let Some(outcome) = record.outcome() {
            (self.report)(job, run.seed, State::Kept(outcome));
            return Ok(None);
        }
        if pass == Pass::Survey {
            run.check(clip)?;
            check_present(run.task.training.train.iter().chain(run.task.test_images()))?;
            (self.report)(job, run.seed, State::Waiting);
            return Ok(None);
        }
        (self.report)(job, run.seed, State::Started);
        // Every seed tests on the same images.
        if first {
            run.check(clip)?;
            check_images(run.task.test_images())?;
        }
        check_images(&run.task.training.train)?;
        run.train(clip, record).map(Some)
    }

    fn taken(&self) -> std::sync::MutexGuard<'_, HashSet<(usize, u32)>> {
        self.taken.lock().expect("nothing panics while it holds the set")
    }
}

/// The job's backbone, which is `loaded` already if the job before had the same.
fn backbone<'j>(loaded: &mut Option<(&'j Job, Clip)>, job: &'j Job, runtime: &Runtime) -> Result<Clip> {
    let same = loaded.take().filter(|(last, _)| (&last.backbone, last.precision) == (&job.backbone, job.precision));
    let clip = match same {
        Some((_, clip)) => clip,
        None => Clip::load(&job.backbone, Runtime { precision: job.precision, ..runtime.clone() })?,
    };
    Ok(loaded.insert((job, clip)).1.clone())
}

/// libtorch's errors, such as a GPU out of memory, arrive as panics. They must fail one run and not the sweep.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> std::result::Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::Unsuitable(format!("it panicked: {:.300}", message.unwrap_or_default())))
    });
    outcome.map_err(|error| error.to_string())
}
