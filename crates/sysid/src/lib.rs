//! From data to a linear model.
//!
//! ```
//! use sysid::lqr_core::{Estimator, Plant, Rng};
//! use sysid::LeastSquares;
//!
//! let plant = Plant::new([[0.9, 0.2], [0.0, 0.7]], [[0.0], [1.0]])?;
//! let (mut fit, mut rng) = (LeastSquares::new(2, 1)?, Rng::new(1));
//! let (mut state, mut next) = ([0.0; 2], [0.0; 2]);
//! for _ in 0..50 {
//!     let input = [rng.normal()];
//!     plant.step(&state, &input, &mut next);
//!     fit.observe(&state, &input, &next);
//!     state = next;
//! }
//! assert!(fit.estimate().distance(&plant) < 1e-6);
//! # Ok::<(), sysid::lqr_core::ProblemError>(())
//! ```

mod forgetting;
mod ftrl;
mod gaussian;
pub mod identification;
pub mod lagged;
mod least_squares;
mod matrix_normal;
mod observer;
mod parameter_set;
mod parameterization;
mod qr;
mod running_sums;

/// The plants, costs and traits in this crate's interface.
pub use lqr_core;

pub use forgetting::{Forgetting, SlidingWindow};
pub use ftrl::{Ftrl, FtrlOutcome};
pub use gaussian::{GaussianBelief, GaussianUpdater};
pub use least_squares::{LeastSquares, NormalEquations};
pub use matrix_normal::MatrixNormal;
pub use observer::{Disturbances, KalmanBuilder, KalmanFilter};
pub use parameter_set::ParameterSet;
pub use parameterization::Parameterization;
pub use running_sums::RunningSums;
