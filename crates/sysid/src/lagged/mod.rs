//! ARX models, fitted by least squares to logs of any length in bounded memory:
//!
//! `y[t+1] = Σ Aᵢ y[t−i] + Σ Bᵢ u[t−i] + c + e[t+1]`, summed over `i < lags`.
//!
//! A log is pushed row by row. A value that is not finite is a gap: every step that would use it
//! is skipped. The fit is biased by measurement noise; [`identify`](crate::identification::identify)
//! is not.
//!
//! ```
//! use sysid::lagged::ArxEstimator;
//!
//! let mut estimator = ArxEstimator::new(1, 1, 1)?;
//! let mut level = 0.0;
//! for t in 0..200 {
//!     let valve = f64::from(t / 7 % 2);
//!     estimator.push(&[valve], &[level]);
//!     level = 0.9 * level + 0.3 * valve;
//! }
//! assert!((estimator.fit()?.gains[(0, 0)] - 3.0).abs() < 1e-9);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod changes;
mod fit;
mod model;
mod monitor;
mod order;
mod rls;
mod window;

pub use changes::{Change, ChangeDetector};
pub use fit::{ArxEstimator, ArxFit, IdentifyError};
pub use model::ArxModel;
pub(crate) use order::select_lags;
pub(crate) use window::{Shape, is_valid};

/// The maximum number of inputs and outputs, together.
pub const MAX_SIGNALS: usize = 64;
/// The maximum of `lags · (inputs + outputs)`.
pub const MAX_REGRESSORS: usize = 1000;
/// Values of a larger magnitude count as gaps, because their squares could overflow.
pub const MAX_MAGNITUDE: f64 = lqr_core::check::MAX_ENTRY;
