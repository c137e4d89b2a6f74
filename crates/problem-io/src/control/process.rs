//! Serves the line protocol, and maintains the state file, the log and the plot.

use std::io::{BufRead, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::plot::RunPlot;
use super::recording::{LogFile, RowBuilder};
use super::state::{self, StateFile};
use super::writers::{LogThread, StateThread};
use super::{Session, Setup, line};
use crate::output::{check_distinct_paths, check_writable, write_file};
use crate::{Document, Error, Result};

/// The files of a [`Process`]. All are optional, and must differ.
#[derive(Debug, Clone)]
pub struct ProcessOptions {
    /// The state file: resumed from if it exists, locked, and saved periodically.
    pub state_path: Option<PathBuf>,
    /// The number of lines between saves; 20 by default.
    pub save_interval: NonZeroU64,
    /// A state file whose model is used if there is no state to resume. It is only read.
    pub prior_path: Option<PathBuf>,
    /// The CSV log to which each sample is appended.
    pub log_path: Option<PathBuf>,
    /// The SVG plot of this run, which is written at shutdown.
    pub plot_path: Option<PathBuf>,
}

impl Default for ProcessOptions {
    fn default() -> Self {
        Self {
            state_path: None,
            save_interval: const { NonZeroU64::new(20).unwrap() },
            prior_path: None,
            log_path: None,
            plot_path: None,
        }
    }
}

/// Receives a message for the operator, possibly on a writer thread.
pub(super) type Notifier = Arc<dyn Fn(&str) + Send + Sync>;

/// A [`Session`] with its files. They are written on other threads, so that a slow or failing disk
/// neither delays nor stops the replies.
///
/// ```
/// use problem_io::Document;
/// use problem_io::control::{Process, ProcessOptions};
///
/// let document = Document::from_value(&serde_json::json!({
///     "signals": { "inputs": ["heater"], "outputs": ["temperature"] },
///     "cost": { "q": 1, "r_rate": 0.002 },
///     "limits": { "u_min": 0, "u_max": 100 },
/// }))?;
/// let process = Process::start(&document, &ProcessOptions::default(), |notice| eprintln!("{notice}"))?;
/// let mut reply = Vec::new();
/// process.serve(&br#"{"y": 15, "r": 22}"#[..], &mut reply)?;
/// process.shut_down()?;
/// assert!(reply.starts_with(br#"{"u":["#));
/// # Ok::<(), problem_io::Error>(())
/// ```
pub struct Process {
    /// `None` after shutdown. The lock is never held while waiting for the peer.
    running: Mutex<Option<Running>>,
}

struct Running {
    session: Session,
    rows: RowBuilder,
    state_thread: Option<StateThread>,
    log_thread: Option<LogThread>,
    plot: Option<(PathBuf, RunPlot)>,
    save_interval: NonZeroU64,
    line_count: u64,
    has_unrecorded_sample: bool,
}

impl Process {
    /// Builds or resumes the controller of `document`, and opens its files. `notify` receives
    /// messages for the operator.
    ///
    /// # Errors
    /// If the problem is invalid, or a file is damaged, locked, for other signals or unwritable.
    /// Such a file is left unchanged.
    pub fn start(
        document: &Document,
        options: &ProcessOptions,
        notify: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self> {
        let ProcessOptions { state_path, prior_path, log_path, plot_path, .. } = options;
        check_distinct_paths([state_path, prior_path, log_path, plot_path].map(Option::as_deref))?;
        let (setup, notify): (_, Notifier) = (Setup::read(document)?, Arc::new(notify));
        let state_file = state_path.as_deref().map(StateFile::lock).transpose()?;
        // If the existence test fails, the read reports why; a new state would replace the file.
        let may_exist = |path: &&Path| path.try_exists().unwrap_or(true);
        let session = match state_path.as_deref().filter(may_exist) {
            Some(path) => {
                let session = Session::resume(setup, &state::read_state(path)?);
                let session = session.map_err(|error| error.in_file(path))?;
                notify(&format!(
                    "resuming from the saved input {:?}, in place of any `cost.u_ref`; \
                     if another is in force, send it as `u` on the first line",
                    session.input()
                ));
                session
            }
            None => {
                let prior = prior_path.as_deref().map(state::read_state).transpose()?;
                Session::new(setup, prior.as_ref())?
            }
        };
        // A file that cannot be written must stop the run before the plant depends on it.
        let log_file = log_path.as_deref().map(|path| LogFile::open(path, session.names()));
        let log_file = log_file.transpose()?;
        let mut plot = None;
        if let Some(path) = plot_path {
            let empty_plot = RunPlot::new(document, session.names())?;
            check_writable(path)?;
            plot = Some((path.clone(), empty_plot));
        }
        state_file.as_ref().map(|file| file.save(&session.to_state())).transpose()?;
        let running = Running {
            session,
            rows: RowBuilder::default(),
            state_thread: state_file.map(|file| StateThread::spawn(file, &notify)).transpose()?,
            log_thread: log_file.map(|file| LogThread::spawn(file, &notify)).transpose()?,
            plot,
            save_interval: options.save_interval,
            line_count: 0,
            has_unrecorded_sample: false,
        };
        Ok(Self { running: Mutex::new(Some(running)) })
    }

    fn lock(&self) -> MutexGuard<'_, Option<Running>> {
        self.running.lock().unwrap_or_else(|poisoned| {
            // A panic may have left the controller inconsistent, so it is neither used nor saved.
            let mut running = poisoned.into_inner();
            *running = None;
            running
        })
    }

    /// Answers each line of `input` with a flushed line on `output`, until the input ends or the
    /// process is shut down.
    ///
    /// # Errors
    /// [`Error::Request`] or [`Error::Reply`] if `input` or `output` fails.
    pub fn serve(&self, mut input: impl BufRead, mut output: impl Write) -> Result<()> {
        let (mut request, mut reply) = (Vec::new(), Vec::new());
        while line::read(&mut input, &mut request).map_err(Error::Request)? {
            reply.clear();
            match self.lock().as_mut() {
                Some(running) => running.answer_line(&request, &mut reply)?,
                None => break,
            }
            output.write_all(&reply).and_then(|()| output.flush()).map_err(Error::Reply)?;
            if let Some(running) = self.lock().as_mut() {
                running.record_sample();
                running.save_if_due();
            }
        }
        Ok(())
    }

    /// Saves the state, completes the log, writes the plot and releases the locks. Another thread
    /// may call this while [`Process::serve`] waits for a line. Later calls do nothing.
    ///
    /// # Errors
    /// If any write failed, now or during the run.
    pub fn shut_down(&self) -> Result<()> {
        self.lock().take().map_or(Ok(()), Running::finish)
    }
}

impl Drop for Process {
    /// Shuts down; call [`Process::shut_down`] first to see any error.
    fn drop(&mut self) {
        let _ = self.shut_down();
    }
}

impl Running {
    fn answer_line(&mut self, request: &[u8], reply: &mut Vec<u8>) -> Result<()> {
        self.record_sample();
        serde_json::to_writer(&mut *reply, &self.session.answer(request))?;
        reply.push(b'\n');
        self.line_count += 1;
        self.has_unrecorded_sample = self.log_thread.is_some() || self.plot.is_some();
        Ok(())
    }

    fn record_sample(&mut self) {
        if std::mem::take(&mut self.has_unrecorded_sample) {
            let row = self.rows.push_sample(&self.session);
            self.record_row(row);
        }
    }

    fn record_row(&mut self, row: Option<Vec<f64>>) {
        let Some(row) = row else { return };
        if let Some((_, plot)) = &mut self.plot {
            plot.push_row(&row);
        }
        if let Some(thread) = &mut self.log_thread {
            thread.submit_row(row);
        }
    }

    fn save_if_due(&self) {
        if let Some(thread) = &self.state_thread
            && self.line_count % self.save_interval == 0
        {
            thread.submit_state(self.session.to_state());
        }
    }

    fn finish(mut self) -> Result<()> {
        self.record_sample();
        let last_row = self.rows.complete_row(self.session.input());
        self.record_row(last_row);
        let saved =
            self.state_thread.map_or(Ok(()), |thread| thread.finish(self.session.to_state()));
        let logged = self.log_thread.map_or(Ok(()), LogThread::finish);
        let plotted = self.plot.map_or(Ok(()), |(path, plot)| write_file(&path, plot.to_svg()?));
        saved.and(logged).and(plotted)
    }
}
