use std::sync::Arc;

/// Receives news of long work. The libraries draw nothing themselves. Tasks do not nest.
pub trait Progress: Send + Sync {
    /// A task of `total` units has begun.
    fn begin(&self, _title: &str, _total: u64) {}
    /// `done` units of the current task are finished.
    fn advance(&self, _done: u64, _detail: &str) {}
    /// The current task has ended, well or badly.
    fn end(&self) {}
    /// Something that the user should know, though the work goes on.
    fn notice(&self, _message: &str) {}
}

/// Reports nothing.
pub struct Silent;

impl Progress for Silent {}

/// One piece of long work, which ends when this is dropped.
pub struct Task {
    progress: Arc<dyn Progress>,
    done: u64,
}

impl Task {
    pub(crate) fn begin(progress: &Arc<dyn Progress>, title: &str, total: usize) -> Self {
        progress.begin(title, total as u64);
        Self { progress: Arc::clone(progress), done: 0 }
    }

    /// Counts `units` more as finished.
    pub fn advance(&mut self, units: usize, detail: &str) {
        self.done += units as u64;
        self.progress.advance(self.done, detail);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.progress.end();
    }
}
