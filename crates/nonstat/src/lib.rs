//! Learning control of plants that change.
//!
//! The algorithms of Luo, Gupta and Kolar, "Dynamic Regret Minimization for Control of
//! Non-stationary Linear Dynamical Systems", are one [`Explorer`] under three [`Schedule`]s:
//! [`DoublingPhases`], [`RestartLqr`] and [`AdaptiveRestart`].
//!
//! ```
//! use nonstat::lqr_core::{Controller, Cost, GainSchedule, Plant, Rng};
//! use nonstat::{AdaptiveRestart, Explorer};
//!
//! let plant = Plant::new([[1.1]], [[1.0]])?;
//! let known = GainSchedule::constant([[0.3]])?;
//! let mut controller = Explorer::new(AdaptiveRestart::default(), &Cost::identity(1, 1), known, 1)?;
//! let (mut state, mut input, mut next, mut noise) = ([0.0], [0.0], [0.0], Rng::new(2));
//! for _ in 0..20_000 {
//!     controller.act(&state, &mut input);
//!     plant.step(&state, &input, &mut next);
//!     next[0] += noise.normal();
//!     controller.observe(&state, &input, &next);
//!     state = next;
//! }
//! assert!(controller.model().is_some_and(|model| model.distance(&plant) < 0.3));
//! # Ok::<(), nonstat::lqr_core::ProblemError>(())
//! ```

mod adaptive_restart;
mod belief;
mod certainty_equivalent;
mod explorer;
mod forecast;
mod schedule;

/// The plants, costs and traits in this crate's interface.
pub use lqr_core;

pub use adaptive_restart::{AdaptiveRestart, Position};
pub use belief::{Change, ChangeBelief, ChangeKind, Innovation, Role, StateVisitor};
pub use certainty_equivalent::CertaintyEquivalent;
pub use explorer::Explorer;
pub use forecast::{
    CarimaEquation, CarimaModel, Forecaster, GainCurve, OutputMove, ResponsePrediction,
};
#[doc(hidden)]
pub use forecast::{GainRatio, InputEffect, ResponseUncertainty};
pub use schedule::{DoublingPhases, PhaseCommand, PhaseTransition, RestartLqr, Schedule};
