//! Learning control across episodes: Muthirayan and Khargonekar, *A Meta-Learning Control Algorithm
//! with Provable Finite-Time Guarantees*.
//!
//! Each episode brings an unknown plant from one family. An inner learner fits it, starting from a
//! prior; MPC plans on the fit; a perturbation keeps the data informative; and an outer learner
//! moves the prior between episodes.
//!
//! ```
//! use meta::lqr_core::{Controller, Cost, Plant};
//! use meta::{MetaController, Parameterization, Task};
//!
//! let task = Task::new(Cost::new([[1.0]], [[0.1]])?, 100)?.with_targets(0, &[1.0], &[0.0])?;
//! let unknown = Parameterization::unstructured(1, 1)?;
//! let mut controller = MetaController::builder(&task, unknown).amplitude(0.25).build()?;
//!
//! let mut costs = Vec::new();
//! for b in [0.98, 1.03] {
//!     let plant = Plant::new([[0.7]], [[b]])?;
//!     let (mut state, mut input, mut next, mut cost) = ([0.0], [0.0], [0.0], 0.0);
//!     for step in 0..task.steps() {
//!         controller.act(&state, &mut input);
//!         cost += task.stage_cost(step, &state, &input);
//!         plant.step(&state, &input, &mut next);
//!         controller.observe(&state, &input, &next);
//!         state = next;
//!     }
//!     controller.end_episode();
//!     costs.push(cost);
//! }
//! assert!(costs[1] < 0.2 * costs[0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod controller;
mod learned_prior;
mod outer_learner;

/// The plants, costs and traits in this crate's interface.
pub use lqr_core;

pub use builder::MetaBuilder;
pub use controller::MetaController;
pub use excitation::Rule;
pub use learned_prior::{EpisodePosterior, LearnedPrior};
pub use mpc::Task;
pub use outer_learner::OuterLearner;
pub use sysid::{ParameterSet, Parameterization};
