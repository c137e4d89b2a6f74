//! Parts that several experiments use.

pub mod baselines;
pub mod change_time_oracle;
pub mod episode_setups;
pub mod evaluation;
pub mod random_cases;
pub mod related_plants;
pub mod sweep;
