//! Attaches to an error the key of the problem file that it is about.

use lqr_core::RiccatiError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::invalid;
use crate::{Error, Result};

fn join_keys(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() || inner.starts_with('[') { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

/// Wraps an error in [`Error::Key`].
pub trait KeyContext<T> {
    /// Attributes the error to `key`. A key that it already has is taken as relative to this one.
    fn at_key(self, key: &str) -> Result<T>;

    /// Attributes a library's error to the key of `table` that has the name of its parameter.
    fn in_table(self, table: &str) -> Result<T>;
}

impl<T, E: Into<Error>> KeyContext<T> for Result<T, E> {
    fn at_key(self, key: &str) -> Result<T> {
        self.map_err(|error| match error.into() {
            Error::Key { key: inner, cause } => Error::Key { key: join_keys(key, &inner), cause },
            error if key.is_empty() => error,
            error => Error::Key { key: key.to_owned(), cause: error.into() },
        })
    }

    fn in_table(self, table: &str) -> Result<T> {
        self.map_err(Into::into).or_else(|error: Error| {
            let name = match &error {
                Error::Problem(cause) | Error::Riccati(RiccatiError::Problem(cause)) => {
                    cause.name()
                }
                _ => None,
            };
            let name = name.filter(|name| !name.contains(' '));
            Err(error).at_key(&join_keys(table, name.unwrap_or_default()))
        })
    }
}

/// Returns the value of a key that the command requires.
pub fn require_key<'a, T>(value: &'a Option<T>, key: &str) -> Result<&'a T> {
    value.as_ref().ok_or(Error::MissingKey).at_key(key)
}

/// Deserializes `value`, which is the part of a file at `key`.
pub fn parse_value<T: DeserializeOwned>(value: &Value, key: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).or_else(|error| {
        let path = error.path().to_string();
        let message = error.into_inner().to_string();
        // Serde names the Rust type, which means nothing to the file's author.
        let message = match message.rsplit_once("expected ").map(|(_, expected)| expected) {
            Some(expected) if expected.starts_with("struct ") => "expected a table of keys",
            Some("u32" | "u64" | "usize" | "f64") if message.contains("sequence") => {
                "expected one number; to try several with `run`, write { sweep = [..] }"
            }
            Some("u32" | "u64" | "usize" | "f64") if message.contains("string") => {
                "expected a finite number, without quotes"
            }
            Some("u32" | "u64" | "usize") => "expected a non-negative integer",
            Some("f64") => "expected a finite number",
            _ => &message,
        };
        Err(invalid!("{message}")).at_key(&join_keys(key, path.trim_matches('.')))
    })
}
