//! Constrained model predictive control of linear plants.
//!
//! At each step an [`Mpc`] minimizes the cost over its horizon, subject to the model and the
//! constraints, and returns the first input. The model, costs, targets and constraints may change at
//! any step, and along the horizon. A step with a quadratic cost allocates nothing, and its input
//! always satisfies the hard input constraints. [`OffsetFreeMpc`] adds output feedback, and
//! [`DenseQp`] offers the same solver for general quadratic programs.
//!
//! ```
//! use mpc::lqr_core::{Cost, Limits, Plant, Polytope};
//! use mpc::{Mpc, Outcome};
//!
//! let cart = Plant::new([[1.0, 0.1], [0.0, 1.0]], [[0.005], [0.1]])?;
//! let limits = Limits::free(2, 1)
//!     .with_inputs(Polytope::boxed(&[-1.0..=1.0])?)?
//!     .with_states(&[0.0..=f64::INFINITY, -2.0..=2.0])?;
//! let mut mpc = Mpc::builder(&cart, &Cost::identity(2, 1))
//!     .horizon(30)
//!     .limits(&limits)
//!     .soft_states(None)
//!     .build()?;
//!
//! let (mut state, mut next) = ([5.0, 0.0], [0.0; 2]);
//! for _ in 0..200 {
//!     let step = mpc.step(&state)?;
//!     assert_eq!(step.outcome(), Outcome::Optimal);
//!     cart.step(&state, step.input(), &mut next);
//!     state = next;
//! }
//! assert!(state[0].abs() < 1e-3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod constraint;
mod controller;
mod dense_qp;
mod episode_task;
mod equilibrium;
mod error;
mod fallback_input;
mod input_allocator;
mod offset_free;
mod problem_layout;
mod qp;
mod references;
mod setters;
mod smooth_cost;
mod stage_setters;
mod step_result;
mod terminal_cost;

/// The plants, costs and traits in this crate's signatures.
pub use lqr_core;
/// The state observer of [`OffsetFreeMpc`].
pub use sysid;

pub use builder::MpcBuilder;
pub use constraint::{Constraint, Term};
pub use controller::Mpc;
pub use dense_qp::DenseQp;
pub use episode_task::{Task, TaskPlanner};
pub use equilibrium::Equilibrium;
pub use error::MpcError;
pub use offset_free::{DisturbanceEstimate, OffsetFreeMpc};
pub use smooth_cost::SmoothCost;
pub use step_result::{Limit, Outcome, Prediction, Step};
pub use terminal_cost::Terminal;
