//! Excitation signals that make data informative, and a measure of persistent excitation.
//!
//! A controller that holds its input at a bound learns nothing about the plant. The default rule
//! excites it nonetheless, within the constraints:
//!
//! ```
//! use excitation::{Perturbation, Rule, excitation_level};
//! use excitation::lqr_core::{Exciter, Matrix, Polytope};
//!
//! let (states, limits) = (2, Polytope::boxed(&[-1.0..=1.0])?);
//! let mut perturbation = Perturbation::new(Rule::default(), states, &limits, 0.1)?;
//! let mut inputs = Matrix::from_fn(1, 60, |_, _| 1.0);
//! assert!(excitation_level(&inputs, states + 1, 6)? < 1e-12);
//!
//! (0..60).for_each(|t| perturbation.excite(inputs.col_mut(t)));
//! assert!(excitation_level(&inputs, states + 1, 6)? > 0.0199);
//! assert!(inputs.max_abs() <= 1.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dither;
mod impulses;
mod level;
mod perturbation;
mod printed;
mod test_signal;
mod value_probe;

/// The plants, costs and traits that this crate uses.
pub use lqr_core;

pub use dither::Dither;
pub use level::excitation_level;
pub use perturbation::{Perturbation, Rule};
pub use test_signal::TestSignal;
pub use value_probe::{ProbeDesignInputs, ValueProbe};
