//! Runs library calls without the GIL. A long one gets a thread of its own, so that the calling
//! thread can handle Ctrl-C, report progress and run Python controllers.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::marker::Ungil;
use pyo3::prelude::*;

use crate::array::Object;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long an interrupted call waits for its thread. Work that cannot be cancelled then finishes
/// in the background, and its result is dropped.
const CANCELLATION_TIMEOUT: Duration = Duration::from_millis(500);
/// About a millisecond of arithmetic. Reacquiring the GIL from a busy thread takes 5 ms, so
/// shorter calls keep it.
const MIN_DETACHED_OPERATION_COUNT: usize = 1 << 20;
/// The default stack of a Linux main thread, on which the command runs the same code.
const STACK_SIZE: usize = 8 << 20;

/// Calls `work`, and releases the GIL meanwhile if `operation_count` is large.
#[inline]
pub fn detach_if_long<T: Ungil>(
    py: Python,
    operation_count: usize,
    work: impl FnOnce() -> T + Ungil,
) -> T {
    if operation_count < MIN_DETACHED_OPERATION_COUNT { work() } else { py.detach(work) }
}

type Callback = Box<dyn FnOnce(Python, &ProgressReporter) -> PyResult<()> + Send>;

enum Message {
    Call(Callback),
    Finished,
}

/// The worker's connection to the calling thread.
pub struct Task {
    /// Set when the caller is interrupted, or one of its callbacks raises.
    pub cancellation: AtomicBool,
    /// The bits of the completed fraction; NaN while it is unknown.
    fraction_bits: AtomicU64,
    sender: mpsc::Sender<Message>,
}

impl Task {
    /// Sets the fraction of the work that is complete.
    pub fn set_progress(&self, fraction: f64) {
        self.fraction_bits.store(fraction.to_bits(), Relaxed);
    }

    /// Runs `callback` on the calling thread, and waits for its result. Returns `None` if the task
    /// is cancelled. An exception cancels it, and is raised by [`run_interruptibly`].
    pub fn call_python<T: Send + 'static>(
        &self,
        callback: impl FnOnce(Python, &ProgressReporter) -> PyResult<T> + Send + 'static,
    ) -> Option<T> {
        let (sender, receiver) = mpsc::channel();
        let callback: Callback = Box::new(move |py, reporter| {
            callback(py, reporter).map(|result| drop(sender.send(result)))
        });
        self.sender.send(Message::Call(callback)).ok()?;
        receiver.recv().ok()
    }
}

/// Calls the `on_progress(fraction, detail)` of a task, at most once in each [`POLL_INTERVAL`].
pub struct ProgressReporter<'a, 'py> {
    task: &'a Task,
    on_progress: &'a Object<'py>,
    last_report: std::cell::Cell<Instant>,
}

impl ProgressReporter<'_, '_> {
    /// Raises a pending signal's exception, and reports the progress if that is due.
    pub fn poll(&self, format_detail: impl FnOnce() -> String) -> PyResult<()> {
        if self.last_report.get().elapsed() >= POLL_INTERVAL {
            self.last_report.set(Instant::now());
            self.on_progress.py().check_signals()?;
            let fraction = f64::from_bits(self.task.fraction_bits.load(Relaxed));
            self.on_progress.call1((fraction, format_detail()))?;
        }
        Ok(())
    }
}

/// Sends [`Message::Finished`] when the worker returns or unwinds.
struct FinishGuard(Arc<Task>);

impl Drop for FinishGuard {
    fn drop(&mut self) {
        self.0.sender.send(Message::Finished).ok();
    }
}

/// Runs `work` on a new thread, and serves it until it returns.
///
/// # Errors
/// The exception of a signal handler, of `on_progress` or of a callback.
pub fn run_interruptibly<T: Send + 'static>(
    on_progress: &Object,
    work: impl FnOnce(&Arc<Task>) -> T + Send + 'static,
) -> PyResult<T> {
    let (py, (sender, receiver)) = (on_progress.py(), mpsc::channel());
    let fraction_bits = f64::NAN.to_bits().into();
    let task = Arc::new(Task { cancellation: false.into(), fraction_bits, sender });
    let guard = FinishGuard(task.clone());
    let builder = std::thread::Builder::new().name("trimtab".into()).stack_size(STACK_SIZE);
    let worker = builder.spawn(move || work(&{ guard }.0))?;
    // `detach` requires `Sync`.
    let receiver = Mutex::new(receiver);
    let receive = |timeout| {
        py.detach(|| {
            receiver.lock().map_err(|_| RecvTimeoutError::Disconnected)?.recv_timeout(timeout)
        })
    };
    let reporter =
        ProgressReporter { task: &task, on_progress, last_report: Instant::now().into() };
    let serve = || loop {
        match receive(POLL_INTERVAL) {
            Ok(Message::Call(callback)) => callback(py, &reporter)?,
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Message::Finished) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        reporter.poll(String::new)?;
    };
    if let Err(exception) = serve() {
        task.cancellation.store(true, Relaxed);
        while let Ok(Message::Call(_)) = receive(CANCELLATION_TIMEOUT) {}
        return Err(exception);
    }
    worker.join().map_err(|_| PyRuntimeError::new_err("internal error: the worker thread panicked"))
}
