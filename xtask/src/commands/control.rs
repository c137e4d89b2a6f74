//! `control FILE`.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use problem_io::control::{Process, ProcessOptions};
use problem_io::output::check_distinct_paths;
use problem_io::{Document, Error};
use signal_hook::{consts, flag};

use crate::console::print_notice;

const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Signals this soon after the first are duplicates, as `timeout` sends, and do not force an exit.
const FORCED_EXIT_DELAY: Duration = Duration::from_secs(1);
const STOP_SIGNALS: [i32; 2] = [consts::SIGTERM, consts::SIGINT];

#[derive(clap::Args)]
pub struct Arguments {
    /// A problem file with `signals`, `cost` and input constraints
    file: PathBuf,
    /// Store what is learned in this file, and resume from it
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Save the state after this many lines, and at the end
    #[arg(long, value_name = "LINES", requires = "state")]
    #[arg(default_value_t = ProcessOptions::default().save_interval)]
    save_every: NonZeroU64,
    /// With no state to resume, start from that of an earlier run, which is only read
    #[arg(long, value_name = "FILE")]
    prior: Option<PathBuf>,
    /// Append each sample to this log, which `identify` reads
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// At the end, draw this run in an SVG file
    #[arg(long, value_name = "SVG")]
    plot: Option<PathBuf>,
}

pub fn main(Arguments { file, state, save_every, prior, log, plot }: Arguments) -> Result<()> {
    for path in [&state, &log, &plot] {
        check_distinct_paths([Some(file.as_path()), path.as_deref()])?;
    }
    let options = ProcessOptions {
        state_path: state,
        save_interval: save_every,
        prior_path: prior,
        log_path: log,
        plot_path: plot,
    };
    // With a handler, a write past the file size limit fails instead of killing the process.
    #[cfg(unix)]
    flag::register(consts::SIGXFSZ, Arc::default())?;
    let process = Process::start(&Document::read(&file)?, &options, |text| print_notice(text))?;
    let process = Arc::new(process);
    let is_signalled = Arc::new(AtomicBool::new(false));
    let served = serve_until_signal(process.clone(), &is_signalled);
    // The files must be written even if this fails.
    let _ = enable_forced_exit(is_signalled);
    let shutdown = process.shut_down();
    if let (Err(_), Err(error)) = (&served, &shutdown) {
        print_notice(format_args!("error: {error}"));
    }
    served.and(shutdown.map_err(Into::into))
}

/// Serves standard input until it ends, or until SIGTERM or SIGINT. A blocked read cannot be
/// interrupted portably, so it runs on a thread that the exit of the process abandons.
fn serve_until_signal(process: Arc<Process>, is_signalled: &Arc<AtomicBool>) -> Result<()> {
    for signal in STOP_SIGNALS {
        flag::register(signal, is_signalled.clone())?;
    }
    let (sender, receiver) = mpsc::channel();
    // The stack has the usual size of a main thread's.
    std::thread::Builder::new().name("control".into()).stack_size(8 << 20).spawn(move || {
        sender.send(process.serve(std::io::stdin().lock(), std::io::stdout().lock())).ok();
    })?;
    while !is_signalled.load(Ordering::Relaxed) {
        return match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => Err(anyhow!("the control thread panicked")),
            Ok(Err(Error::Request(cause))) => Err(anyhow!("cannot read standard input: {cause}")),
            Ok(Err(Error::Reply(cause))) => {
                Err(anyhow!("cannot write to standard output: {cause}"))
            }
            Ok(result) => Ok(result?),
        };
    }
    Ok(())
}

/// Restores the default action of `STOP_SIGNALS` once `is_signalled` has been true for
/// `FORCED_EXIT_DELAY`, since a shutdown blocks indefinitely on a stalled disk or an unread FIFO.
fn enable_forced_exit(is_signalled: Arc<AtomicBool>) -> std::io::Result<()> {
    let is_enabled = Arc::new(AtomicBool::new(false));
    for signal in STOP_SIGNALS {
        flag::register_conditional_default(signal, is_enabled.clone())?;
    }
    std::thread::Builder::new().name("forced exit".into()).spawn(move || {
        while !is_signalled.load(Ordering::Relaxed) {
            std::thread::sleep(SIGNAL_POLL_INTERVAL);
        }
        std::thread::sleep(FORCED_EXIT_DELAY);
        is_enabled.store(true, Ordering::SeqCst);
    })?;
    Ok(())
}
