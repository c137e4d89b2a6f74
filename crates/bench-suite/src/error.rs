//! Why a simulation cannot run.

use lqr_core::{ProblemError, RiccatiError};

/// Why a simulation cannot run. A run that diverges is a result, not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum SimulationError {
    #[error(transparent)]
    Problem(#[from] ProblemError),
    #[error(transparent)]
    Riccati(#[from] RiccatiError),
    #[error(transparent)]
    Mpc(#[from] mpc::MpcError),
    #[error(
        "the comparator has no unique optimal input at step {step}: R + BᵀPB is singular, or the \
         plant is not stabilizable"
    )]
    NoOptimum { step: u64 },
    #[error("the simulation was cancelled")]
    Cancelled,
    #[error("`{name}` cannot be built: {cause}")]
    Controller { name: String, cause: Box<dyn std::error::Error + Send + Sync> },
}
