//! The crate's controllers and estimators in closed loop.

mod belief;
mod restarts;
