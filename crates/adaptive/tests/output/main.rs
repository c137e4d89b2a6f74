//! Output feedback on simulated processes.

mod against_pid;
mod baseline;
mod faults;
mod feedforward;
mod frozen_sensor;
mod gain_curve;
mod generated;
mod hardware;
mod limits;
mod operator;
mod pid;
mod plants;
mod random;
mod rig;
mod room;
mod starts;
