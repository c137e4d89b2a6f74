//! The threads that write the state file and the log. Submitting to them never blocks.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{Builder, JoinHandle};

use super::SessionState;
use super::process::Notifier;
use super::recording::LogFile;
use super::state::StateFile;
use crate::{Error, Result};

/// Rows that wait for a stalled disk. Further rows are dropped, and logged as a gap.
const MAX_QUEUED_ROWS: usize = 1 << 18;

/// Counts failed writes, and warns of the first: a full disk must not leave a plant uncontrolled.
struct FailureCounter {
    notify: Notifier,
    first_error: Option<Error>,
    failure_count: u64,
}

impl FailureCounter {
    fn new(notify: &Notifier) -> Self {
        Self { notify: notify.clone(), first_error: None, failure_count: 0 }
    }

    fn record_result(&mut self, result: Result<()>) {
        let Err(error) = result else { return };
        self.failure_count += 1;
        if self.first_error.is_none() {
            (self.notify)(&format!("warning: {error}; control continues"));
            self.first_error = Some(error);
        }
    }

    fn into_result(self) -> Result<()> {
        let Some(error) = self.first_error else { return Ok(()) };
        Err(Error::FailedWrites { count: self.failure_count, first: error.into() })
    }
}

fn join_thread(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Saves the latest state that was submitted; one that is superseded while it waits is skipped.
pub struct StateThread {
    pending: Arc<Mutex<Option<SessionState>>>,
    wake_sender: SyncSender<()>,
    thread: JoinHandle<Result<()>>,
}

impl StateThread {
    pub fn spawn(file: StateFile, notify: &Notifier) -> Result<Self> {
        let (pending, mut failures) = (Arc::new(Mutex::new(None)), FailureCounter::new(notify));
        let ((wake_sender, wake_receiver), shared) = (sync_channel(1), pending.clone());
        let thread = Builder::new().name("state writer".into()).spawn(move || {
            for () in wake_receiver {
                let state = shared.lock().unwrap_or_else(PoisonError::into_inner).take();
                if let Some(state) = state {
                    failures.record_result(file.save(&state));
                }
            }
            failures.into_result()
        })?;
        Ok(Self { pending, wake_sender, thread })
    }

    pub fn submit_state(&self, state: SessionState) {
        *self.pending.lock().unwrap_or_else(PoisonError::into_inner) = Some(state);
        // If the channel is full, the thread is already due to wake.
        let _ = self.wake_sender.try_send(());
    }

    /// Saves `state`, and waits until it is on disk.
    pub fn finish(self, state: SessionState) -> Result<()> {
        self.submit_state(state);
        drop(self.wake_sender);
        join_thread(self.thread)
    }
}

/// Appends the submitted rows in order.
pub struct LogThread {
    /// A row, and whether rows were dropped just before it.
    row_sender: Sender<(Vec<f64>, bool)>,
    /// Bounds the queue; a bounded channel would allocate its whole capacity at once.
    queued_row_count: Arc<AtomicUsize>,
    thread: JoinHandle<Result<()>>,
    path: PathBuf,
    follows_gap: bool,
    dropped_row_count: u64,
}

impl LogThread {
    pub fn spawn(mut file: LogFile, notify: &Notifier) -> Result<Self> {
        let (path, mut failures) = (file.path().to_owned(), FailureCounter::new(notify));
        let (row_sender, row_receiver) = channel::<(Vec<f64>, bool)>();
        let queued_row_count = Arc::new(AtomicUsize::new(0));
        let shared_count = queued_row_count.clone();
        let thread = Builder::new().name("log writer".into()).spawn(move || {
            for (row, follows_gap) in row_receiver {
                shared_count.fetch_sub(1, Relaxed);
                failures.record_result(file.append_row(&row, follows_gap));
            }
            failures.record_result(file.close());
            failures.into_result()
        })?;
        Ok(Self {
            row_sender,
            queued_row_count,
            thread,
            path,
            follows_gap: false,
            dropped_row_count: 0,
        })
    }

    pub fn submit_row(&mut self, row: Vec<f64>) {
        let is_full = self.queued_row_count.load(Relaxed) >= MAX_QUEUED_ROWS;
        if is_full {
            self.dropped_row_count += 1;
        } else {
            self.queued_row_count.fetch_add(1, Relaxed);
            // This fails only if the thread has panicked, which `finish` reports.
            let _ = self.row_sender.send((row, self.follows_gap));
        }
        self.follows_gap = is_full;
    }

    /// Waits until every queued row is written.
    pub fn finish(self) -> Result<()> {
        drop(self.row_sender);
        join_thread(self.thread)?;
        match self.dropped_row_count {
            0 => Ok(()),
            count => Err(Error::DroppedRows { path: self.path, count }),
        }
    }
}
