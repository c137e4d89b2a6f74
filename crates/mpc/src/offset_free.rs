//! Output feedback without steady-state offset: a disturbance observer, a target calculation, and MPC.

use lqr_core::vector::add_scaled;
use lqr_core::{Plant, check};
use sysid::KalmanFilter;

use crate::constraint::StageRange;
use crate::error::{check_configured, check_index};
use crate::{Equilibrium, Mpc, MpcError, Step};

/// An [`Mpc`] that is fed by a [`KalmanFilter`] instead of the state.
///
/// Each step updates the filter, adds the estimated disturbances to the prediction model, moves the
/// targets to the steady state at which the outputs equal their set points, and plans from the
/// estimated state. With one disturbance per output, a constant load or model error leaves no offset
/// while the constraints admit the set points. Steps allocate nothing.
///
/// ```
/// use mpc::lqr_core::{Cost, Matrix, Plant};
/// use mpc::sysid::{Disturbances, KalmanFilter};
/// use mpc::{Mpc, OffsetFreeMpc};
///
/// let model = Plant::new([[0.9]], [[0.1]])?;
/// let (on_state, on_output) = (model.b().clone(), Matrix::zeros(1, 1));
/// let load = Disturbances { on_state, on_output, noise: Matrix::identity(1) };
/// let filter = KalmanFilter::builder(&model, [[1.0]]).disturbances(load).build()?;
/// let mpc = Mpc::builder(&model, &Cost::identity(1, 1)).build()?;
/// let mut controller = OffsetFreeMpc::new(mpc, filter)?.with_output_targets(&[2.0], &[0.0])?;
///
/// // The true plant has another gain, and a load.
/// let mut y = 0.0;
/// for _ in 0..300 {
///     y = 0.9 * y + 0.13 * controller.step(&[y])?.input()[0] - 0.05;
/// }
/// assert!((y - 2.0).abs() < 1e-6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct OffsetFreeMpc {
    mpc: Mpc,
    filter: KalmanFilter,
    /// The filter's model from the next step on.
    plant: Plant,
    targets: Option<OutputTargets>,
    /// The row of each linked constraint within a time step, and the index of its output.
    output_rows: Vec<(usize, usize)>,
    estimate: DisturbanceEstimate,
    /// The known affine term of the last step, and the input that acted on the plant during it.
    affine: Vec<f64>,
    applied_input: Vec<f64>,
    has_stepped: bool,
}

/// The estimated disturbances, as constants in `x' = Ax + Bu + on_state` and `y = Cx + on_output`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the equations define the fields")]
pub struct DisturbanceEstimate {
    pub on_state: Vec<f64>,
    pub on_output: Vec<f64>,
}

#[derive(Debug, Clone)]
struct OutputTargets {
    equilibrium: Equilibrium,
    y_ref: Vec<f64>,
    u_ref: Vec<f64>,
    /// `y_ref` minus the output disturbance, and the affine term plus the state disturbance.
    set_points: Vec<f64>,
    affine: Vec<f64>,
}

impl OffsetFreeMpc {
    /// Joins a controller and a filter for the same plant. The targets stay those of `mpc`.
    ///
    /// # Errors
    /// If the filter's plant has other dimensions.
    pub fn new(mpc: Mpc, mut filter: KalmanFilter) -> Result<Self, MpcError> {
        filter.set_model(&mpc.plant)?;
        let (n, m, p) = (mpc.layout.states, mpc.layout.inputs, filter.output_matrix().rows());
        Ok(Self {
            plant: mpc.plant.clone(),
            targets: None,
            output_rows: Vec::new(),
            estimate: DisturbanceEstimate { on_state: vec![0.0; n], on_output: vec![0.0; p] },
            affine: vec![0.0; n],
            applied_input: vec![0.0; m],
            has_stepped: false,
            mpc,
            filter,
        })
    }

    /// Tracks the set points `y_ref`. Redundant inputs settle nearest to `u_ref`, within their limits.
    ///
    /// # Errors
    /// If an argument is malformed, or the steady gain from inputs to outputs has not full rank.
    pub fn with_output_targets(mut self, y_ref: &[f64], u_ref: &[f64]) -> Result<Self, MpcError> {
        let equilibrium = Equilibrium::new(&self.plant, self.filter.output_matrix())?;
        self.targets = Some(OutputTargets {
            equilibrium: equilibrium.with_input_limits(self.mpc.fallback.input_set())?,
            y_ref: self.estimate.on_output.clone(),
            u_ref: self.applied_input.clone(),
            set_points: self.estimate.on_output.clone(),
            affine: self.affine.clone(),
        });
        self.set_output_targets(y_ref, u_ref)?;
        Ok(self)
    }

    /// Declares that the controller's constraint `constraint` bounds the measured output `output`, so
    /// that its prediction includes that output's estimated disturbance.
    ///
    /// # Errors
    /// If either index is out of range, or the constraint is not a [`Constraint::output`](crate::Constraint::output).
    pub fn with_output_constraint(
        mut self,
        constraint: usize,
        output: usize,
    ) -> Result<Self, MpcError> {
        check_index("constraint", constraint, self.mpc.layout.constraint_rows.len())?;
        check_index("output", output, self.estimate.on_output.len())?;
        let (stage_range, row) = self.mpc.layout.constraint_rows[constraint];
        let expected = "the index of an output constraint";
        check::range("constraint", constraint as f64, stage_range == StageRange::Output, expected)?;
        self.output_rows.push((row, output));
        Ok(self)
    }

    /// Changes the arguments of [`with_output_targets`](Self::with_output_targets).
    ///
    /// # Errors
    /// If that was not called, or an argument is malformed.
    pub fn set_output_targets(&mut self, y_ref: &[f64], u_ref: &[f64]) -> Result<(), MpcError> {
        check_configured("with_output_targets", self.targets.is_some())?;
        check::vector("y_ref", y_ref, self.estimate.on_output.len())?;
        check::vector("u_ref", u_ref, self.applied_input.len())?;
        if let Some(targets) = &mut self.targets {
            targets.y_ref.copy_from_slice(y_ref);
            targets.u_ref.copy_from_slice(u_ref);
        }
        Ok(())
    }

    /// Estimates and plans with `plant` from the next step on.
    ///
    /// # Errors
    /// As [`Mpc::set_model`] and [`Equilibrium::set_model`].
    pub fn set_model(&mut self, plant: &Plant) -> Result<(), MpcError> {
        self.mpc.solve_terminal(plant)?;
        self.set_estimator_model(plant)?;
        self.mpc.set_model(plant)
    }

    /// Sets the model of the filter and the target calculation alone, for a caller who gives the
    /// controller a model for each stage.
    ///
    /// # Errors
    /// As [`Equilibrium::set_model`].
    pub fn set_estimator_model(&mut self, plant: &Plant) -> Result<(), MpcError> {
        plant.check_size(self.plant.states(), self.plant.inputs())?;
        self.targets.iter_mut().try_for_each(|targets| targets.equilibrium.set_model(plant))?;
        self.plant.copy_from(plant);
        Ok(())
    }

    /// The controller.
    pub fn mpc(&self) -> &Mpc {
        &self.mpc
    }

    /// The controller, to change its constraints or weights or to
    /// [set the applied input](Mpc::set_previous_input), which the filter then uses too.
    pub fn mpc_mut(&mut self) -> &mut Mpc {
        &mut self.mpc
    }

    /// The filter, with the estimate of the last step.
    pub fn filter(&self) -> &KalmanFilter {
        &self.filter
    }

    /// Plans from the measured `outputs`. One that is not finite counts as missing.
    ///
    /// # Errors
    /// If `outputs` has the wrong length, in which case nothing changes, or the estimate overflows.
    pub fn step(&mut self, outputs: &[f64]) -> Result<Step<'_>, MpcError> {
        self.step_with(outputs, |_, _| Ok(()))
    }

    /// As [`step`](Self::step), and calls `configure` between the estimation and the solve, where it
    /// can set previews that depend on the new estimate.
    ///
    /// # Errors
    /// Also those of `configure`.
    pub fn step_with(
        &mut self,
        outputs: &[f64],
        configure: impl FnOnce(&mut Mpc, &DisturbanceEstimate) -> Result<(), MpcError>,
    ) -> Result<Step<'_>, MpcError> {
        check::length("outputs", outputs.len(), self.estimate.on_output.len())?;
        if std::mem::take(&mut self.has_stepped) {
            self.mpc.write_applied_input(&mut self.applied_input);
            self.filter.predict(&self.applied_input, &self.affine)?;
        }
        self.filter.set_model(&self.plant)?;
        self.filter.correct(outputs)?;
        let estimate = &mut self.estimate;
        self.filter.write_disturbance_effects(&mut estimate.on_state, &mut estimate.on_output);
        self.mpc.references.write_known_affine(&self.mpc.layout, &self.plant, &mut self.affine);
        if let Some(targets) = &mut self.targets {
            targets.set_points.copy_from_slice(&targets.y_ref);
            add_scaled(&mut targets.set_points, -1.0, &estimate.on_output);
            targets.affine.copy_from_slice(&self.affine);
            add_scaled(&mut targets.affine, 1.0, &estimate.on_state);
            targets.equilibrium.set_input_limits(self.mpc.fallback.input_set())?;
            let (x_ref, u_ref) =
                targets.equilibrium.solve(&targets.set_points, &targets.affine, &targets.u_ref)?;
            self.mpc.set_targets(x_ref, u_ref)?;
        }
        configure(&mut self.mpc, estimate)?;
        // `configure` may have changed the known affine term.
        self.mpc.references.write_known_affine(&self.mpc.layout, &self.plant, &mut self.affine);
        if !self.filter.disturbances().is_empty() {
            let offsets =
                self.output_rows.iter().map(|&(row, output)| (row, estimate.on_output[output]));
            self.mpc.references.set_disturbances(&estimate.on_state, offsets);
        }
        self.has_stepped = true;
        self.mpc.step(self.filter.state())
    }
}
