//! Controls a live plant: the line protocol, the stored state and the recorded log.

mod line;
mod plot;
mod process;
mod recording;
mod session;
mod setup;
mod state;
mod state_v1;
#[cfg(test)]
mod tests;
mod writers;

pub use line::Reply;
pub use plot::plot_log;
pub use process::{Process, ProcessOptions};
pub use session::{Session, SessionState};
pub use setup::{Names, Setup};
pub use state::{decode_state, encode_state, read_state};

const MAX_SIGNAL: f64 = adaptive::OutputController::MAX_MAGNITUDE;
