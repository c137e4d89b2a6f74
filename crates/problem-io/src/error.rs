//! The crate's error type.

use std::path::{Path, PathBuf};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be used, or a command cannot finish. The message includes its causes.
///
/// `File`, `Key`, `Line` and `Step` locate another error, which [`Error::root_cause`] returns.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum Error {
    #[error("{name}{}: {cause}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
    File { name: String, line: Option<u64>, cause: Box<Self> },
    /// `key` is a path in a problem file, such as `controllers[1].window`.
    #[error("{key}: {cause}")]
    Key { key: String, cause: Box<Self> },
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: Box<Self> },
    #[error("at step {step}: {cause}")]
    Step { step: usize, cause: Box<Self> },

    #[error("cannot {operation} {}: {cause}", path.display())]
    Io { operation: &'static str, path: PathBuf, cause: std::io::Error },
    /// The failure of a reader or writer that the caller provided.
    #[error(transparent)]
    Stream(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),

    #[error(transparent)]
    Csv(#[from] csv::Error),

    #[error("line {line}, column {column}: {message}, near {excerpt:?}")]
    Syntax { line: u64, column: usize, message: String, excerpt: String },
    #[error("this required key is missing")]
    MissingKey,
    #[error("`{command}` cannot honour this key, which would change its result{hint}")]
    UnsupportedKey { command: &'static str, hint: &'static str },
    #[error("format version {actual} is not supported; the latest supported version is {latest}")]
    UnsupportedVersion { actual: u64, latest: u64 },
    #[error("invalid shape: length {actual}, expected {expected}")]
    Length { expected: usize, actual: usize },
    #[error("invalid shape: {}×{}, expected {}×{}", actual.0, actual.1, expected.0, expected.1)]
    Shape { expected: (usize, usize), actual: (usize, usize) },
    #[error("{text} is not a number")]
    NotANumber { text: String },
    #[error("{quantity} exceeds the limit of {limit}")]
    LimitExceeded { quantity: &'static str, limit: u64 },
    #[error("{} is given for two purposes", path.display())]
    DuplicatePath { path: PathBuf },
    #[error("{} is locked by another process", path.display())]
    Locked { path: PathBuf },
    #[error("it is damaged: its checksum does not match")]
    ChecksumMismatch,
    #[error("cannot read the next request: {0}")]
    Request(std::io::Error),
    #[error("cannot write the reply: {0}")]
    Reply(std::io::Error),
    #[error("a write failed during the run ({count} in all): {first}")]
    FailedWrites { count: u64, first: Box<Self> },
    #[error("{count} rows are missing from {}, which was too slow to accept them", path.display())]
    DroppedRows { path: PathBuf, count: u64 },
    /// A value that breaks a rule of its format, which the message states.
    #[error("{message}")]
    Invalid { message: String },

    #[error(transparent)]
    Problem(#[from] lqr_core::ProblemError),
    #[error(transparent)]
    Riccati(#[from] lqr_core::RiccatiError),
    #[error(transparent)]
    Mpc(#[from] mpc::MpcError),
    #[error(transparent)]
    Identify(#[from] sysid::lagged::IdentifyError),
    #[error(transparent)]
    Simulation(#[from] bench_suite::SimulationError),
    #[error(transparent)]
    Job(#[from] bench_suite::runner::JobError),
    #[error(transparent)]
    Render(#[from] bench_report::RenderError),
}

impl Error {
    /// This error and those that it locates, outermost first.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |error| match error {
            Self::File { cause, .. }
            | Self::Key { cause, .. }
            | Self::Line { cause, .. }
            | Self::Step { cause, .. } => Some(cause),
            _ => None,
        })
    }

    /// The error without its location.
    pub fn root_cause(&self) -> &Self {
        self.chain().last().unwrap_or(self)
    }

    /// The key of the problem file that the error is about.
    pub fn key(&self) -> Option<&str> {
        self.chain().find_map(|error| match error {
            Self::Key { key, .. } => Some(key.as_str()),
            _ => None,
        })
    }

    /// The line of the file that the error is about, from 1.
    pub fn line(&self) -> Option<u64> {
        self.chain().find_map(|error| match error {
            Self::File { line, .. } => *line,
            Self::Line { line, .. } | Self::Syntax { line, .. } => Some(*line),
            _ => None,
        })
    }

    /// Locates the error in the file at `path`.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self::File { name: path.display().to_string(), line: None, cause: self.into() }
    }

    /// Locates the error at `line`, from 1.
    pub(crate) fn at_line(self, line: u64) -> Self {
        Self::Line { line, cause: self.into() }
    }

    /// For `map_err` on a file operation.
    pub(crate) fn from_io(operation: &'static str, path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Io { operation, path: path.to_owned(), cause }
    }
}

/// Returns [`Error::LimitExceeded`] if `actual > limit`.
pub(crate) fn check_limit(quantity: &'static str, actual: usize, limit: usize) -> Result<()> {
    if actual <= limit {
        Ok(())
    } else {
        Err(Error::LimitExceeded { quantity, limit: limit as u64 })
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::Invalid { message: format!($($message)+) }
    };
}

/// Returns an [`Error::Invalid`] with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid};
