//! The claims of Luo, Gupta and Kolar, *Dynamic Regret Minimization for Control of Non-stationary
//! Linear Dynamical Systems*.

pub mod adaptive_restart;
pub mod decomposition;
pub mod instances;
pub mod lower_bounds;
pub mod ols_bias;
mod restart_timeline;
pub mod stationary;
pub mod suboptimality;
pub mod window_failure;

/// Half the distance between the exponents 3/5 and 2/3, so that no measurement agrees with both.
const EXPONENT_TOLERANCE: f64 = 1.0 / 30.0;
