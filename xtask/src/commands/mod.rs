//! One module for each verb: its arguments, and the library calls that serve it.

pub mod control;
pub mod identify;
pub mod list;
pub mod lqr;
pub mod merge;
pub mod mpc;
pub mod plot_log;
pub mod reproduce;
pub mod run;
pub mod test_signal;
