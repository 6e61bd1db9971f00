use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Barrier},
    thread,
    time::Duration,
};

use datasets::prefetch;
use proptest::{collection::vec, prelude::*};

use crate::support::seeded;

#[test]
fn jobs_are_pulled_only_as_far_ahead_as_asked() {
    let pulled = Cell::new(0);
    let jobs = (0..).inspect(|_| pulled.set(pulled.get() + 1));
    for (yielded, result) in (1..=10).zip(prefetch(jobs, 2, 3, |job: u32| job + 1)) {
        assert_eq!((result, pulled.get()), (yielded, yielded + 3));
    }
}

#[test]
fn jobs_run_at_the_same_time_on_other_threads() {
    let all_running = Barrier::new(3);
    let work = move |_| {
        all_running.wait();
        thread::current().id()
    };
    let workers: Vec<_> = prefetch(0..3, 3, 3, work).collect();
    assert!(workers.len() == 3 && !workers.contains(&thread::current().id()));
}

#[test]
fn dropping_ends_the_workers() {
    let held_by_workers = Arc::new(1);
    let step = Arc::clone(&held_by_workers);
    let mut results = prefetch(0.., 2, 8, move |job: u32| job + *step);
    assert_eq!(results.next(), Some(1));
    drop(results);
    assert_eq!(Arc::strong_count(&held_by_workers), 1);
}

#[test]
fn a_panic_reaches_the_consumer_at_its_job() {
    let mut results = prefetch(0..5, 2, 4, |job| if job == 1 { panic!("bad job") } else { job });
    assert_eq!(results.next(), Some(0));
    let payload = panic::catch_unwind(AssertUnwindSafe(|| results.next())).unwrap_err();
    assert_eq!(payload.downcast_ref::<&str>(), Some(&"bad job"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn results_keep_their_order(delays in vec(0..300_u64, 0..20), threads in 0..5_usize, ahead in 0..8_usize) {
        let work = |delay| {
            thread::sleep(Duration::from_micros(delay));
            delay
        };
        prop_assert_eq!(prefetch(delays.iter().copied(), threads, ahead, work).collect::<Vec<_>>(), delays);
    }
}
