//! The adaptive restart algorithm of Luo, Gupta and Kolar.

use lqr_core::{Plant, ProblemError, Rng, check};
use sysid::{LeastSquares, NormalEquations};

use crate::{DoublingPhases, PhaseCommand, PhaseTransition, Schedule};

/// Fewer than 2.5 tests are active on average; this limit is reached about once in 10⁹ tests.
const MAX_TESTS: usize = 16;

/// Epochs of [`DoublingPhases`] that end when a test finds that the plant has changed.
///
/// In phase `j` a test of scale `m < j` starts at each step with probability `2^(−(j+m)/2) / L`,
/// lasts `L 2ᵐ` steps, and raises the dither to that of phase `m`. It ends the epoch if its estimate
/// and the last phase's are further apart than `‖·‖²_F = C n d / (c √(L 2ᵐ))`, for `n` states and
/// `d` inputs. The end of a phase is such a test, with `m = j − 1`.
#[derive(Debug, Clone)]
pub struct AdaptiveRestart {
    phases: DoublingPhases,
    threshold: f64,
    epoch: u64,
    /// Steps since the phase began, at the end of the current command.
    phase_step: u64,
    /// When the next test of each scale starts.
    next_test_starts: Vec<u64>,
    tests: Vec<Test>,
    active_test_count: usize,
    rng: Rng,
}

#[derive(Debug, Clone)]
struct Test {
    scale: u32,
    end: u64,
    /// The phase's sums when the test began.
    initial_sums: NormalEquations,
}

/// The progress of an [`AdaptiveRestart`]. All indices start at 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The restarts so far.
    pub epoch: u64,
    /// The phase of the epoch.
    pub phase: u32,
    /// The smallest scale of a running test.
    pub test: Option<u32>,
}

impl Default for AdaptiveRestart {
    fn default() -> Self {
        let (phases, rng) = (DoublingPhases::default(), Rng::new(0));
        Self {
            phases,
            threshold: Self::THRESHOLD,
            epoch: 0,
            phase_step: 0,
            next_test_starts: Vec::new(),
            tests: Vec::new(),
            active_test_count: 0,
            rng,
        }
    }
}

impl AdaptiveRestart {
    /// The default `C`, which causes no false restarts at noise variance 1.
    pub const THRESHOLD: f64 = 16.0;

    /// Epochs of the given phases, with `C = threshold`.
    ///
    /// # Errors
    /// Unless `threshold` is positive.
    pub fn new(phases: DoublingPhases, threshold: f64) -> Result<Self, ProblemError> {
        check::positive("threshold", threshold)?;
        Ok(Self { phases, threshold, ..Self::default() })
    }

    /// The current epoch, phase and test.
    pub fn position(&self) -> Position {
        let test = self.tests[..self.active_test_count].iter().map(|test| test.scale).min();
        Position { epoch: self.epoch, phase: self.phases.phase, test }
    }

    fn exceeds_threshold(&self, data: &mut LeastSquares, model: &Plant, scale: u32) -> bool {
        let size = (model.states() * model.inputs()) as f64;
        let information = self.phases.variance(scale) * self.phases.length(scale) as f64;
        data.fit()
            .is_none_or(|fit| fit.distance(model).powi(2) > self.threshold * size / information)
    }

    /// Ends the randomized tests that are due, and returns whether one detected a change.
    fn finish_tests(&mut self, phase: &mut LeastSquares, model: &Plant) -> bool {
        while let Some(due) =
            self.tests[..self.active_test_count].iter().position(|test| test.end == self.phase_step)
        {
            self.active_test_count -= 1;
            self.tests.swap(due, self.active_test_count);
            // Fit the difference of the sums, with the phase's sums swapped into the test's slot.
            let slot = &mut self.tests[self.active_test_count].initial_sums;
            slot.scale(-1.0);
            slot.add_scaled(1.0, phase.moments());
            std::mem::swap(slot, phase.moments_mut());
            let changed =
                self.exceeds_threshold(phase, model, self.tests[self.active_test_count].scale);
            std::mem::swap(
                &mut self.tests[self.active_test_count].initial_sums,
                phase.moments_mut(),
            );
            if changed {
                return true;
            }
        }
        false
    }

    fn start_tests(&mut self, phase: &NormalEquations) {
        for scale in 0..self.phases.phase {
            if self.next_test_starts[scale as usize] == self.phase_step {
                if let Some(test) = self.tests.get_mut(self.active_test_count) {
                    (test.scale, test.end) =
                        (scale, self.phase_step.saturating_add(self.phases.length(scale)));
                    test.initial_sums.copy_from(phase);
                    self.active_test_count += 1;
                }
                self.next_test_starts[scale as usize] = self.sample_next_start(scale);
            }
        }
    }

    fn sample_next_start(&mut self, scale: u32) -> u64 {
        let rate =
            (-0.5 * f64::from(self.phases.phase + scale)).exp2() / self.phases.length(0) as f64;
        self.phase_step.saturating_add(self.rng.sample_geometric(rate))
    }

    fn begin_phase(&mut self, phase: u32, transition: PhaseTransition) -> PhaseCommand {
        (self.phases.phase, self.phase_step, self.active_test_count) = (phase, 0, 0);
        self.next_test_starts.clear();
        for scale in 0..phase {
            let start = self.sample_next_start(scale);
            self.next_test_starts.push(start);
        }
        self.build_command(transition)
    }

    fn build_command(&mut self, transition: PhaseTransition) -> PhaseCommand {
        let ends = self.tests[..self.active_test_count].iter().map(|test| test.end);
        let next = ends
            .chain(self.next_test_starts.iter().copied())
            .fold(self.phases.length(self.phases.phase), u64::min);
        let sigma = self.phases.variance(self.position().test.unwrap_or(self.phases.phase)).sqrt();
        PhaseCommand {
            transition,
            sigma,
            steps: next - std::mem::replace(&mut self.phase_step, next),
        }
    }
}

impl Schedule for AdaptiveRestart {
    fn begin(&mut self, states: usize, inputs: usize, seed: u64) -> PhaseCommand {
        self.tests =
            vec![
                Test { scale: 0, end: 0, initial_sums: NormalEquations::zeros(states, inputs) };
                MAX_TESTS
            ];
        (self.next_test_starts, self.rng, self.epoch) = (Vec::with_capacity(64), Rng::new(seed), 0);
        self.begin_phase(0, PhaseTransition::Restart)
    }

    fn advance(&mut self, data: &mut LeastSquares, model: Option<&Plant>) -> PhaseCommand {
        let phase = self.phases.phase;
        let phase_over = self.phase_step == self.phases.length(phase);
        let changed = match model {
            // The second condition is the end-of-phase test.
            Some(model) => {
                self.finish_tests(data, model)
                    || (phase_over && self.exceeds_threshold(data, model, phase - 1))
            }
            None => phase > 0,
        };
        if changed {
            // A new epoch discards all samples.
            self.epoch += 1;
            self.begin_phase(0, PhaseTransition::Restart)
        } else if phase_over {
            self.begin_phase(phase + 1, PhaseTransition::Estimate)
        } else {
            self.start_tests(data.moments());
            self.build_command(PhaseTransition::Continue)
        }
    }
}
