//! Users' formats, and the work of each command on them: problem files, the controller registry,
//! logs, the live protocol and stored state. The `trimtab` program only parses arguments and prints.
//!
//! | module | command |
//! | --- | --- |
//! | [`lqr`], [`mpc`], [`signal`], [`control`] | the command of that name, on a [`Document`] |
//! | [`adaptive`] | none: a file's adaptive controller, for a caller's own loop |
//! | [`run`] | `run` and `merge` |
//! | [`identify`] | `identify`, on [`log`] files or arrays |
//!
//! ```
//! use problem_io::{Document, Syntax, lqr};
//!
//! let text = "plant = { a = 1, b = 1 }\ncost = { q = 1, r = 1 }";
//! let solution = lqr::solve(&Document::from_text("scalar.toml", text, Syntax::Toml)?)?;
//! assert!((solution.lqr.gain()[(0, 0)] - 0.618).abs() < 1e-3);
//!
//! let invalid = Document::from_text("scalar.toml", &text.replace("r = 1", "r = -1"), Syntax::Toml)?;
//! let error = lqr::solve(&invalid).unwrap_err();
//! assert_eq!((error.key(), error.line()), (Some("cost.r"), Some(2)));
//! # Ok::<(), problem_io::Error>(())
//! ```

pub mod adaptive;
pub mod control;
mod error;
pub mod identify;
pub mod log;
pub mod lqr;
pub mod mpc;
#[cfg(test)]
mod mutation;
pub mod output;
mod problem;
pub mod registry;
pub mod run;
pub mod signal;

pub use error::{Error, Result};
pub use problem::{Document, NOISE_KEYS, Syntax};
