//! The built program, as users run it.

mod control;
mod control_process;
mod episodes;
mod files;
mod identify;
mod jobs;
mod keys;
#[cfg(unix)]
mod manual;
mod mpc;
mod output_files;
mod raw_data;
mod reproduce;
mod runner;
mod support;
