//! The closed-loop simulation of one run (`T = f64`) or of up to sixteen (`T = Lanes`).

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use lqr_core::lanes::{Pack, PackMatrix, dispatch_simd};
use lqr_core::{
    BatchNormalGenerator, Matrix, Plant, Polytope, average_cost, derive_seed, solve_dare, vector,
};

use super::dynamics::Dynamics;
use super::pack_controller::PackController;
use super::score::Score;
use super::{DIVERGENCE_RATIO, check_cancellation};
use crate::forecast::ForecastSource;
use crate::noise::NoiseSource;
use crate::{ModelSnapshot, Outcome, PlantPath, Scenario, Scoring, SimulationError};

/// Runs are checked for divergence at multiples of this step.
const CHECK_INTERVAL: u64 = 256;
/// The regret of a run that overflowed between two checks. Its square is still a finite `f64`.
const OVERFLOW_REGRET: f64 = 1e100;

pub(super) struct ClosedLoop<'a, T> {
    scenario: &'a Scenario,
    /// One path for all runs, or one for each.
    paths: &'a [PlantPath],
    cancellation: &'a AtomicBool,
    is_monitored: bool,
    dynamics: Dynamics<'a, T>,
    noise: NoiseSource<'a, T>,
    forecast: Option<ForecastSource<'a, T>>,
    score: Score<'a, T>,
    state: Vec<T>,
    input: Vec<T>,
    next: Vec<T>,
    total: T,
    outcomes: Vec<Outcome>,
    scratch: Vec<f64>,
}

impl<'a, T: Pack> ClosedLoop<'a, T> {
    pub fn new(
        scenario: &'a Scenario,
        paths: &'a [PlantPath],
        noise_seeds: &[u64],
        cancellation: &'a AtomicBool,
    ) -> Result<Self, SimulationError> {
        let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
        Ok(Self {
            scenario,
            paths,
            cancellation,
            is_monitored: !scenario.limits.is_unconstrained() || scenario.records_trajectories,
            dynamics: Dynamics::new(scenario, paths),
            noise: NoiseSource::new(&scenario.noise, noise_seeds),
            forecast: scenario.forecast.map(|forecast| {
                ForecastSource::new(
                    forecast,
                    &scenario.noise,
                    &scenario.forecast_noise,
                    noise_seeds,
                )
            }),
            score: Score::new(scenario, paths)?,
            state: scenario.initial_state.iter().map(|&value| T::from_fn(|_| value)).collect(),
            input: vec![T::default(); m],
            next: vec![T::default(); n],
            total: T::default(),
            outcomes: vec![Outcome::default(); noise_seeds.len()],
            scratch: vec![0.0; n.max(m)],
        })
    }

    /// Shows the controller the scenario's priming steps, on the plant of step 0 and from the origin.
    pub fn prime(&mut self, controller: &mut (impl PackController<T> + ?Sized), seeds: &[u64]) {
        let Some(priming) = &self.scenario.priming else { return };
        let dither_seeds: Vec<_> = seeds.iter().map(|&seed| derive_seed(seed, 1)).collect();
        let mut dither = BatchNormalGenerator::new(&dither_seeds, self.input.len());
        let mut noise = NoiseSource::new(&self.scenario.noise, seeds);
        let gain = PackMatrix::<T>::shared(&priming.gain);
        let mut state = vec![T::default(); self.state.len()];
        self.dynamics.prepare(0);
        for step in 0..priming.steps {
            controller.act(&state, &mut self.input);
            gain.mul(&state, &mut self.input);
            for (input, normal) in self.input.iter_mut().zip(dither.draw()) {
                *input = T::from_fn(|lane| priming.sigma * normal.0[lane]) - *input;
            }
            noise.draw(step, &mut self.next);
            self.dynamics.add_response(&state, &self.input, &mut self.next);
            controller.observe(&state, &self.input, &self.next);
            std::mem::swap(&mut state, &mut self.next);
        }
    }

    /// Under [`Scoring::Difference`] the outcomes hold costs in place of regrets.
    pub fn run<C: PackController<T> + ?Sized>(
        self,
        controller: &mut C,
        records_snapshots: bool,
    ) -> Result<Vec<Outcome>, SimulationError> {
        Self::run_together(vec![self], controller, records_snapshots, |loops, steps, controller| {
            let this = &mut loops[0];
            dispatch_simd(
                #[inline(always)]
                || {
                    for step in steps {
                        if let Some(forecast) = &mut this.forecast {
                            controller.observe_forecast(forecast.advance_to(step));
                        }
                        controller.act(&this.state, &mut this.input);
                        this.compute_next_state(step);
                        controller.observe(&this.state, &this.input, &this.next);
                        this.finish_step();
                    }
                },
            );
        })
    }

    /// Runs `loops` of one scenario to its end. `take_steps` advances them all by a range of steps.
    pub fn run_together<C: PackController<T> + ?Sized>(
        mut loops: Vec<Self>,
        controller: &mut C,
        records_snapshots: bool,
        mut take_steps: impl FnMut(&mut [Self], Range<u64>, &mut C),
    ) -> Result<Vec<Outcome>, SimulationError> {
        let (scenario, cancellation) = (loops[0].scenario, loops[0].cancellation);
        let bounds: Vec<_> =
            loops.iter_mut().map(|own| DIVERGENCE_RATIO * own.compute_state_scale()).collect();
        let (checkpoints, mut step) = (scenario.checkpoints(), 0);
        let outcomes = loops.iter_mut().flat_map(|own| &mut own.outcomes);
        outcomes.for_each(|outcome| outcome.curve.reserve_exact(checkpoints.len()));
        for checkpoint in checkpoints {
            while step < checkpoint {
                let next_check = checkpoint.min((step + 1).next_multiple_of(CHECK_INTERVAL));
                let end = loops.iter_mut().fold(next_check, |end, own| {
                    end.min(own.dynamics.prepare(step)).min(own.score.prepare(step))
                });
                take_steps(&mut loops, step..end, controller);
                check_cancellation(cancellation)?;
                step = end;
                let checks = loops.iter_mut().zip(&bounds);
                let active = checks.map(|(own, &bound)| usize::from(own.check_divergence(bound)));
                if step == next_check && active.sum::<usize>() == 0 {
                    step = scenario.steps;
                }
            }
            for own in &mut loops {
                own.record_checkpoint(checkpoint, controller, records_snapshots);
            }
        }
        Ok(loops.into_iter().flat_map(|own| own.outcomes).collect())
    }

    fn record_checkpoint(
        &mut self,
        step: u64,
        controller: &(impl PackController<T> + ?Sized),
        records_snapshots: bool,
    ) {
        let scenario = self.scenario;
        if step == scenario.steps && scenario.scoring() == Scoring::Difference {
            self.add_terminal_cost();
        }
        for (lane, outcome) in self.outcomes.iter_mut().enumerate() {
            outcome.curve.push(outcome.regret.min(1e30) as f32);
            let records_snapshot = records_snapshots && lane == 0 && !outcome.diverged;
            if !(records_snapshot || scenario.records_suboptimality) {
                continue;
            }
            let path = &self.paths[lane % self.paths.len()];
            let (mut truth, estimate) = (path.first().clone(), controller.model(lane));
            path.write_model_at(step - 1, &mut truth);
            if scenario.records_suboptimality {
                let value =
                    compute_suboptimality(scenario, &truth, controller.gain(lane), estimate);
                outcome.suboptimality.push(if outcome.diverged {
                    f32::INFINITY
                } else {
                    value as f32
                });
            }
            if records_snapshot {
                outcome.snapshots.push(ModelSnapshot { step, truth, estimate: estimate.cloned() });
            }
        }
    }

    pub fn state(&self) -> &[T] {
        &self.state
    }

    /// Takes a step under an input that was computed elsewhere.
    #[inline(always)]
    pub fn apply_input(&mut self, step: u64, input: &[T]) {
        self.input.copy_from_slice(input);
        self.compute_next_state(step);
        self.finish_step();
    }

    #[inline(always)]
    fn compute_next_state(&mut self, step: u64) {
        self.noise.draw(step, &mut self.next);
        self.dynamics.add_response(&self.state, &self.input, &mut self.next);
        self.dynamics.advance();
        self.total = self.total + self.score.evaluate(&self.state, &self.input);
    }

    #[inline(always)]
    fn finish_step(&mut self) {
        std::mem::swap(&mut self.state, &mut self.next);
        if self.is_monitored {
            self.monitor_step();
        }
    }

    /// Records the constraint violations and the trajectory of the step just taken.
    #[inline(never)]
    fn monitor_step(&mut self) {
        let limits = &self.scenario.limits;
        for (lane, outcome) in
            self.outcomes.iter_mut().enumerate().filter(|(_, outcome)| !outcome.diverged)
        {
            let mut measure_violation = |set: &Polytope, values: &[T]| {
                if set.is_unconstrained() {
                    return 0.0;
                }
                let point = &mut self.scratch[..values.len()];
                point.iter_mut().zip(values).for_each(|(value, pack)| *value = pack.lanes()[lane]);
                set.violation(point).min(OVERFLOW_REGRET)
            };
            outcome.violation += measure_violation(limits.inputs(), &self.input);
            outcome.state_violation += measure_violation(limits.states(), &self.state);
            if self.scenario.records_trajectories {
                // After the swap, `next` holds the state at which the input was applied.
                let signals = self.next.iter().chain(&self.input).map(|pack| pack.lanes()[lane]);
                let origin =
                    self.scenario.operating_point.iter().flat_map(|(x, u)| x.iter().chain(u));
                let origin = origin.chain(std::iter::repeat(&0.0));
                outcome
                    .trajectory
                    .extend(signals.zip(origin).map(|(value, origin)| value + origin));
            }
        }
    }

    /// The scale of the state that the initial state and the disturbance imply; at least 1.
    fn compute_state_scale(&mut self) -> f64 {
        let (scenario, plant) = (self.scenario, self.paths[0].first());
        let w = &mut self.scratch[..plant.states()];
        scenario.write_predictable_part(0, plant, w);
        1.0 + vector::norm(w)
            + vector::norm(&scenario.initial_state)
            + scenario.noise.covariance().trace().sqrt()
    }

    /// Records the totals of the runs that have not diverged, and returns whether any remain.
    fn check_divergence(&mut self, bound: f64) -> bool {
        let mut is_any_active = false;
        for (lane, outcome) in
            self.outcomes.iter_mut().enumerate().filter(|(_, outcome)| !outcome.diverged)
        {
            let total = self.total.lanes()[lane];
            outcome.regret = total.min(OVERFLOW_REGRET);
            let is_bounded = self.state.iter().all(|state| state.lanes()[lane].abs() <= bound);
            outcome.diverged = !(is_bounded && total.is_finite());
            is_any_active |= !outcome.diverged;
        }
        is_any_active
    }

    fn add_terminal_cost(&mut self) {
        let weights: Vec<_> =
            self.paths.iter().map(|path| self.scenario.compute_terminal_weight(path)).collect();
        for (lane, outcome) in
            self.outcomes.iter_mut().enumerate().filter(|(_, outcome)| !outcome.diverged)
        {
            let state: Vec<f64> = self.state.iter().map(|state| state.lanes()[lane]).collect();
            outcome.regret += weights[lane % weights.len()].bilinear(&state, &state);
        }
    }
}

/// `J(K)/J* − 1` on `plant`, for the controller's `gain`, or else the optimal gain of its `model`.
/// Infinite if `K` does not stabilize `plant`, and NaN if there is no `K` or no `J*`.
fn compute_suboptimality(
    scenario: &Scenario,
    plant: &Plant,
    gain: Option<&Matrix>,
    model: Option<&Plant>,
) -> f64 {
    let (cost, noise) = (&scenario.cost, scenario.noise.covariance());
    let gain = gain.cloned().or_else(|| Some(solve_dare(model?, cost).ok()?.gain().clone()));
    let (Some(gain), Ok(optimum)) = (gain, solve_dare(plant, cost)) else { return f64::NAN };
    let average = average_cost(plant, cost, &gain, noise).unwrap_or(f64::INFINITY);
    average / optimum.cost_to_go().inner(noise) - 1.0
}
