//! The closed-loop simulation of a problem file's model predictive controller.

mod feedback;
mod job;
mod online;
mod online_targets;
mod report;
mod schedule;
mod scheduled_controller;
mod simulation;

pub use job::Job;
pub use online::OnlineMpc;
pub use report::{render_plot, render_text};
pub use simulation::{Multiplier, Plan, Trace, simulate};
