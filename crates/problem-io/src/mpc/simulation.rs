//! The closed-loop simulation, and its trace.

use std::time::{Duration, Instant};

use lqr_core::vector::add_scaled;
use lqr_core::{check, derive_seed};
use mpc::{Limit, Outcome, Prediction, Step};
use serde::Serialize;

use super::Job;
use super::schedule::Phase;
use super::scheduled_controller::ScheduledController;
use crate::error::{ensure, invalid};
use crate::problem::Preview;
use crate::{Error, Result};

type Rows = Vec<Vec<f64>>;

/// The record of a simulation; its serialization is the output of `mpc --json`.
#[derive(Default, Serialize)]
pub struct Trace {
    /// The input of each step.
    pub u: Rows,
    /// The state at each step, and after the last.
    pub x: Rows,
    /// The outputs of those states, if there are outputs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub y: Rows,
    /// The sum of the stage costs.
    pub cost: f64,
    /// Each step's [`Outcome::as_str`].
    pub status: Vec<&'static str>,
    /// The largest violation of a soft constraint in each step's plan.
    pub violation: Vec<f64>,
    /// Each step's [`mpc::Step::relative_violation`].
    pub relative_violation: Vec<f64>,
    /// The largest violation of a state or output bound by the simulated plant.
    pub excess: f64,
    /// The largest such violation as a fraction of its scale: the larger of the bound and the
    /// signal's peak magnitude.
    pub relative_excess: f64,
    /// The solver's iterations at each step.
    pub iterations: Vec<usize>,
    /// The prediction of the requested step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The parts of the file that had no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The controller's time at each step, and that of the terminal Riccati solve.
    #[serde(skip)]
    pub times: Vec<[Duration; 2]>,
    /// The name of the signal with `relative_excess`, and its absolute violation.
    #[serde(skip)]
    pub(super) worst_signal: (String, f64),
    /// The input before step 0.
    #[serde(skip)]
    initial_input: Vec<f64>,
}

/// The predicted trajectory of one step.
#[derive(Serialize)]
pub struct Plan {
    /// The input of each stage.
    pub u: Rows,
    /// The state at each stage, and after the last.
    pub x: Rows,
    /// The nonzero multipliers.
    pub multipliers: Vec<Multiplier>,
}

/// The multiplier of an active constraint.
#[derive(Serialize)]
pub struct Multiplier {
    /// The stage of the constraint.
    pub stage: usize,
    /// Its name, such as `u1` or `constraint 2`.
    pub limit: String,
    /// Positive at an upper bound, negative at a lower one.
    pub value: f64,
}

impl Plan {
    fn new(job: &Job, plan: &Prediction) -> Self {
        let (n, m, faces) =
            (job.cost.states(), job.cost.inputs(), job.schedule.at(0).limits.inputs().rows().len());
        let named = |name: &str, count, limit: fn(usize) -> Limit| {
            (0..count).map(|i| (format!("{name}{}", i + 1), limit(i))).collect::<Vec<_>>()
        };
        let outputs = job.bounded_outputs.iter().map(|i| format!("y{}", i + 1));
        let constraints =
            outputs.chain((1..=job.constraint_count).map(|i| format!("constraint {i}")));
        let limits = [
            named("u", m, Limit::Input),
            named("face ", faces, Limit::Face),
            named("du", if job.has_move_limits { m } else { 0 }, Limit::Move),
            named("x", n, Limit::State),
            constraints.zip((0..).map(Limit::Constraint)).collect(),
        ];
        let all = (0..plan.horizon())
            .flat_map(|stage| limits.iter().flatten().map(move |limit| (stage, limit)));
        let multipliers = all.filter_map(|(stage, (name, limit))| {
            let value = plan.multiplier(stage, *limit);
            (value != 0.0).then(|| Multiplier { stage, limit: name.clone(), value })
        });
        Self {
            u: (0..plan.horizon()).map(|stage| plan.input(stage).to_vec()).collect(),
            x: (0..=plan.horizon()).map(|stage| plan.state(stage).to_vec()).collect(),
            multipliers: multipliers.collect(),
        }
    }
}

/// Simulates the closed loop with a new controller, and keeps the prediction of step `plan_at`.
///
/// # Errors
/// If a step is infeasible, step `plan_at` is past the end or not solved, or the state overflows.
pub fn simulate(job: &Job, plan_at: Option<usize>) -> Result<Trace> {
    if let Some(step) = plan_at {
        ensure!(
            step < job.steps,
            "there is no plan of step {step}: it must be below `mpc.steps`, {}",
            job.steps
        );
    }
    let (mut controller, mut plant) = (ScheduledController::new(job)?, job.path.first().clone());
    let initial_input = controller.previous_input().to_vec();
    let mut trace = Trace { initial_input, notes: job.notes.clone(), ..Trace::default() };
    let mut sensors = job
        .observer
        .as_ref()
        .map(|observer| observer.sensor_noise.sample_disturbances(derive_seed(job.seed, 1)));
    trace.push_state(job, job.initial_state.clone());
    for (time, mut next) in
        (0..job.steps).zip(job.noise.sample_disturbances(derive_seed(job.seed, 0)))
    {
        let at_step = |error: Error| Error::Step { step: time, cause: error.into() };
        let mut measured = trace.x[time].clone();
        if let Some(noise) = sensors.as_mut().and_then(Iterator::next) {
            measured = noise;
            add_scaled(&mut measured, 1.0, &trace.y[time]);
        }
        let mut riccati_time = Duration::ZERO;
        if job.path.frames().len() > 1 || job.has_preview(Preview::Models) {
            job.path.write_model_at(time as u64, &mut plant);
            controller.look_up_model(time);
            let solved;
            (solved, riccati_time) = measure_time(|| controller.solve_terminal());
            solved.map_err(at_step)?;
        }
        let (step, step_time) = measure_time(|| controller.step(time, &plant, &measured));
        let step = step.map_err(|error| at_step(error.into()))?;
        trace.push_outcome(job, &step).map_err(at_step)?;
        trace.u.push(step.input().to_vec());
        if plan_at == Some(time) {
            let plan = step.prediction().ok_or_else(|| invalid!("step {time} found no plan"))?;
            trace.plan = Some(Plan::new(job, &plan));
        }
        let delayed_input = |(i, &delay): (usize, &usize)| {
            time.checked_sub(delay).map_or(trace.initial_input[i], |time| trace.u[time][i])
        };
        let applied: Vec<f64> = job.dead_times.iter().enumerate().map(delayed_input).collect();
        trace.times.push([step_time, riccati_time]);
        trace.cost += trace.stage_cost(job, time, controller.targets());
        add_scaled(&mut next, 1.0, &job.schedule.at(time).load);
        job.add_operating_offset(&plant, &mut next);
        plant.a().add_mul_vec(1.0, &trace.x[time], &mut next);
        plant.b().add_mul_vec(1.0, &applied, &mut next);
        ensure!(check::finite("x", &next).is_ok(), "the state overflows after step {time}");
        trace.push_state(job, next);
    }
    trace.measure_excess(job);
    Ok(trace)
}

fn measure_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

impl Trace {
    fn push_state(&mut self, job: &Job, state: Vec<f64>) {
        if job.outputs.rows() > 0 {
            let mut outputs = vec![0.0; job.outputs.rows()];
            job.outputs.mul_vec(&state, &mut outputs);
            self.y.push(outputs);
        }
        self.x.push(state);
    }

    fn push_outcome(&mut self, job: &Job, step: &Step) -> Result<()> {
        let outcome = step.outcome();
        ensure!(
            outcome != Outcome::Infeasible,
            "the problem is infeasible: no plan satisfies the hard limits{}",
            self.list_hints(job)
        );
        self.status.push(outcome.as_str());
        self.violation.push(if let Outcome::Softened { violation } = outcome {
            violation
        } else {
            0.0
        });
        self.relative_violation.push(step.relative_violation());
        self.iterations.push(step.iterations());
        Ok(())
    }

    /// The possible causes of an infeasible step.
    fn list_hints(&self, job: &Job) -> String {
        let hints = [
            (self.status.contains(&"out-of-budget"), "; earlier steps reached `budget`"),
            (job.has_move_limits, "; limits on inputs and on moves are always hard"),
            (job.has_move_blocks, "; move blocking leaves fewer inputs to satisfy them with"),
            (!job.is_soft, "; `soft` makes the limits on states and outputs soft"),
        ];
        hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint)).collect()
    }

    /// Compares each state and output after step `time` with the bounds of that step.
    fn measure_excess(&mut self, job: &Job) {
        type GetBounds = fn(&Phase, usize) -> [f64; 2];
        let state_bounds: GetBounds =
            |phase, i| [phase.limits.states().lower()[i], phase.limits.states().upper()[i]];
        let output_bounds: GetBounds =
            |phase, i| [*phase.outputs[i].start(), *phase.outputs[i].end()];
        for (name, rows, get_bounds) in
            [("x", &self.x, state_bounds), ("y", &self.y, output_bounds)]
        {
            for i in 0..rows.first().map_or(0, Vec::len) {
                let peak = rows.iter().map(|row| row[i].abs()).fold(0.0, f64::max);
                for (time, row) in rows[1..].iter().enumerate() {
                    let [lower, upper] = get_bounds(job.schedule.at(time), i);
                    let nearest = row[i].clamp(lower, upper);
                    let excess = (row[i] - nearest).abs();
                    let relative = excess / peak.max(nearest.abs());
                    self.excess = self.excess.max(excess);
                    if relative > self.relative_excess {
                        self.relative_excess = relative;
                        self.worst_signal = (format!("{name}{}", i + 1), excess);
                    }
                }
            }
        }
    }

    /// `u[time] − u[time − 1]`.
    pub(super) fn compute_move(&self, time: usize) -> Vec<f64> {
        subtract(
            &self.u[time],
            time.checked_sub(1).map_or(&self.initial_input, |last| &self.u[last]),
        )
    }

    fn stage_cost(&self, job: &Job, time: usize, targets: &(Vec<f64>, Vec<f64>)) -> f64 {
        let (state, input) =
            (subtract(&self.x[time], &targets.0), subtract(&self.u[time], &targets.1));
        let change = self.compute_move(time);
        job.cost.stage(&state, &input)
            + job.move_weight.as_ref().map_or(0.0, |weight| weight.bilinear(&change, &change))
            + job.terms.iter().map(|term| term.value(&state, &input)).sum::<f64>()
    }
}

fn subtract(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}
