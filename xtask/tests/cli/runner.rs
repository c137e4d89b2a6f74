//! The job runner as a library: progress, cancellation, locks and builds.

use std::convert::Infallible;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use bench_suite::runner::*;
use serde::{Deserialize, Serialize};

use crate::support::Sandbox;

const ITEMS: [u64; 10] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9];

/// Options for a build whose program is the file `program`, which this creates.
fn create_options<'a>(sandbox: &Sandbox, program: &str) -> ExecutionOptions<'a> {
    sandbox.write(program, program);
    ExecutionOptions {
        output_directory: Some(sandbox.path("out")),
        thread_count: Some(1),
        program_path: Some(sandbox.path(program)),
        ..ExecutionOptions::default()
    }
}

fn square_items(
    options: &ExecutionOptions,
    on_item: impl Fn() + Sync,
) -> Result<Option<Vec<u64>>, JobError> {
    execute_job(&"squares".into(), options, |runner| {
        skip_deferred(runner.measure("squares", &ITEMS, |item| {
            on_item();
            Ok::<_, Infallible>(item * item)
        }))
    })
}

#[test]
fn a_cancelled_job_resumes_and_reports_its_progress() {
    let (sandbox, call_count) = (Sandbox::new(), AtomicUsize::new(0));
    let (is_cancelled, events) = (AtomicBool::new(false), Mutex::new(Vec::new()));
    let mut options = create_options(&sandbox, "build");
    options.cancellation = Some(&is_cancelled);
    let cancel_at_fourth_item =
        || is_cancelled.store(call_count.fetch_add(1, Relaxed) == 3, Relaxed);
    assert!(matches!(square_items(&options, cancel_at_fourth_item), Err(JobError::Cancelled)));
    assert!(matches!(ShardSet::read(&sandbox.path("out")), Err(JobError::IncompleteShards { .. })));

    let on_event = |event| events.lock().unwrap().push(event);
    let options = ExecutionOptions { cancellation: None, on_event: Some(&on_event), ..options };
    let squares = square_items(&options, || _ = call_count.fetch_add(1, Relaxed)).unwrap();
    assert_eq!(squares.unwrap(), ITEMS.map(|item| item * item));
    assert_eq!(call_count.into_inner(), ITEMS.len());
    let events = events.into_inner().unwrap();
    assert_eq!((events[0], events.len()), (JobEvent::Resumed, 11));
    assert!(matches!(events[10], JobEvent::Progress { completed, total } if completed == total));
}

#[test]
fn a_shard_in_progress_is_locked_but_its_siblings_run() {
    let sandbox = Sandbox::new();
    let [first, second] = [0, 1].map(|index| ExecutionOptions {
        shard: Some(Shard::new(index, 2).unwrap()),
        ..create_options(&sandbox, "build")
    });
    let run_both_shards = || {
        // On its own thread, since a worker that waits for another pool runs queued items.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert!(matches!(square_items(&first, || ()), Err(JobError::Locked { .. })));
                assert_eq!(square_items(&second, || ()).unwrap(), None);
            });
        });
    };
    assert_eq!(square_items(&first, run_both_shards).unwrap(), None);
    assert!(ShardSet::read(&sandbox.path("out")).is_ok());
    assert_eq!(std::fs::read_dir(sandbox.path("out")).unwrap().count(), 2);
}

#[test]
fn a_trial_without_candidates_is_refused() {
    let plant = lqr_core::Plant::new([[0.5]], [[1.0]]).unwrap();
    let cost = lqr_core::Cost::identity(1, 1);
    let scenario = bench_suite::Scenario::new(plant, cost, 10).unwrap();
    let trials = [Trial::with_tuning(&scenario, Vec::new(), 1, 1, 1)];
    let result = execute_job(&"job".into(), &ExecutionOptions::default(), |runner| {
        skip_deferred(runner.compare("trials", &trials))
    });
    assert!(result.is_err_and(|error| error.to_string().contains("candidates")));
}

#[test]
fn builds_are_never_mixed_in_one_job() {
    let sandbox = Sandbox::new();
    let [old, mut new] = [(0, "old"), (1, "new")].map(|(index, program)| ExecutionOptions {
        shard: Some(Shard::new(index, 2).unwrap()),
        ..create_options(&sandbox, program)
    });
    square_items(&old, || ()).unwrap();
    assert!(square_items(&new, || ()).unwrap_err().to_string().contains("another build"));
    new.output_directory = Some(sandbox.path("elsewhere"));
    square_items(&new, || ()).unwrap();
    let name = "shard-1-of-2.journal";
    std::fs::rename(sandbox.path("elsewhere").join(name), sandbox.path("out").join(name)).unwrap();
    sandbox.assert_refused("merge out", &["foreign", "another build"]);
}

#[test]
fn a_later_build_reads_results_that_lack_its_new_fields() {
    #[derive(Serialize, Deserialize)]
    struct Old {
        value: f64,
    }
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct New {
        added: Option<u64>,
        value: f64,
    }
    let sandbox = Sandbox::new();
    execute_job(&"job".into(), &create_options(&sandbox, "old"), |runner| {
        let measure = |&value: &f64| Ok::<_, Infallible>(Old { value });
        skip_deferred(runner.measure("values", &[f64::INFINITY], measure))
    })
    .unwrap();
    let shards = ShardSet::read(&sandbox.path("out")).unwrap();
    let results =
        shards.runner().measure("values", &[()], |()| Err::<New, _>("recomputed")).unwrap();
    assert_eq!((results[0].added, results[0].value), (None, f64::INFINITY));
}

#[test]
fn two_flipped_bits_in_a_record_are_detected() {
    let sandbox = Sandbox::new();
    square_items(&create_options(&sandbox, "build"), || ()).unwrap();
    let name = "out/shard-0-of-1.journal";
    let journal = std::fs::read(sandbox.path(name)).unwrap();
    let first_bit = 8 * (journal.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    let mut rng = lqr_core::Rng::new(1);
    for _ in 0..300 {
        let (mut damaged, bit) = (journal.clone(), first_bit + rng.uniform_index(400));
        for bit in [bit, bit + 1 + rng.uniform_index(128)] {
            damaged[bit / 8] ^= 1 << (bit % 8);
        }
        sandbox.write(name, damaged);
        assert!(ShardSet::read(&sandbox.path("out")).is_err());
    }
}
