//! Many runs that step together, for a controller whose calls are expensive, such as one in an
//! interpreted language.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lqr_core::lanes::{LANES, LaneController, Lanes, dispatch_simd};
use lqr_core::{Polytope, ProblemError, Projector, check};

use super::closed_loop::ClosedLoop;
use super::{Batch, split_into_packs};
use crate::scenario::Stream;
use crate::{Outcome, Scenario, SimulationError};

/// The controller of any number of independent runs. Each slice has a row for each run.
///
/// The simulator projects its inputs onto the input constraints. The rows of a run whose state has
/// overflowed are zero.
pub trait BatchController {
    /// Writes each run's input for its state.
    fn act(&mut self, states: &[f64], inputs: &mut [f64]);

    /// Learns from each run's transition, under the inputs that were applied.
    fn observe(&mut self, states: &[f64], inputs: &[f64], next_states: &[f64]);

    /// Ends each run's episode. False if nothing is carried over: the caller then builds anew.
    fn end_episode(&mut self) -> bool {
        false
    }
}

/// Runs that [`Contender::batched`](crate::Contender::batched) is to simulate. It owns its data, so
/// it can be sent to the thread on which the controller must run.
pub struct RunBatch {
    pub(super) scenario: Scenario,
    pub(super) runs: Range<usize>,
    pub(super) seed: u64,
}

impl RunBatch {
    /// Simulates the runs under the controller that `build` makes from a seed for each run. Their
    /// plants and noise are those that every other contender gets.
    ///
    /// # Errors
    /// If `cancellation` is set, the scenario has priming steps, or its comparator cannot be built.
    pub fn simulate<C: BatchController>(
        &self,
        build: impl Fn(&[u64]) -> C,
        cancellation: &AtomicBool,
    ) -> Result<Vec<Outcome>, SimulationError> {
        let (scenario, runs, seed) = (&self.scenario, self.runs.clone(), self.seed);
        let build = |seeds: &[u64]| RowAdapter::new(build(seeds), scenario, seeds.len());
        if let Some(episodes) = &scenario.episodes {
            let build = |seeds: &[u64]| Ok(Box::new(build(seeds)) as Box<dyn LaneController>);
            let runs = (runs, seed);
            return crate::episodes::simulate_batch(scenario, episodes, &build, runs, cancellation);
        }
        if scenario.priming.is_some() {
            let cause = "is not supported for a batched controller";
            return Err(ProblemError::Invalid { name: "priming", cause }.into());
        }
        let seeds: Vec<_> = runs.clone().map(|run| Stream::Controller.seed(seed, run)).collect();
        let packs =
            split_into_packs(runs).map(|runs| Batch::new(scenario, runs, seed, cancellation));
        let packs = packs.collect::<Result<Vec<_>, _>>()?;
        let loops = packs.iter().map(Batch::build_loop).collect::<Result<Vec<_>, _>>()?;
        let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
        let [mut states, mut inputs, mut next_states] =
            [n, m, n].map(|size| vec![Lanes::default(); size * loops.len()]);
        let controller: &mut dyn LaneController = &mut build(&seeds);
        ClosedLoop::run_together(loops, controller, false, |loops, steps, controller| {
            for (state, closed_loop) in states.chunks_mut(n).zip(&*loops) {
                state.copy_from_slice(closed_loop.state());
            }
            for step in steps.take_while(|_| !cancellation.load(Relaxed)) {
                controller.act(&states, &mut inputs);
                let packs = loops.iter_mut().zip(inputs.chunks(m)).zip(next_states.chunks_mut(n));
                dispatch_simd(
                    #[inline(always)]
                    || {
                        for ((closed_loop, input), next_state) in packs {
                            closed_loop.apply_input(step, input);
                            next_state.copy_from_slice(closed_loop.state());
                        }
                    },
                );
                controller.observe(&states, &inputs, &next_states);
                std::mem::swap(&mut states, &mut next_states);
            }
        })
    }
}

/// Presents a [`BatchController`] as a [`LaneController`] whose slices hold several packs in turn.
struct RowAdapter<'a, C> {
    controller: C,
    input_set: &'a Polytope,
    projector: Projector,
    has_overflowed: Vec<bool>,
    states: Vec<f64>,
    inputs: Vec<f64>,
    next_states: Vec<f64>,
}

impl<'a, C> RowAdapter<'a, C> {
    fn new(controller: C, scenario: &'a Scenario, run_count: usize) -> Self {
        let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
        Self {
            controller,
            input_set: scenario.limits.inputs(),
            projector: Projector::new(m),
            has_overflowed: vec![false; run_count],
            states: vec![0.0; run_count * n],
            inputs: vec![0.0; run_count * m],
            next_states: vec![0.0; run_count * n],
        }
    }
}

/// Transposes `packs` into `rows`, and marks the runs that have an entry beyond the largest allowed.
fn copy_to_rows(packs: &[Lanes], rows: &mut [f64], has_overflowed: &mut [bool]) {
    let width = rows.len() / has_overflowed.len();
    let groups = rows.chunks_mut(LANES * width).zip(has_overflowed.chunks_mut(LANES));
    for (pack, (rows, has_overflowed)) in packs.chunks(width).zip(groups) {
        for (i, lanes) in pack.iter().enumerate() {
            for (lane, (&value, flag)) in lanes.0.iter().zip(&mut *has_overflowed).enumerate() {
                rows[lane * width + i] = value;
                *flag |= value.is_nan() | (value.abs() > check::MAX_ENTRY);
            }
        }
    }
}

fn fill_marked_rows(rows: &mut [f64], is_marked: &[bool], value: f64) {
    if is_marked.iter().fold(false, |any, &flag| any | flag) {
        let rows = rows.chunks_mut(rows.len() / is_marked.len()).zip(is_marked);
        rows.filter(|(_, is_marked)| **is_marked).for_each(|(row, _)| row.fill(value));
    }
}

impl<C: BatchController> LaneController for RowAdapter<'_, C> {
    fn act(&mut self, states: &[Lanes], inputs: &mut [Lanes]) {
        copy_to_rows(states, &mut self.states, &mut self.has_overflowed);
        fill_marked_rows(&mut self.states, &self.has_overflowed, 0.0);
        self.controller.act(&self.states, &mut self.inputs);
        // An input that is not finite is not projected, so its run is reported as diverged.
        fill_marked_rows(&mut self.inputs, &self.has_overflowed, f64::NAN);
        let width = self.input_set.dimension();
        if !self.input_set.is_unconstrained() {
            let rows = self.inputs.chunks_mut(width);
            for row in rows.filter(|row| row.iter().all(|input| input.is_finite())) {
                self.projector.project_or_origin(self.input_set, row);
            }
        }
        for (pack, rows) in inputs.chunks_mut(width).zip(self.inputs.chunks(LANES * width)) {
            for (j, lanes) in pack.iter_mut().enumerate() {
                let column = rows[j..].iter().step_by(width);
                lanes.0.iter_mut().zip(column).for_each(|(lane, &input)| *lane = input);
            }
        }
    }

    fn observe(&mut self, _: &[Lanes], _: &[Lanes], next_states: &[Lanes]) {
        copy_to_rows(next_states, &mut self.next_states, &mut self.has_overflowed);
        for rows in [&mut self.states, &mut self.inputs, &mut self.next_states] {
            fill_marked_rows(rows, &self.has_overflowed, 0.0);
        }
        self.controller.observe(&self.states, &self.inputs, &self.next_states);
    }

    fn end_episode(&mut self) -> bool {
        self.has_overflowed.fill(false);
        self.controller.end_episode()
    }
}
