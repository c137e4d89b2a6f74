//! One controller for linear plants that are unknown and may change, with nothing to tune.
//!
//! ```
//! use adaptive::{Adaptive, Cost, Plant, Rng};
//!
//! let cost = Cost::new([[1.0, 0.0], [0.0, 1.0]], [[0.1]])?; // xᵀQx + uᵀRu
//! let mut controller = Adaptive::new(&cost)?;
//!
//! // The controller sees neither plant. Halfway, the actuator's wires are swapped.
//! let before = Plant::new([[1.02, 0.2], [0.0, 0.9]], [[0.0], [1.0]])?;
//! let after = Plant::new([[1.02, 0.2], [0.0, 0.9]], [[0.0], [-1.0]])?;
//! let (mut state, mut next, mut rng) = ([0.0; 2], [0.0; 2], Rng::new(1));
//! for t in 0..2000 {
//!     let input = controller.step(&state).input;
//!     if t < 1000 { &before } else { &after }.step(&state, input, &mut next);
//!     state = next.map(|x| x + 0.01 * rng.normal());
//! }
//! assert!(state[0].abs() < 0.1 && controller.changes()[0].step.abs_diff(1000) < 10);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A rough model gives a stabilizing gain to start from:
//!
//! ```
//! use adaptive::{Adaptive, Cost, Plant, solve_dare, zero_order_hold};
//!
//! let cart = zero_order_hold(&Plant::new([[0.0, 1.0], [0.0, 0.0]], [[0.0], [1.0]])?, 0.1)?;
//! let cost = Cost::identity(2, 1);
//! let gain = solve_dare(&cart, &cost)?.gain().clone();
//! let mut controller = Adaptive::builder(&cost).stabilizing_gain(gain).build()?;
//! assert!(controller.step(&[1.0, 0.0]).input[0] < 0.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod output;
mod state_feedback;

/// The rest of the types and solvers that this crate builds on.
pub use lqr_core;
pub use lqr_core::{
    Controller, Cost, GainSchedule, Limits, Lqr, Matrix, Plant, Polytope, ProblemError,
    RiccatiError, Rng, solve_dare, zero_order_hold,
};
pub use meta::LearnedPrior;
pub use nonstat::{Change, ChangeKind};
pub use output::{
    GainEstimate, OutputController, OutputControllerBuilder, OutputSample, OutputSnapshot,
    OutputStatus, OutputStep,
};
pub use state_feedback::{Adaptive, AdaptiveBuilder, Status, Step};
pub use sysid::Parameterization;
pub use sysid::lagged::ArxModel;
