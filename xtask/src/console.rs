//! Standard output and standard error.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Context, Result};
use serde::Serialize;

/// The format of standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints a command's result: `json` for programs, or `to_text()` for people.
    pub fn print(self, json: &impl Serialize, to_text: impl FnOnce() -> String) -> Result<()> {
        let text = if self == Self::Json { serde_json::to_string(json)? } else { to_text() };
        let mut stdout = std::io::stdout().lock();
        writeln!(stdout, "{}", text.trim_end())
            .and_then(|()| stdout.flush())
            .context("cannot write to standard output")
    }
}

/// Prints a line on standard error. A failure is ignored, since it could not be reported.
pub fn print_notice(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
