//! Schedules of estimation times and dither amplitudes: the trait, and its two non-adaptive cases.

use lqr_core::{Plant, ProblemError, check};
use sysid::LeastSquares;

/// The longest phase or window.
pub(crate) const MAX_LENGTH: u64 = 1 << 40;

/// Sets the phases and the dither of an [`Explorer`](crate::Explorer).
pub trait Schedule: Clone {
    /// Starts a run, and returns the first command.
    fn begin(&mut self, states: usize, inputs: usize, seed: u64) -> PhaseCommand;

    /// Returns the next command when the last has expired. `phase` holds the data of the current
    /// phase, and may be overwritten; `model` is the estimate from the phase before, if any.
    fn advance(&mut self, phase: &mut LeastSquares, model: Option<&Plant>) -> PhaseCommand;
}

/// A schedule's output for the next `steps` steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PhaseCommand {
    /// Whether and how the current phase ends.
    pub transition: PhaseTransition,
    /// The standard deviation of the exploration noise.
    pub sigma: f64,
    /// The steps until the next command, at least 1.
    pub steps: u64,
}

/// Whether and how the current phase ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PhaseTransition {
    /// The phase continues.
    Continue,
    /// A new phase applies the optimal gain of this one's estimate.
    Estimate,
    /// A new phase applies the baseline gain, and the estimate is discarded.
    Restart,
}

/// RestartLQR: each window applies the optimal gain of the last window's estimate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RestartLqr {
    window: u64,
    sigma: f64,
}

impl RestartLqr {
    /// Windows of `window` steps, with exploration noise of standard deviation `sigma`.
    ///
    /// # Errors
    /// If `window` is zero or `sigma` is negative.
    pub fn new(window: u64, sigma: f64) -> Result<Self, ProblemError> {
        check::count("window", window, MAX_LENGTH)?;
        check::non_negative("sigma", sigma)?;
        Ok(Self { window, sigma })
    }
}

impl Schedule for RestartLqr {
    fn begin(&mut self, _: usize, _: usize, _: u64) -> PhaseCommand {
        PhaseCommand { transition: PhaseTransition::Restart, sigma: self.sigma, steps: self.window }
    }

    fn advance(&mut self, _: &mut LeastSquares, _: Option<&Plant>) -> PhaseCommand {
        PhaseCommand {
            transition: PhaseTransition::Estimate,
            sigma: self.sigma,
            steps: self.window,
        }
    }
}

/// Naive exploration (Simchowitz and Foster): phase `j` lasts `L 2ʲ` steps, with noise of variance
/// `c / √(L 2ʲ)`, and applies the optimal gain of the last phase's estimate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DoublingPhases {
    first_phase: u64,
    exploration: f64,
    pub(crate) phase: u32,
}

impl DoublingPhases {
    /// The default `L`.
    pub const FIRST_PHASE: u64 = 32;
    /// The default `c`, for a noise variance and weights near 1.
    pub const EXPLORATION: f64 = 0.5;

    /// `L = first_phase` and `c = exploration`.
    ///
    /// # Errors
    /// Unless both are positive.
    pub fn new(first_phase: u64, exploration: f64) -> Result<Self, ProblemError> {
        check::count("first_phase", first_phase, MAX_LENGTH)?;
        check::positive("exploration", exploration)?;
        Ok(Self { first_phase, exploration, phase: 0 })
    }

    pub(crate) fn length(&self, scale: u32) -> u64 {
        self.first_phase.saturating_mul(2u64.saturating_pow(scale))
    }

    pub(crate) fn variance(&self, scale: u32) -> f64 {
        self.exploration / (self.length(scale) as f64).sqrt()
    }

    fn build_command(&self, transition: PhaseTransition) -> PhaseCommand {
        PhaseCommand {
            transition,
            sigma: self.variance(self.phase).sqrt(),
            steps: self.length(self.phase),
        }
    }
}

impl Default for DoublingPhases {
    fn default() -> Self {
        Self { first_phase: Self::FIRST_PHASE, exploration: Self::EXPLORATION, phase: 0 }
    }
}

impl Schedule for DoublingPhases {
    fn begin(&mut self, _: usize, _: usize, _: u64) -> PhaseCommand {
        self.phase = 0;
        self.build_command(PhaseTransition::Restart)
    }

    fn advance(&mut self, _: &mut LeastSquares, _: Option<&Plant>) -> PhaseCommand {
        self.phase += 1;
        self.build_command(PhaseTransition::Estimate)
    }
}
