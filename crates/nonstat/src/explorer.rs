//! Certainty equivalence with exploration noise, under a schedule.

use excitation::Dither;
use lqr_core::lanes::{LANES, LaneController, Lanes, Pack, PackMatrix, dispatch_simd, dot};
use lqr_core::{
    Controller, Cost, FallbackSupervisor, GainSchedule, Plant, ProblemError, Riccati, check,
    derive_seed,
};
use sysid::{LeastSquares, RunningSums};

use crate::{PhaseCommand, PhaseTransition, Schedule};

/// Applies `u = −Kx + ση`, where `K` is optimal for the least-squares estimate from the last phase
/// and the [`Schedule`] sets the phases and `σ`.
///
/// It applies the baseline gain instead while it has no estimate, if the estimate has no
/// stabilizing gain, and while the [`FallbackSupervisor`] is active. It ignores constraints: wrap
/// it in [`lqr_core::InputProjection`]. A step allocates nothing.
#[derive(Debug, Clone)]
pub struct Explorer<S, T: Pack = f64> {
    runs: Vec<Run<S>>,
    baseline: GainSchedule,
    gain: PackMatrix<T>,
    dither: Dither<T>,
    sums: RunningSums<T>,
    fit: LeastSquares,
    /// The range of `|x|²` within which no run's supervisor switches.
    hysteresis_band: (T, T),
    step: u64,
    next_event: u64,
}

#[derive(Debug, Clone)]
struct Run<S> {
    schedule: S,
    /// The schedule's seed in the current episode.
    seed: u64,
    phase_start: u64,
    command_end: u64,
    model: Plant,
    has_model: bool,
    riccati: Riccati,
    has_gain: bool,
    supervisor: FallbackSupervisor,
}

impl<S: Schedule> Explorer<S> {
    /// A controller that is given the cost and gains that stabilize the plant.
    ///
    /// # Errors
    /// If their sizes disagree.
    pub fn new(
        schedule: S,
        cost: &Cost,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<Self, ProblemError> {
        Self::for_runs(schedule, cost, baseline, &[seed])
    }

    /// The schedule, in its current state.
    pub fn schedule(&self) -> &S {
        &self.runs[0].schedule
    }
}

impl<S: Schedule> Explorer<S, Lanes> {
    /// As [`Explorer::new`], with a run for each of up to sixteen seeds.
    ///
    /// # Errors
    /// If sizes disagree, or there are too many seeds.
    pub fn lanes(
        schedule: S,
        cost: &Cost,
        baseline: GainSchedule,
        seeds: &[u64],
    ) -> Result<Self, ProblemError> {
        check::count("seeds", seeds.len() as u64, LANES as u64)?;
        Self::for_runs(schedule, cost, baseline, seeds)
    }
}

impl<S: Schedule, T: Pack> Explorer<S, T> {
    fn for_runs(
        schedule: S,
        cost: &Cost,
        baseline: GainSchedule,
        seeds: &[u64],
    ) -> Result<Self, ProblemError> {
        let (n, m) = (cost.states(), cost.inputs());
        baseline.check_size(n, m)?;
        let run = Run {
            schedule,
            seed: 0,
            phase_start: 0,
            command_end: 0,
            model: Plant::zeros(n, m),
            has_model: false,
            riccati: Riccati::new(cost),
            has_gain: false,
            supervisor: FallbackSupervisor::default(),
        };
        let mut explorer = Self {
            runs: vec![run; seeds.len()],
            baseline,
            gain: PackMatrix::separate(m, n),
            dither: Dither::new(m, seeds),
            sums: RunningSums::new(n, m),
            fit: LeastSquares::new(n, m)?,
            hysteresis_band: (T::default(), T::from_fn(|_| f64::INFINITY)),
            step: 0,
            next_event: 0,
        };
        for (lane, &seed) in seeds.iter().enumerate() {
            let run = &mut explorer.runs[lane];
            run.seed = derive_seed(seed, 0);
            let command = run.schedule.begin(n, m, run.seed);
            explorer.apply_command(lane, command);
        }
        explorer.handle_events();
        Ok(explorer)
    }

    #[inline(always)]
    fn compute_input(&mut self, state: &[T], input: &mut [T]) {
        let squared_norm = dot::<T, T>(state, state);
        let mut is_switch_due = false;
        for lane in 0..T::WIDTH {
            is_switch_due |= self.is_outside_band(&squared_norm, lane);
        }
        if is_switch_due {
            self.toggle_fallbacks(squared_norm);
        }
        self.gain.for_each_row(
            state,
            input,
            #[inline(always)]
            |input, sum| *input = (sum * -1.0).finite_or_zero(),
        );
        self.dither.add_to(input);
    }

    #[inline(always)]
    fn record_transition(&mut self, state: &[T], input: &[T], next: &[T]) {
        self.sums.add(state, input, next);
        self.step += 1;
        if self.step == self.next_event {
            self.handle_events();
        }
    }

    #[inline(always)]
    fn is_outside_band(&self, squared_norm: &T, lane: usize) -> bool {
        (squared_norm.lanes()[lane] < self.hysteresis_band.0.lanes()[lane])
            | (squared_norm.lanes()[lane] > self.hysteresis_band.1.lanes()[lane])
    }

    #[cold]
    fn toggle_fallbacks(&mut self, squared_norm: T) {
        for lane in 0..self.runs.len() {
            if self.runs[lane].supervisor.update(squared_norm.lanes()[lane]) {
                self.select_gain(lane);
            }
        }
    }

    #[cold]
    fn handle_events(&mut self) {
        let baseline_changed = self.step > 0 && self.baseline.at(self.step - 1).1 == self.step;
        self.next_event = self.baseline.at(self.step).1;
        for lane in 0..self.runs.len() {
            let run = &mut self.runs[lane];
            if run.command_end == self.step {
                self.sums.read(lane, self.fit.moments_mut());
                let command =
                    run.schedule.advance(&mut self.fit, run.has_model.then_some(&run.model));
                self.apply_command(lane, command);
            }
            if baseline_changed {
                self.select_gain(lane);
            }
            self.next_event = self.next_event.min(self.runs[lane].command_end);
        }
    }

    fn apply_command(&mut self, lane: usize, command: PhaseCommand) {
        let run = &mut self.runs[lane];
        run.command_end = self.step.saturating_add(command.steps.max(1));
        self.dither.sigma.lanes_mut()[lane] = command.sigma.finite_or_zero();
        if command.transition == PhaseTransition::Continue {
            return;
        }
        self.sums.read(lane, self.fit.moments_mut());
        self.sums.clear(lane);
        let squared_norm_sum: f64 =
            (0..run.model.states()).map(|i| self.fit.moments().gram[(i, i)]).sum();
        run.supervisor.end_phase(squared_norm_sum / (self.step - run.phase_start) as f64);
        run.phase_start = self.step;
        let estimate =
            if command.transition == PhaseTransition::Estimate { self.fit.fit() } else { None };
        run.has_model = estimate.map(|estimate| run.model.copy_from(estimate)).is_some();
        run.has_gain = run.has_model && run.riccati.update(&run.model).is_some();
        self.select_gain(lane);
    }

    fn select_gain(&mut self, lane: usize) {
        let run = &self.runs[lane];
        let learned =
            run.riccati.solution().filter(|_| run.has_gain && !run.supervisor.is_fallback_active);
        self.gain.set_lane(lane, learned.map_or(self.baseline.at(self.step).0, |lqr| lqr.gain()));
        (self.hysteresis_band.0.lanes_mut()[lane], self.hysteresis_band.1.lanes_mut()[lane]) =
            run.supervisor.hysteresis_band();
    }

    fn get_lane_model(&self, lane: usize) -> Option<&Plant> {
        self.runs.get(lane).filter(|run| run.has_model).map(|run| &run.model)
    }
}

impl<S: Schedule> Controller for Explorer<S> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.compute_input(state, input);
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.record_transition(state, input, next);
    }

    /// Restarts the schedule; these algorithms keep no state across episodes.
    fn end_episode(&mut self) {
        let run = &mut self.runs[0];
        run.seed = derive_seed(run.seed, 0);
        let command = run.schedule.begin(run.model.states(), run.model.inputs(), run.seed);
        (run.supervisor, run.phase_start, self.step) = (FallbackSupervisor::default(), 0, 0);
        self.apply_command(0, command);
        self.handle_events();
    }

    fn model(&self) -> Option<&Plant> {
        self.get_lane_model(0)
    }
}

impl<S: Schedule> LaneController for Explorer<S, Lanes> {
    fn act(&mut self, state: &[Lanes], input: &mut [Lanes]) {
        dispatch_simd(
            #[inline(always)]
            || self.compute_input(state, input),
        );
    }

    fn observe(&mut self, state: &[Lanes], input: &[Lanes], next: &[Lanes]) {
        dispatch_simd(
            #[inline(always)]
            || self.record_transition(state, input, next),
        );
    }

    fn model(&self, lane: usize) -> Option<&Plant> {
        self.get_lane_model(lane)
    }
}
