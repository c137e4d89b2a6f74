//! The controller that measures the state, in closed loop.

mod episodes;
mod families;
mod forecasts;
mod guarantee;
mod interface;
mod learning;
mod robustness;
mod simulation;
mod stored;
