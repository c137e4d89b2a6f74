//! The controller of a problem file, for a caller that runs the loop and makes the changes itself.

use std::ops::RangeInclusive;
use std::sync::Arc;

use lqr_core::{Cost, Matrix, Plant, check};
use mpc::{Limit, Mpc, MpcBuilder, MpcError, Prediction, Step};
use serde_json::Value;
use sysid::KalmanFilter;

use super::Job;
use super::feedback::Feedback;
use super::online_targets::OnlineTargets;
use super::schedule::{Phase, is_bounded};
use crate::error::invalid;
use crate::problem::{KeyContext, LimitsSection, commands, parse_value};
use crate::{Document, Result};

/// A file's [`Mpc`], with its observer and set points. Changes take the names of the file's keys.
///
/// A change with a `stage` applies to that stage of the horizon alone, at every later step, until
/// the same change is made with no stage.
///
/// ```
/// use problem_io::{Document, mpc::OnlineMpc};
///
/// let document = Document::from_value(&serde_json::json!({
///     "plant": { "a": 0.9, "b": 0.1 },
///     "cost": { "q": 1, "r": 0.01 },
///     "limits": { "u_max": 2 },
///     "mpc": { "horizon": 10 },
/// }))?;
/// let mut controller = OnlineMpc::read(&document)?;
/// controller.set_targets(Some(&[1.0]), Some(&[1.0]), None)?;
/// assert!((controller.step(&[0.0])?.input()[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), problem_io::Error>(())
/// ```
#[derive(Clone)]
pub struct OnlineMpc {
    job: Arc<Job>,
    feedback: Feedback,
    targets: OnlineTargets,
    plant: Plant,
    cost: Cost,
    limits: LimitsSection,
    period: Option<f64>,
    is_shrinking: bool,
}

impl OnlineMpc {
    /// # Errors
    /// As [`Job::read`], or if the file schedules changes.
    pub fn read(document: &Document) -> Result<Self> {
        Self::read_with(document, |builder| builder)
    }

    /// As [`OnlineMpc::read`], with settings that a file cannot hold, such as a smooth cost.
    ///
    /// # Errors
    /// Also if those settings are invalid.
    pub fn read_with(
        document: &Document,
        configure: impl FnOnce(MpcBuilder) -> MpcBuilder,
    ) -> Result<Self> {
        document.read_problem(&commands::MPC, |problem| {
            let schedules = [
                ("plant.drift", problem.plant.drift.is_some()),
                ("mpc.changes", problem.mpc.iter().any(|section| !section.changes.is_empty())),
                ("mpc.preview", problem.mpc.iter().any(|section| !section.preview.is_empty())),
            ];
            if let Some((key, _)) = schedules.iter().find(|(_, is_given)| *is_given) {
                let cause = "only a simulation follows this key; remove it, and call the setters";
                return Err(invalid!("{cause}")).at_key(key);
            }
            let mut job = Job::from_problem(problem)?;
            job.builder = job.builder.take().map(configure);
            Ok(Self {
                feedback: Feedback::new(&job)?,
                targets: OnlineTargets::new(&job),
                plant: job.path.first().clone(),
                cost: job.cost.clone(),
                limits: problem.limits.clone(),
                period: problem.plant.dt,
                is_shrinking: problem.mpc.iter().any(|section| section.shrinking),
                job: Arc::new(job),
            })
        })
    }

    /// The solver's controller.
    pub fn mpc(&self) -> &Mpc {
        self.feedback.mpc()
    }

    /// The same, for changes that this type does not wrap: weights on moves and on the last state,
    /// and the applied input.
    pub fn mpc_mut(&mut self) -> &mut Mpc {
        self.feedback.mpc_mut()
    }

    /// The observer, if there is one.
    pub fn filter(&self) -> Option<&KalmanFilter> {
        match &self.feedback {
            Feedback::State(_) => None,
            Feedback::Output(controller) => Some(controller.filter()),
        }
    }

    /// The numbers of states, inputs and outputs.
    pub fn sizes(&self) -> (usize, usize, usize) {
        (self.plant.states(), self.plant.inputs(), self.job.outputs.rows())
    }

    /// `C` in `y = Cx`.
    pub fn output_matrix(&self) -> &Matrix {
        &self.job.outputs
    }

    /// `plant.dt`.
    pub fn period(&self) -> Option<f64> {
        self.period
    }

    /// Whether a step depends on earlier ones by more than the previous input.
    pub fn has_history(&self) -> bool {
        let has_dead_time = self.job.dead_times.iter().any(|&steps| steps > 0);
        has_dead_time || self.is_shrinking || self.filter().is_some()
    }

    /// Plans from `measurement`: the state, or with an observer the outputs.
    ///
    /// # Errors
    /// As [`Mpc::step`] and [`mpc::OffsetFreeMpc::step`].
    #[inline]
    pub fn step(&mut self, measurement: &[f64]) -> Result<Step<'_>, MpcError> {
        let (targets, model) = (&mut self.targets, (&*self.job, &self.plant));
        match &mut self.feedback {
            Feedback::State(mpc) => {
                targets.load(mpc, model, None)?;
                mpc.step(measurement)
            }
            Feedback::Output(controller) => controller
                .step_with(measurement, |mpc, estimate| targets.load(mpc, model, Some(estimate))),
        }
    }

    /// Changes the discrete-time model. The observer and the set points use the one with no `stage`.
    ///
    /// # Errors
    /// As [`Mpc::set_model`], or if the set points have no steady state under `plant`.
    pub fn set_model(&mut self, plant: &Plant, stage: Option<usize>) -> Result<()> {
        if let Some(stage) = stage {
            return Ok(self.mpc_mut().set_stage_model(stage, plant)?);
        }
        self.mpc_mut().solve_terminal(plant)?;
        if let Some((_, equilibrium)) = &mut self.targets.set_points {
            equilibrium.set_model(plant)?;
            self.targets.is_stale = true;
        }
        match &mut self.feedback {
            Feedback::State(mpc) => mpc.set_model(plant)?,
            Feedback::Output(controller) => controller.set_model(plant)?,
        }
        self.plant.copy_from(plant);
        Ok(())
    }

    /// Changes those of `q`, `r` and `s` that are given.
    ///
    /// # Errors
    /// As [`Cost::new`] and [`Mpc::set_cost`].
    pub fn set_weights(
        &mut self,
        weights: [Option<&Matrix>; 3],
        stage: Option<usize>,
    ) -> Result<()> {
        let ([q, r, s], old) = (weights, &self.cost);
        let cost = Cost::new(q.unwrap_or(old.q()), r.unwrap_or(old.r()))?;
        let cost = cost.with_cross(s.unwrap_or(old.s()))?;
        if let Some(stage) = stage {
            return Ok(self.mpc_mut().set_stage_cost(stage, &cost)?);
        }
        self.mpc_mut().set_cost(&cost)?;
        self.cost = cost;
        Ok(())
    }

    /// Changes the targets that are given. Each is one row, or a row for each stage from 0, of which
    /// the last is held.
    ///
    /// # Errors
    /// If one is malformed. `y_ref` requires `mpc.y_ref` in the file, and `x_ref` its absence.
    pub fn set_targets(
        &mut self,
        x_ref: Option<&[f64]>,
        u_ref: Option<&[f64]>,
        y_ref: Option<&[f64]>,
    ) -> Result<()> {
        let targets = &mut self.targets;
        let (name, current, rows) = match (&mut targets.set_points, x_ref, y_ref) {
            (None, _, None) => ("x_ref", &mut targets.x_ref, x_ref),
            (Some((current, _)), None, _) => ("y_ref", current, y_ref),
            (None, ..) => return Err(create_unconfigured_error()).at_key("y_ref"),
            _ => return Err(invalid!("`y_ref` sets the targets of the states")).at_key("x_ref"),
        };
        rows.map(|rows| current.validate(name, rows)).transpose()?;
        u_ref.map(|rows| targets.u_ref.validate("u_ref", rows)).transpose()?;
        rows.inspect(|rows| current.assign(rows));
        u_ref.inspect(|rows| targets.u_ref.assign(rows));
        targets.is_stale = true;
        Ok(())
    }

    /// Changes the known disturbance in `x' = Ax + Bu + affine`, given in rows as the targets are.
    ///
    /// # Errors
    /// If it is malformed.
    pub fn set_affine(&mut self, rows: &[f64]) -> Result<()> {
        self.targets.affine.validate("affine", rows)?;
        self.targets.affine.assign(rows);
        self.targets.is_stale |= self.targets.set_points.is_some();
        self.load_affine()
    }

    fn load_affine(&mut self) -> Result<()> {
        let (mpc, affine) = (self.feedback.mpc_mut(), &self.targets.affine);
        let last = affine.row_count().min(mpc.horizon()) - 1;
        mpc.set_affine(affine.get_row(last))?;
        Ok((0..last).try_for_each(|stage| mpc.set_stage_affine(stage, affine.get_row(stage)))?)
    }

    /// # Errors
    /// As [`Mpc::set_horizon`].
    pub fn set_horizon(&mut self, horizon: usize) -> Result<()> {
        self.mpc_mut().set_horizon(horizon)?;
        self.targets.is_stale = true;
        self.load_affine()
    }

    /// Changes the keys of `limits` that `table` has. With a `stage`, they bound its input and the
    /// state that it leads to.
    ///
    /// # Errors
    /// If a key is invalid, or bounds a move, state or output that had no bound in the file.
    pub fn set_limits(&mut self, table: &Value, stage: Option<usize>) -> Result<()> {
        let (mut section, (n, m, p)) = (self.limits.clone(), self.sizes());
        let changes: LimitsSection = parse_value(table, "limits")?;
        section.overlay(&changes);
        let Phase { limits, moves, outputs, .. } =
            Phase::from_limits(&section, vec![0.0; n], vec![0.0; m], p)?;
        let (job, mpc) = (&*self.job, self.feedback.mpc_mut());
        let is_new_bound = |i| is_bounded(&outputs[i]) && !job.bounded_outputs.contains(&i);
        if (0..p).any(is_new_bound)
            || p == 0 && (changes.y_min.is_some() || changes.y_max.is_some())
        {
            let key = if changes.y_min.is_some() { "limits.y_min" } else { "limits.y_max" };
            return Err(create_unconfigured_error()).at_key(key);
        }
        let move_key = if changes.du_min.is_some() { "limits.du_min" } else { "limits.du_max" };
        if !job.has_move_limits && moves.iter().any(is_bounded) {
            return Err(create_unconfigured_error()).at_key(move_key);
        }
        let mut output_ranges = job.bounded_outputs.iter().map(|&i| outputs[i].clone()).enumerate();
        if let Some(stage) = stage {
            if changes.du_min.is_some() || changes.du_max.is_some() {
                return Err(invalid!("is the same at every stage")).at_key(move_key);
            }
            mpc.set_stage_state_limits(stage, limits.states())?;
            mpc.set_stage_input_limits(stage, limits.inputs())?;
            let set_range = |(index, range)| mpc.set_stage_constraint(stage, index, range);
            return Ok(output_ranges.try_for_each(set_range)?);
        }
        mpc.set_limits(&limits)?;
        if job.has_move_limits {
            mpc.set_move_limits(&moves)?;
        }
        output_ranges.try_for_each(|(index, range)| mpc.set_constraint(index, range))?;
        if let Some((_, equilibrium)) = &mut self.targets.set_points {
            equilibrium.set_input_limits(limits.inputs())?;
            self.targets.is_stale = true;
        }
        self.limits = section;
        Ok(())
    }

    /// Changes the range of item `index` of `mpc.constraints`.
    ///
    /// # Errors
    /// If there is no such item or stage, or the range is empty.
    pub fn set_constraint(
        &mut self,
        index: usize,
        range: RangeInclusive<f64>,
        stage: Option<usize>,
    ) -> Result<()> {
        let is_valid = index < self.job.constraint_count;
        check::range("index", index as f64, is_valid, "below the number of `constraints`")?;
        let index = self.job.bounded_outputs.len() + index;
        Ok(match stage {
            Some(stage) => self.mpc_mut().set_stage_constraint(stage, index, range),
            None => self.mpc_mut().set_constraint(index, range),
        }?)
    }

    /// Returns a function that lists a plan's multipliers by kind, with a row for each stage.
    pub fn build_multiplier_reader(
        &self,
    ) -> impl Fn(&Prediction) -> [(&'static str, Matrix); 6] + use<> {
        let (job, (n, m, p)) = (self.job.clone(), self.sizes());
        move |plan| {
            let read = |count, find_limit: &dyn Fn(usize) -> Option<Limit>| {
                Matrix::from_fn(plan.horizon(), count, |stage, i| {
                    find_limit(i).map_or(0.0, |limit| plan.multiplier(stage, limit))
                })
            };
            let (outputs, face_count) =
                (&job.bounded_outputs, job.schedule.at(0).limits.inputs().rows().len());
            let find_output = |i| outputs.iter().position(|&output| output == i);
            let find_constraint = |i| Some(Limit::Constraint(outputs.len() + i));
            [
                ("u", read(m, &|i| Some(Limit::Input(i)))),
                ("f_u", read(face_count, &|i| Some(Limit::Face(i)))),
                ("du", read(m, &|i| job.has_move_limits.then_some(Limit::Move(i)))),
                ("x", read(n, &|i| Some(Limit::State(i)))),
                ("y", read(p, &|i| find_output(i).map(Limit::Constraint))),
                ("constraints", read(job.constraint_count, &find_constraint)),
            ]
        }
    }
}

fn create_unconfigured_error() -> crate::Error {
    invalid!("can change only if given when the controller is built")
}
