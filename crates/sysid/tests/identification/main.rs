//! State-space identification of simulated plants.

mod accuracy;
mod faults;
mod plants;
mod structures;
