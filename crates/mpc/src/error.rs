//! The errors of building and changing a controller.

use lqr_core::{ProblemError, RiccatiError};

/// A rejected configuration or change. A rejected change leaves the controller as it was.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum MpcError {
    /// An argument is malformed.
    #[error(transparent)]
    Problem(#[from] ProblemError),
    /// The terminal weight is to solve the Riccati equation, which has no stabilizing solution.
    #[error("`terminal` needs the Riccati solution, but {0}")]
    Terminal(RiccatiError),
    /// A stage, constraint or output does not exist.
    #[error("`{name}` is {index}, but must be below {count}")]
    IndexOutOfRange {
        /// The parameter.
        name: &'static str,
        /// Its value.
        index: usize,
        /// The number of valid indices.
        count: usize,
    },
    /// A setter needs a feature that was not configured at construction.
    #[error("`{name}` can change only if it is set when the controller is built")]
    NotConfigured {
        /// The method that configures the feature.
        name: &'static str,
    },
}

#[inline]
pub(crate) fn check_index(name: &'static str, index: usize, count: usize) -> Result<(), MpcError> {
    if index < count { Ok(()) } else { Err(MpcError::IndexOutOfRange { name, index, count }) }
}

pub(crate) fn check_configured(name: &'static str, is_configured: bool) -> Result<(), MpcError> {
    if is_configured { Ok(()) } else { Err(MpcError::NotConfigured { name }) }
}
