//! Controllers that run [`LANES`] independent Monte Carlo runs at once, one in each SIMD lane.

#[cfg(doc)]
use lqr_linalg::lanes::LANES;
use lqr_linalg::lanes::Lanes;

use crate::{Matrix, Plant};

/// A [`Controller`](crate::Controller) of [`LANES`] independent runs at once.
pub trait LaneController {
    /// Writes each run's input for its state.
    fn act(&mut self, state: &[Lanes], input: &mut [Lanes]);

    /// Learns from each run's transition.
    fn observe(&mut self, state: &[Lanes], input: &[Lanes], next: &[Lanes]);

    /// As [`Controller::observe_forecast`](crate::Controller::observe_forecast).
    fn observe_forecast(&mut self, forecast: &[Lanes]) {
        let _ = forecast;
    }

    /// Ends each run's episode. Returns whether the controller continues; if not, the caller builds a new one.
    fn end_episode(&mut self) -> bool {
        false
    }

    /// The current model of one run, if there is one.
    fn model(&self, lane: usize) -> Option<&Plant> {
        let _ = lane;
        None
    }

    /// The gain `K` of `u = −Kx` that one run uses, if its policy is linear.
    fn gain(&self, lane: usize) -> Option<&Matrix> {
        let _ = lane;
        None
    }
}
