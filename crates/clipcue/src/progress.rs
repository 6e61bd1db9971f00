//! Progress on stderr: a bar on a terminal, and a line now and then in a log.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use clip_core::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

const LOG_EVERY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Terminal {
    current: Mutex<Option<Current>>,
}

struct Current {
    bar: ProgressBar,
    logged: Instant,
}

impl Terminal {
    fn current(&self) -> MutexGuard<'_, Option<Current>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress for Terminal {
    fn begin(&self, title: &str, total: u64) {
        let template = if total == 0 { "{prefix}" } else { "{prefix} [{bar:20}] {pos}/{len}, {eta} left  {wide_msg}" };
        let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(total).with_style(style).with_prefix(title.to_owned());
        bar.tick();
        *self.current() = Some(Current { bar, logged: Instant::now() });
    }

    fn advance(&self, done: u64, detail: &str) {
        let Some(Current { bar, logged }) = &mut *self.current() else { return };
        bar.set_message(detail.to_owned());
        bar.set_position(done);
        if bar.is_hidden() && logged.elapsed() >= LOG_EVERY {
            *logged = Instant::now();
            let (total, left) = (bar.length().unwrap_or(done), HumanDuration(bar.eta()));
            eprintln!("{}", format!("{}: {done}/{total}, {left} left  {detail}", bar.prefix()).trim_end());
        }
    }

    fn end(&self) {
        let Some(Current { bar, .. }) = self.current().take() else { return };
        bar.finish_and_clear();
        if bar.position() > 0 && Some(bar.position()) == bar.length() {
            eprintln!("{}: done in {:.1} s", bar.prefix(), bar.elapsed().as_secs_f64());
        }
    }

    fn notice(&self, message: &str) {
        match &*self.current() {
            Some(Current { bar, .. }) => bar.suspend(|| eprintln!("{message}")),
            None => eprintln!("{message}"),
        }
    }
}
