//! The validated closed loop that a problem file describes.

use bench_suite::{Noise, PlantPath};
use lqr_core::vector::add_scaled;
use lqr_core::{Cost, Matrix, Plant, check};
use mpc::{Constraint, Equilibrium, Mpc, MpcBuilder, MpcError, Term, Terminal};
use sysid::KalmanFilter;

use super::schedule::{Schedule, is_bounded};
use crate::error::invalid;
use crate::problem::{
    Change, KeyContext, MpcSection, NumericValue, Preview, Problem, commands, require_key,
};
use crate::{Document, Result};

const DEFAULT_STEPS: usize = 100;
/// The maximum number of values in the trace.
const MAX_TRACE_VALUES: u64 = 20_000_000;

/// A plant, its controller and the schedule of a closed-loop simulation.
pub struct Job {
    /// The number of steps to simulate.
    pub steps: usize,
    pub(super) seed: u64,
    pub(super) path: PlantPath,
    pub(super) initial_state: Vec<f64>,
    /// `w[t]`, and the constant in it that the controller knows.
    pub(super) noise: Noise,
    pub(super) affine: Vec<f64>,
    pub(super) operating_point: (Vec<f64>, Vec<f64>),
    pub(super) dead_times: Vec<usize>,
    pub(super) initial_input: Option<Vec<f64>>,
    pub(super) cost: Cost,
    pub(super) move_weight: Option<Matrix>,
    pub(super) terms: Vec<Term>,
    pub(super) schedule: Schedule,
    /// `C`, with no rows if there are no outputs.
    pub(super) outputs: Matrix,
    /// The outputs that have limits; these are the first constraints.
    pub(super) bounded_outputs: Vec<usize>,
    pub(super) constraint_count: usize,
    pub(super) has_move_limits: bool,
    pub(super) has_move_blocks: bool,
    pub(super) is_soft: bool,
    pub(super) equilibrium: Option<Equilibrium>,
    pub(super) observer: Option<Observer>,
    pub(super) preview: Vec<Preview>,
    /// The parts of the file that have no effect.
    pub(super) notes: Vec<String>,
    pub(super) builder: Option<MpcBuilder>,
}

/// The state observer, and the simulated noise of its sensors.
pub(super) struct Observer {
    pub(super) filter: KalmanFilter,
    pub(super) sensor_noise: Noise,
}

impl Job {
    /// Reads and validates the job of `document`.
    ///
    /// # Errors
    /// If a key is missing, invalid, or one that `mpc` cannot honour.
    pub fn read(document: &Document) -> Result<Self> {
        document.read_problem(&commands::MPC, Self::from_problem)
    }

    pub(super) fn from_problem(problem: &Problem) -> Result<Self> {
        let (section, plant) = (require_key(&problem.mpc, "mpc")?, problem.plant.read_model()?);
        let (n, m) = (plant.states(), plant.inputs());
        let outputs = read_outputs(problem, section, n)?;
        let steps = read_steps(section, n + m + outputs.rows())?;
        let x_op = NumericValue::to_vector_or_zero(&section.x_op, n).at_key("mpc.x_op")?;
        let u_op = NumericValue::to_vector_or_zero(&section.u_op, m).at_key("mpc.u_op")?;
        let schedule = Schedule::read(problem, section, (&x_op, &u_op), outputs.rows())?;
        let phases = || schedule.phases.iter();
        let observer = section.observer.as_ref().map(|observer| -> Result<_> {
            let filter = observer.read(&plant, &outputs, &x_op)?;
            let sensor_noise = Noise::gaussian(observer.sensor_noise(outputs.rows())?)?;
            Ok(Observer { filter, sensor_noise })
        });
        let equilibrium = section.y_ref.as_ref().map(|_| -> Result<_> {
            let inputs = schedule.at(0).limits.inputs();
            Ok(Equilibrium::new(&plant, &outputs)?.with_input_limits(inputs)?)
        });
        let terms = section.terms.iter().enumerate();
        let terms =
            terms.map(|(index, term)| term.read(n, m).at_key(&format!("mpc.terms[{index}]")));
        let mut job = Self {
            steps,
            seed: section.seed.unwrap_or(1),
            path: problem.plant.read_path(steps.saturating_add(section.horizon) as u64)?,
            initial_state: if problem.plant.x0.is_some() {
                problem.plant.read_initial_state(n)?
            } else {
                x_op.clone()
            },
            noise: problem.plant.read_noise(Matrix::zeros(n, n))?,
            affine: NumericValue::to_vector_or_zero(&problem.plant.affine, n)
                .at_key("plant.affine")?,
            dead_times: read_dead_times(&section.dead_time, m).at_key("mpc.dead_time")?,
            initial_input: section
                .u0
                .as_ref()
                .map(|u0| u0.to_vector(m))
                .transpose()
                .at_key("mpc.u0")?,
            cost: problem.cost.read_weights(n, m)?,
            move_weight: problem.cost.read_move_weight(m)?,
            terms: terms.collect::<Result<_>>()?,
            bounded_outputs: (0..outputs.rows())
                .filter(|&i| phases().any(|phase| is_bounded(&phase.outputs[i])))
                .collect(),
            constraint_count: section.constraints.len(),
            notes: note_unreached_changes(section, steps).into_iter().collect(),
            has_move_limits: phases().any(|phase| phase.moves.iter().any(is_bounded)),
            has_move_blocks: section.move_blocks.is_some() || section.control_horizon.is_some(),
            is_soft: section.soft.penalty().at_key("mpc")?.is_some(),
            equilibrium: equilibrium.transpose().in_table("mpc")?,
            observer: observer.transpose().at_key("mpc.observer")?,
            preview: section.preview.clone(),
            builder: None,
            operating_point: (x_op, u_op),
            schedule,
            outputs,
        };
        job.builder = Some(job.configure_builder(problem, section)?);
        Ok(job)
    }

    fn configure_builder(&self, problem: &Problem, section: &MpcSection) -> Result<MpcBuilder> {
        let (first, (n, m)) = (self.schedule.at(0), (self.cost.states(), self.cost.inputs()));
        let (limits, softness) =
            (self.schedule.get_initial_limits()?, section.soft.penalty().at_key("mpc")?);
        let ends = limits.states().lower().iter().chain(limits.states().upper());
        let can_soften = ends.copied().any(f64::is_finite) || !self.bounded_outputs.is_empty();
        if softness.is_some() && !can_soften && self.constraint_count > 0 {
            let cause =
                "no state or output has a limit; each of `constraints` takes its own `soft`";
            return Err(invalid!("{cause}")).at_key("mpc.soft");
        }
        let mut builder = Mpc::builder(self.path.first(), &self.cost)
            .horizon(section.horizon)
            .limits(&limits)
            .terminal(
                problem.cost.read_terminal_weight(n)?.map_or(Terminal::Riccati, Terminal::Weight),
            )
            .targets(&first.x_ref, &first.u_ref)
            .affine(&self.affine)
            .dead_times(&self.dead_times)
            .budget(section.budget.unwrap_or(usize::MAX));
        builder = section.move_blocks.as_deref().into_iter().fold(builder, MpcBuilder::move_blocks);
        builder = section.control_horizon.into_iter().fold(builder, MpcBuilder::control_horizon);
        if section.shrinking {
            builder = builder.shrinking();
        }
        if section.x_op.is_some() || section.u_op.is_some() {
            builder = builder.operating_point(&self.operating_point.0, &self.operating_point.1);
        }
        if self.has_move_limits {
            builder = builder.move_limits(&first.moves);
        }
        builder = softness.into_iter().fold(builder, MpcBuilder::soft_states);
        builder = self.move_weight.iter().fold(builder, MpcBuilder::move_weight);
        builder = self.terms.iter().cloned().fold(builder, MpcBuilder::term);
        let rows = self.outputs.to_rows();
        for &i in &self.bounded_outputs {
            builder = builder.constraint(
                section.soft.apply(Constraint::output(&rows[i], first.outputs[i].clone()))?,
            );
        }
        for (index, keys) in section.constraints.iter().enumerate() {
            builder =
                builder.constraint(keys.read(n, m).at_key(&format!("mpc.constraints[{index}]"))?);
        }
        Ok(builder)
    }

    pub(super) fn has_preview(&self, kind: Preview) -> bool {
        self.preview.contains(&kind)
    }

    /// Adds `x̄ − Ax̄ − Bū`, which makes the operating point an equilibrium of `plant`.
    pub(super) fn add_operating_offset(&self, plant: &Plant, affine: &mut [f64]) {
        let (state, input) = &self.operating_point;
        add_scaled(affine, 1.0, state);
        plant.a().add_mul_vec(-1.0, state, affine);
        plant.b().add_mul_vec(-1.0, input, affine);
    }

    /// Builds the controller for step 0.
    ///
    /// # Errors
    /// If the settings are invalid or too large, or the Riccati terminal weight does not exist.
    pub fn build_controller(&self) -> Result<Mpc> {
        let built = require_key(&self.builder, "mpc")?.clone().build();
        built.or_else(|error| match error {
            MpcError::Problem(error) => Err(error).in_table("mpc"),
            error => Err(error).at_key("cost"),
        })
    }
}

/// A note on the changes that neither the simulation nor a preview reaches.
fn note_unreached_changes(section: &MpcSection, steps: usize) -> Option<String> {
    let last_reached = match (section.preview.is_empty(), section.shrinking) {
        (true, _) => steps - 1,
        (false, true) => section.horizon,
        (false, false) => (steps - 1).saturating_add(section.horizon),
    };
    let previews = |change: &Change| {
        section.preview.contains(&Preview::Changes)
            || section.preview.contains(&Preview::Disturbances) && change.load.is_some()
    };
    let is_reached =
        |change: &Change| change.t < steps || change.t <= last_reached && previews(change);
    let (index, change) =
        section.changes.iter().enumerate().find(|(_, change)| !is_reached(change))?;
    Some(format!(
        "`mpc.changes[{index}]` has no effect: its `t` is {}, and the last step is {}.",
        change.t,
        steps - 1
    ))
}

/// A file from `identify` has its outputs as its first states.
fn read_outputs(problem: &Problem, section: &MpcSection, states: usize) -> Result<Matrix> {
    if let Some(outputs) = &section.outputs {
        let outputs = outputs.to_matrix_with_rows(usize::from(states > 1)).at_key("mpc.outputs")?;
        check::matrix("outputs", &outputs, outputs.rows(), states).in_table("mpc")?;
        return Ok(outputs);
    }
    let limits =
        |limits: &crate::problem::LimitsSection| limits.y_min.is_some() || limits.y_max.is_some();
    let is_limited =
        limits(&problem.limits) || section.changes.iter().any(|change| limits(&change.limits));
    let count = match &problem.signals {
        _ if !is_limited && section.y_ref.is_none() && section.observer.is_none() => 0,
        Some(signals) => signals.read_names()?.1.len(),
        None => {
            return Err(invalid!(
                "this key is missing, and output limits, set points and observers need it"
            ))
            .at_key("mpc.outputs");
        }
    };
    Ok(Matrix::from_fn(count, states, |i, j| f64::from(i == j)))
}

fn read_steps(section: &MpcSection, signals: usize) -> Result<usize> {
    let steps = section.steps.unwrap_or(if section.shrinking {
        section.horizon.max(1)
    } else {
        DEFAULT_STEPS
    });
    check::count("steps", steps as u64, (MAX_TRACE_VALUES / signals as u64).min(1_000_000))
        .in_table("mpc")?;
    let fits = !section.shrinking || steps <= section.horizon;
    check::range("steps", steps as f64, fits, "at most the horizon, which shrinks")
        .in_table("mpc")?;
    Ok(steps)
}

fn read_dead_times(value: &Option<NumericValue>, inputs: usize) -> Result<Vec<usize>> {
    let to_step_count = |steps: f64| {
        check::range(
            "dead_time",
            steps,
            steps >= 0.0 && steps.fract() == 0.0,
            "a whole number of steps",
        )?;
        check::dimension("dead_time", (steps as usize).max(1))?;
        Ok(steps as usize)
    };
    NumericValue::to_vector_or_zero(value, inputs)?.into_iter().map(to_step_count).collect()
}
