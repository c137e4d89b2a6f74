//! The targets of an [`OnlineMpc`](super::OnlineMpc), which may vary along the horizon.

use lqr_core::vector::add_scaled;
use lqr_core::{Plant, ProblemError, check};
use mpc::{DisturbanceEstimate, Equilibrium, Mpc, MpcError};

use super::Job;

/// A vector for each stage. The last is held to the end of the horizon.
#[derive(Clone)]
pub struct StageRows {
    values: Vec<f64>,
    width: usize,
}

impl StageRows {
    pub fn from_row(row: &[f64]) -> Self {
        Self { values: row.to_vec(), width: row.len() }
    }

    pub fn validate(&self, name: &'static str, rows: &[f64]) -> Result<(), ProblemError> {
        check::vector(name, rows, rows.len().max(1).next_multiple_of(self.width))
    }

    /// `rows` must be valid.
    pub fn assign(&mut self, rows: &[f64]) {
        rows.clone_into(&mut self.values);
    }

    pub fn row_count(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn get_row(&self, stage: usize) -> &[f64] {
        &self.values[stage.min(self.row_count() - 1) * self.width..][..self.width]
    }
}

#[derive(Clone)]
pub struct OnlineTargets {
    pub x_ref: StageRows,
    pub u_ref: StageRows,
    /// With set points, the state and input targets are the steady state for them.
    pub set_points: Option<(StageRows, Equilibrium)>,
    pub affine: StageRows,
    /// Whether the controller has yet to get a change.
    pub is_stale: bool,
    steady_affine: Vec<f64>,
    steady_outputs: Vec<f64>,
}

impl OnlineTargets {
    pub fn new(job: &Job) -> Self {
        let phase = job.schedule.at(0);
        let y_ref = phase.y_ref.as_deref().map(StageRows::from_row);
        Self {
            x_ref: StageRows::from_row(&phase.x_ref),
            u_ref: StageRows::from_row(&phase.u_ref),
            is_stale: y_ref.is_some(),
            set_points: y_ref.zip(job.equilibrium.clone()),
            affine: StageRows::from_row(&job.affine),
            steady_affine: job.affine.clone(),
            steady_outputs: vec![0.0; job.outputs.rows()],
        }
    }

    /// Gives `mpc` the targets, if they have changed or depend on the new `estimate`.
    #[inline]
    pub fn load(
        &mut self,
        mpc: &mut Mpc,
        (job, plant): (&Job, &Plant),
        estimate: Option<&DisturbanceEstimate>,
    ) -> Result<(), MpcError> {
        if !(self.is_stale || estimate.is_some() && self.set_points.is_some()) {
            return Ok(());
        }
        let state_rows = self.set_points.as_ref().map_or(&self.x_ref, |(y_ref, _)| y_ref);
        let last = (state_rows.row_count().max(self.u_ref.row_count()) - 1).min(mpc.horizon());
        let (x_ref, u_ref) = self.compute_targets(last, job, plant, estimate)?;
        mpc.set_targets(x_ref, u_ref)?;
        for stage in 0..last {
            let (x_ref, u_ref) = self.compute_targets(stage, job, plant, estimate)?;
            mpc.set_stage_targets(stage, x_ref, u_ref)?;
        }
        self.is_stale = false;
        Ok(())
    }

    fn compute_targets(
        &mut self,
        stage: usize,
        job: &Job,
        plant: &Plant,
        estimate: Option<&DisturbanceEstimate>,
    ) -> Result<(&[f64], &[f64]), ProblemError> {
        let u_ref = self.u_ref.get_row(stage);
        let Some((y_ref, equilibrium)) = &mut self.set_points else {
            return Ok((self.x_ref.get_row(stage), u_ref));
        };
        self.steady_outputs.copy_from_slice(y_ref.get_row(stage));
        self.steady_affine.copy_from_slice(self.affine.get_row(stage));
        job.add_operating_offset(plant, &mut self.steady_affine);
        if let Some(estimate) = estimate {
            add_scaled(&mut self.steady_affine, 1.0, &estimate.on_state);
            add_scaled(&mut self.steady_outputs, -1.0, &estimate.on_output);
        }
        equilibrium.solve(&self.steady_outputs, &self.steady_affine, u_ref)
    }
}
