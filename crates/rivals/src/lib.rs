//! Learning controllers from other papers, for comparison.
//!
//! Each is a small struct of settings with defaults. Its `build` takes what every learner is
//! given, the cost and a stabilizing gain, and returns a [`Controller`](lqr_core::Controller)
//! whose steps allocate nothing. They ignore constraints: wrap them in [`lqr_core::InputProjection`].
//!
//! ```
//! use rivals::lqr_core::{Controller, Cost, GainSchedule, Plant, Rng};
//! use rivals::CertaintyEquivalence;
//!
//! let (plant, mut rng) = (Plant::new([[1.1]], [[0.5]])?, Rng::new(1));
//! let baseline = GainSchedule::constant([[0.6]])?;
//! let mut controller = CertaintyEquivalence::default().build(&Cost::identity(1, 1), baseline, 2)?;
//! let (mut state, mut input, mut next) = ([0.0], [0.0], [0.0]);
//! for _ in 0..10_000 {
//!     controller.act(&state, &mut input);
//!     plant.step(&state, &input, &mut next);
//!     next[0] += rng.normal();
//!     controller.observe(&state, &input, &next);
//!     state = next;
//! }
//! assert!(controller.model().is_some_and(|model| model.distance(&plant) < 0.3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod certainty_equivalence;
mod confidence_set;
mod deepo;
mod gradient_perturbation;
mod learner;
mod optimism;
mod optimistic_search;
mod reward_biased;
mod stabl;
mod thompson;
mod warm_up;

/// The plants, costs and traits in this crate's signatures.
pub use lqr_core;

pub use certainty_equivalence::CertaintyEquivalence;
pub use deepo::Deepo;
pub use gradient_perturbation::GradientPerturbation;
pub use optimism::Optimism;
pub use reward_biased::RewardBiased;
pub use stabl::Stabl;
pub use thompson::Thompson;
pub use warm_up::{WarmUp, WithWarmUp};
