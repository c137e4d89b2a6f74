//! The controller of a job, with the models, targets and constraints that it is given at each step.

use lqr_core::vector::add_scaled;
use lqr_core::{Controller, Plant};
use mpc::{DisturbanceEstimate, Equilibrium, Mpc, MpcError, Step};

use super::Job;
use super::feedback::Feedback;
use crate::Result;
use crate::problem::Preview;

pub struct ScheduledController<'a> {
    feedback: Feedback,
    scheduler: Scheduler<'a>,
}

/// Writes a job's schedule and previews into an [`Mpc`].
struct Scheduler<'a> {
    job: &'a Job,
    equilibrium: Option<Equilibrium>,
    /// The first step of the phase that the controller has; `None` if it must be reloaded.
    phase_start: Option<usize>,
    has_new_model: bool,
    /// Whether the job's models, schedule and previews ever change the controller.
    is_time_varying: bool,
    stage_model: Plant,
    terminal_model: Plant,
    affine: Vec<f64>,
    set_points: Vec<f64>,
    targets: (Vec<f64>, Vec<f64>),
}

impl<'a> ScheduledController<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        let (feedback, plant, phase) = (Feedback::new(job)?, job.path.first(), job.schedule.at(0));
        let is_as_built = job.schedule.phases.len() == 1 && job.equilibrium.is_none();
        let scheduler = Scheduler {
            job,
            equilibrium: job.equilibrium.clone(),
            phase_start: is_as_built.then_some(0),
            has_new_model: false,
            is_time_varying: !is_as_built || job.path.frames().len() > 1 || !job.preview.is_empty(),
            stage_model: plant.clone(),
            terminal_model: plant.clone(),
            affine: vec![0.0; plant.states()],
            set_points: vec![0.0; job.outputs.rows()],
            targets: (phase.x_ref.clone(), phase.u_ref.clone()),
        };
        Ok(Self { feedback, scheduler })
    }

    fn mpc_mut(&mut self) -> &mut Mpc {
        self.feedback.mpc_mut()
    }

    /// The input that precedes the next step.
    pub fn previous_input(&mut self) -> &[f64] {
        self.mpc_mut().previous_input()
    }

    /// The state and input targets of the last step.
    pub fn targets(&self) -> &(Vec<f64>, Vec<f64>) {
        &self.scheduler.targets
    }

    /// Looks up the model at the end of the horizon of step `time`.
    pub fn look_up_model(&mut self, time: usize) {
        let job = self.scheduler.job;
        let lead = if job.has_preview(Preview::Models) { self.mpc_mut().horizon() } else { 0 };
        job.path.write_model_at((time + lead) as u64, &mut self.scheduler.terminal_model);
        // A time-varying plant's first step is timed with its factorization, like the later ones.
        let is_first_of_many = time == 0 && job.path.frames().len() > 1;
        let current = self.feedback.mpc().model();
        self.scheduler.has_new_model =
            current != Some(&self.scheduler.terminal_model) || lead > 0 || is_first_of_many;
    }

    /// Solves the Riccati equation of that model, if the terminal weight needs it.
    pub fn solve_terminal(&mut self) -> Result<()> {
        Ok(self.feedback.mpc_mut().solve_terminal(&self.scheduler.terminal_model)?)
    }

    /// Plans from `measurement`: the state, or with an observer the outputs.
    #[inline]
    pub fn step(
        &mut self,
        time: usize,
        plant: &Plant,
        measurement: &[f64],
    ) -> Result<Step<'_>, MpcError> {
        let scheduler = &mut self.scheduler;
        match &mut self.feedback {
            Feedback::State(mpc) => {
                if scheduler.is_time_varying {
                    scheduler.configure(mpc, time, plant, None)?;
                }
                mpc.step(measurement)
            }
            Feedback::Output(controller) => {
                if scheduler.has_new_model {
                    controller.set_estimator_model(plant)?;
                }
                let estimates = !controller.filter().disturbances().is_empty();
                controller.step_with(measurement, |mpc, estimate| {
                    scheduler.configure(mpc, time, plant, estimates.then_some(estimate))
                })
            }
        }
    }
}

impl Scheduler<'_> {
    fn configure(
        &mut self,
        mpc: &mut Mpc,
        time: usize,
        plant: &Plant,
        estimate: Option<&DisturbanceEstimate>,
    ) -> Result<(), MpcError> {
        let job = self.job;
        if self.has_new_model {
            self.load_models(mpc, time, plant)?;
        }
        if job.has_preview(Preview::Disturbances) {
            self.load_disturbances(mpc, time)?;
        }
        let start = job.schedule.at(time).start;
        let previews_change = job.has_preview(Preview::Changes)
            && job.schedule.at(time + mpc.horizon()).start != start;
        let is_new_phase = self.phase_start != Some(start) || previews_change;
        self.phase_start = Some(start).filter(|_| !previews_change);
        if is_new_phase {
            self.load_constraints(mpc, time, previews_change)?;
        }
        if is_new_phase || self.equilibrium.is_some() && (self.has_new_model || estimate.is_some())
        {
            self.load_targets(mpc, time, plant, estimate, previews_change)?;
        }
        Ok(())
    }

    fn load_models(&mut self, mpc: &mut Mpc, time: usize, plant: &Plant) -> Result<(), MpcError> {
        mpc.set_model(&self.terminal_model)?;
        for stage in 0..if self.job.has_preview(Preview::Models) { mpc.horizon() } else { 0 } {
            self.job.path.write_model_at((time + stage) as u64, &mut self.stage_model);
            mpc.set_stage_model(stage, &self.stage_model)?;
        }
        Ok(self.equilibrium.iter_mut().try_for_each(|equilibrium| equilibrium.set_model(plant))?)
    }

    /// Gives each stage the deterministic part of its `w`.
    fn load_disturbances(&mut self, mpc: &mut Mpc, time: usize) -> Result<(), MpcError> {
        (0..mpc.horizon()).try_for_each(|stage| {
            self.job.noise.write_predictable_part((time + stage) as u64, &mut self.affine);
            add_scaled(&mut self.affine, 1.0, &self.job.schedule.at(time + stage).load);
            mpc.set_stage_affine(stage, &self.affine)
        })
    }

    /// With `is_previewed`, input `k` and state `k` get the constraints of step `time + k`.
    fn load_constraints(
        &mut self,
        mpc: &mut Mpc,
        time: usize,
        is_previewed: bool,
    ) -> Result<(), MpcError> {
        let (job, current) = (self.job, self.job.schedule.at(time));
        mpc.set_limits(&current.limits)?;
        if job.has_move_limits {
            mpc.set_move_limits(&current.moves)?;
        }
        for (index, &output) in job.bounded_outputs.iter().enumerate() {
            mpc.set_constraint(index, current.outputs[output].clone())?;
        }
        for stage in 0..if is_previewed { mpc.horizon() } else { 0 } {
            let next = job.schedule.at(time + stage + 1);
            if next.start != current.start {
                mpc.set_stage_input_limits(stage, job.schedule.at(time + stage).limits.inputs())?;
                mpc.set_stage_state_limits(stage, next.limits.states())?;
                for (index, &output) in job.bounded_outputs.iter().enumerate() {
                    mpc.set_stage_constraint(stage, index, next.outputs[output].clone())?;
                }
            }
        }
        Ok(())
    }

    fn load_targets(
        &mut self,
        mpc: &mut Mpc,
        time: usize,
        plant: &Plant,
        estimate: Option<&DisturbanceEstimate>,
        is_previewed: bool,
    ) -> Result<(), MpcError> {
        if !is_previewed {
            self.compute_targets(time, plant, estimate)?;
            return mpc.set_targets(&self.targets.0, &self.targets.1);
        }
        // In reverse order, which leaves the current targets in `targets`.
        let mut phase_start = None;
        for stage in (0..=mpc.horizon()).rev() {
            let start = self.job.schedule.at(time + stage).start;
            if phase_start.replace(start) != Some(start) {
                self.compute_targets(time + stage, plant, estimate)?;
            }
            mpc.set_stage_targets(stage, &self.targets.0, &self.targets.1)?;
        }
        Ok(())
    }

    fn compute_targets(
        &mut self,
        time: usize,
        plant: &Plant,
        estimate: Option<&DisturbanceEstimate>,
    ) -> Result<(), MpcError> {
        let (job, phase) = (self.job, self.job.schedule.at(time));
        let mut targets = (&phase.x_ref[..], &phase.u_ref[..]);
        if let (Some(equilibrium), Some(y_ref)) = (&mut self.equilibrium, &phase.y_ref) {
            self.affine.copy_from_slice(&job.affine);
            self.set_points.copy_from_slice(y_ref);
            job.add_operating_offset(plant, &mut self.affine);
            if job.has_preview(Preview::Disturbances) {
                add_scaled(&mut self.affine, 1.0, &phase.load);
            }
            if let Some(estimate) = estimate {
                add_scaled(&mut self.affine, 1.0, &estimate.on_state);
                add_scaled(&mut self.set_points, -1.0, &estimate.on_output);
            }
            equilibrium.set_input_limits(phase.limits.inputs())?;
            targets = equilibrium.solve(&self.set_points, &self.affine, &phase.u_ref)?;
        }
        self.targets.0.copy_from_slice(targets.0);
        self.targets.1.copy_from_slice(targets.1);
        Ok(())
    }
}
