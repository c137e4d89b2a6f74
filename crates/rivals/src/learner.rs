//! The loop that the rivals share: warm up, then repeatedly select a model and apply its gain.

use lqr_core::{
    Controller, Cost, FallbackSupervisor, GainSchedule, Matrix, Plant, ProblemError, Riccati, Rng,
    check, vector,
};

use crate::WarmUp;
use crate::confidence_set::ConfidenceSet;

/// The state that a [`Strategy`] reads and updates.
#[derive(Debug, Clone)]
pub struct LearnerState {
    pub confidence_set: ConfidenceSet,
    /// The model whose gain is applied.
    pub model: Plant,
    pub riccati: Riccati,
    pub rng: Rng,
    /// The steps taken, and their number when the model was selected.
    pub step: u64,
    pub last_selection_step: u64,
}

/// The part of a controller that is specific to its paper.
pub trait Strategy {
    /// Moves `model`, which holds the least-squares estimate, to the one to apply.
    fn select_model(&mut self, learner: &mut LearnerState) {
        let _ = learner;
    }

    /// The gain to apply, if it is not the model's optimal one.
    fn gain(&self) -> Option<&Matrix> {
        None
    }

    /// Adds to the input `−Kx`.
    fn perturb(&mut self, learner: &mut LearnerState, input: &mut [f64]) {
        let _ = (learner, input);
    }

    /// Observes a transition after the warm-up. Returns whether to select a new model: by
    /// default, when `det V` has doubled.
    fn observe(
        &mut self,
        learner: &mut LearnerState,
        state: &[f64],
        input: &[f64],
        next: &[f64],
    ) -> bool {
        let _ = next;
        learner.confidence_set.check_doubling(state, input)
    }

    /// Resets the state for a new episode.
    fn restart(&mut self) {}
}

/// Applies the baseline gain during the warm-up, whenever the model has no stabilizing gain, and
/// while the [`FallbackSupervisor`] is active. Its activation shows the model to be wrong, so a new
/// one is then selected immediately.
#[derive(Debug, Clone)]
pub struct Learner<S> {
    strategy: S,
    learner: LearnerState,
    baseline: GainSchedule,
    warm_up: (u64, f64),
    /// A model that is given, and not learned.
    known_model: Option<Plant>,
    has_gain: bool,
    supervisor: FallbackSupervisor,
    /// The supervisor's phase: its first and last steps, and `Σ ‖x‖²` in it.
    phase: (u64, u64, f64),
}

impl<S: Strategy> Learner<S> {
    pub fn new(
        strategy: S,
        warm_up: WarmUp,
        cost: &Cost,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<Self, ProblemError> {
        let (n, m) = (cost.states(), cost.inputs());
        baseline.check_size(n, m)?;
        let steps = warm_up.resolve_steps(n + m)?;
        let learner = LearnerState {
            confidence_set: ConfidenceSet::new(n, m)?,
            model: Plant::zeros(n, m),
            riccati: Riccati::new(cost),
            rng: Rng::new(seed),
            step: 0,
            last_selection_step: 0,
        };
        Ok(Self {
            strategy,
            learner,
            baseline,
            warm_up: (steps, warm_up.sigma),
            known_model: None,
            has_gain: false,
            supervisor: FallbackSupervisor::default(),
            phase: (0, steps, 0.0),
        })
    }

    /// Applies `model` from the first step, with no warm-up.
    pub fn with_model(mut self, model: &Plant) -> Result<Self, ProblemError> {
        model.check_size(self.learner.model.states(), self.learner.model.inputs())?;
        self.known_model = Some(model.clone());
        self.select_model();
        let cause = "has no stabilizing gain";
        self.has_gain.then_some(self).ok_or(ProblemError::Invalid { name: "model", cause })
    }

    fn select_model(&mut self) {
        let learner = &mut self.learner;
        learner.last_selection_step = learner.step;
        self.has_gain = match &self.known_model {
            Some(model) => {
                learner.model.copy_from(model);
                true
            }
            None => learner.confidence_set.update_estimate(&mut learner.model),
        } && learner.riccati.update(&learner.model).is_some();
        if self.has_gain {
            self.strategy.select_model(learner);
            self.has_gain = learner.riccati.update(&learner.model).is_some();
        }
    }

    fn learned_gain(&self) -> Option<&Matrix> {
        let is_active = self.has_gain && !self.supervisor.is_fallback_active;
        let lqr = self.learner.riccati.solution().filter(|_| is_active)?;
        self.strategy.gain().or(Some(lqr.gain()))
    }
}

impl<S: Strategy> Controller for Learner<S> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        let has_switched = self.supervisor.update(vector::dot(state, state));
        if has_switched && self.supervisor.is_fallback_active && self.has_gain {
            self.select_model();
        }
        let gain = self.learned_gain().unwrap_or_else(|| self.baseline.at(self.learner.step).0);
        input.fill(0.0);
        gain.add_mul_vec(-1.0, state, input);
        if !self.has_gain {
            input.iter_mut().for_each(|input| *input += self.warm_up.1 * self.learner.rng.normal());
        } else if !self.supervisor.is_fallback_active {
            self.strategy.perturb(&mut self.learner, input);
        }
        if !vector::is_finite(input) {
            input.fill(0.0);
        }
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if [state, input, next].iter().any(|values| check::finite("data", values).is_err()) {
            return;
        }
        let learner = &mut self.learner;
        learner.confidence_set.observe(state, input, next);
        learner.step += 1;
        let (step, (start, end, sum_of_squares)) = (learner.step, &mut self.phase);
        *sum_of_squares += vector::dot(next, next);
        if step == *end {
            self.supervisor.end_phase(*sum_of_squares / (step - *start) as f64);
            self.phase = (step, 2 * step, 0.0);
        }
        let is_selection_due = if self.has_gain {
            self.strategy.observe(learner, state, input, next)
        } else {
            step - learner.last_selection_step >= self.warm_up.0
        };
        if is_selection_due {
            self.select_model();
        }
    }

    /// These algorithms keep no state across episodes.
    fn end_episode(&mut self) {
        self.learner.confidence_set.clear();
        self.strategy.restart();
        (self.learner.step, self.learner.last_selection_step, self.has_gain) = (0, 0, false);
        (self.supervisor, self.phase) = (FallbackSupervisor::default(), (0, self.warm_up.0, 0.0));
        if self.known_model.is_some() {
            self.select_model();
        }
    }

    fn model(&self) -> Option<&Plant> {
        self.has_gain.then_some(&self.learner.model)
    }

    fn gain(&self) -> Option<&Matrix> {
        self.learned_gain().or(Some(self.baseline.at(self.learner.step).0))
    }
}
