//! Linear plants, quadratic costs and constraints; the Riccati and Lyapunov equations; and the traits
//! that the parts of a learning controller share.
//!
//! Plants are `x' = Ax + Bu + w`, feedback is `u = −Kx`, and costs have no factor ½.
//!
//! ```
//! use lqr_core::{Cost, Matrix, Plant, solve_dare};
//!
//! let cart = Plant::new([[1.0, 0.1], [0.0, 1.0]], [[0.005], [0.1]])?;
//! let cost = Cost::new(Matrix::identity(2), [[0.5]])?;
//! let lqr = solve_dare(&cart, &cost)?;
//! assert!(cart.closed_loop(lqr.gain()).spectral_radius() < 1.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch_controller;
pub mod check;
mod controllability;
mod controller;
mod cost;
mod discretize;
mod error;
mod fallback_supervisor;
mod fixed_gain;
mod limits;
mod lyapunov;
mod plant;
mod polytope;
mod projection;
mod riccati;
mod state_scales;

/// Batches of independent Monte Carlo runs, one in each SIMD lane.
pub mod lanes {
    pub use lqr_linalg::lanes::*;

    pub use crate::batch_controller::LaneController;
}

pub use controllability::{is_detectable, is_stabilizable};
pub use controller::{Controller, Estimator, Exciter, Planner};
pub use cost::Cost;
pub use discretize::zero_order_hold;
pub use error::{ProblemError, ProjectionError, RiccatiError};
pub use fallback_supervisor::FallbackSupervisor;
pub use fixed_gain::{FixedGain, GainSchedule};
pub use limits::{InputProjection, Limits};
pub use lqr_linalg::{
    BatchNormalGenerator, Cholesky, Eigenvalue, FactorizationError, Inverse, Matrix, Operand,
    PreallocatedVec, Rng, ShapeError, derive_seed, simd, vector, with_simd,
};
pub use lyapunov::{Lyapunov, average_cost, policy_value, solve_lyapunov};
pub use plant::Plant;
pub use polytope::Polytope;
pub use projection::Projector;
pub use riccati::{Lqr, Riccati, RiccatiSweep, finite_horizon, solve_dare};
