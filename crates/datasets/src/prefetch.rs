//! An ordered parallel map that runs a bounded distance ahead of its consumer.

use std::{
    collections::VecDeque,
    iter::Fuse,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
};

/// Runs `work` on every job on `threads` other threads, and yields the results in the order of the jobs.
///
/// `jobs` is pulled on the consumer's thread, at most `ahead` jobs beyond the results already yielded. Both counts are
/// taken as at least 1. Dropping the iterator waits for the jobs in progress and starts no more.
///
/// # Panics
///
/// If `work` panics, the consumer does, with the same payload, when it reaches that job.
pub fn prefetch<J: Send + 'static, R: Send + 'static>(
    jobs: impl Iterator<Item = J>,
    threads: usize,
    ahead: usize,
    work: impl Fn(J) -> R + Send + Sync + 'static,
) -> impl Iterator<Item = R> {
    let ahead = ahead.max(1);
    let pool = Pool::start(threads.clamp(1, ahead), work);
    let mut results = Prefetch { jobs: jobs.fuse(), ahead, pending: VecDeque::new(), pool };
    results.top_up();
    results
}

struct Prefetch<I: Iterator, R> {
    jobs: Fuse<I>,
    ahead: usize,
    pending: VecDeque<Receiver<thread::Result<R>>>,
    pool: Pool<I::Item, R>,
}

impl<I: Iterator, R> Prefetch<I, R> {
    fn top_up(&mut self) {
        for job in self.jobs.by_ref().take(self.ahead - self.pending.len()) {
            self.pending.push_back(self.pool.submit(job));
        }
    }
}

impl<I: Iterator, R> Iterator for Prefetch<I, R> {
    type Item = R;

    fn next(&mut self) -> Option<R> {
        let outcome = self.pending.pop_front()?.recv().expect("workers answer every job while the pool lives");
        let result = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
        self.top_up();
        Some(result)
    }
}

/// A job, and where its outcome goes.
type Task<J, R> = (J, Sender<thread::Result<R>>);

struct Pool<J, R> {
    /// Taken on drop, which wakes the idle workers.
    queue: Option<Sender<Task<J, R>>>,
    stopped: Arc<AtomicBool>,
    workers: Vec<JoinHandle<()>>,
}

impl<J: Send + 'static, R: Send + 'static> Pool<J, R> {
    fn start(threads: usize, work: impl Fn(J) -> R + Send + Sync + 'static) -> Self {
        let (queue, tasks) = mpsc::channel::<Task<J, R>>();
        let (tasks, work, stopped) = (Arc::new(Mutex::new(tasks)), Arc::new(work), Arc::new(AtomicBool::new(false)));
        let spawn = |_| {
            let (tasks, work, stopped) = (Arc::clone(&tasks), Arc::clone(&work), Arc::clone(&stopped));
            // A closure, so that the lock is released before the work starts.
            let next_task = move || tasks.lock().ok()?.recv().ok().filter(|_| !stopped.load(Ordering::Relaxed));
            thread::spawn(move || {
                while let Some((job, answer)) = next_task() {
                    // Sending fails only when the consumer has gone.
                    answer.send(panic::catch_unwind(AssertUnwindSafe(|| work(job)))).ok();
                }
            })
        };
        let workers = (0..threads).map(spawn).collect();
        Pool { queue: Some(queue), stopped, workers }
    }
}

impl<J, R> Pool<J, R> {
    fn submit(&self, job: J) -> Receiver<thread::Result<R>> {
        let (answer, outcome) = mpsc::channel();
        if let Some(queue) = &self.queue {
            queue.send((job, answer)).ok();
        }
        outcome
    }
}

impl<J, R> Drop for Pool<J, R> {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.queue = None;
        for worker in self.workers.drain(..) {
            worker.join().ok();
        }
    }
}
