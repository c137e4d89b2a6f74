//! The stored form of the options.

use lqr_core::{Cost, GainSchedule, Limits, Matrix, Plant, Polytope, ProblemError};
use meta::LearnedPrior;
use serde::{Deserialize, Serialize};
use sysid::Parameterization;

use crate::state_feedback::{Adaptive, AdaptiveBuilder};

/// The nonzero `(row, column, value)` of a matrix.
type SparseMatrix = Vec<(usize, usize, f64)>;
/// A lower and an upper bound; `None` is infinite.
type Bounds = (Option<f64>, Option<f64>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredOptions {
    cost: Cost,
    state_bounds: Vec<Bounds>,
    input_bounds: Vec<Bounds>,
    input_rows: Vec<(Vec<f64>, f64)>,
    horizon: usize,
    forecast_horizon: usize,
    gains: Vec<(u64, Matrix)>,
    nominal_model: Option<Plant>,
    /// The offset, and the basis matrix of each parameter.
    parameterization: Option<(Plant, Vec<SparseMatrix>)>,
    prior: Option<LearnedPrior>,
    seed: u64,
}

fn list_bounds(set: &Polytope) -> Vec<Bounds> {
    let to_option = |bound: &f64| bound.is_finite().then_some(*bound);
    set.lower().iter().map(to_option).zip(set.upper().iter().map(to_option)).collect()
}

fn list_basis(family: &Parameterization) -> Vec<SparseMatrix> {
    let (offset, count) = (family.offset().theta(), family.parameters());
    let list_entries = |parameter: usize| {
        let unit: Vec<f64> = (0..count).map(|k| f64::from(k == parameter)).collect();
        let mut theta = offset.clone();
        family.write_theta(&unit, &mut theta);
        theta.add_scaled(-1.0, &offset);
        let indices = (0..theta.cols()).flat_map(|j| (0..theta.rows()).map(move |i| (i, j)));
        indices.map(|(i, j)| (i, j, theta[(i, j)])).filter(|entry| entry.2 != 0.0).collect()
    };
    (0..count).map(list_entries).collect()
}

fn build_parameterization(
    offset: Plant,
    basis: &[SparseMatrix],
) -> Result<Parameterization, ProblemError> {
    let (n, m) = (offset.states(), offset.inputs());
    lqr_core::check::dimension("entries of [A B]", n * (n + m))?;
    lqr_core::check::dimension("basis", basis.len())?;
    let build_plant = |entries: &SparseMatrix| {
        let get_entry = |i, j| entries.iter().find(|e| (e.0, e.1) == (i, j)).map_or(0.0, |e| e.2);
        Plant::new(
            Matrix::from_fn(n, n, get_entry),
            Matrix::from_fn(n, m, |i, j| get_entry(i, n + j)),
        )
    };
    Parameterization::new(offset, &basis.iter().map(build_plant).collect::<Result<Vec<_>, _>>()?)
}

impl StoredOptions {
    pub fn new(controller: &Adaptive) -> Self {
        let options = &controller.options;
        let (mut gains, mut step) = (Vec::new(), 0);
        while let Some(Ok(schedule)) = options.gains.as_ref().filter(|_| step < u64::MAX) {
            let (gain, next_step) = schedule.at(step);
            gains.push((std::mem::replace(&mut step, next_step), gain.clone()));
        }
        Self {
            cost: options.cost.clone(),
            state_bounds: list_bounds(options.limits.states()),
            input_bounds: list_bounds(options.limits.inputs()),
            input_rows: options
                .limits
                .inputs()
                .rows()
                .map(|(row, bound)| (row.to_vec(), bound))
                .collect(),
            horizon: options.horizon,
            forecast_horizon: options.forecast_horizon,
            gains,
            nominal_model: options.nominal_model.clone(),
            parameterization: options
                .parameterization
                .as_ref()
                .map(|family| (family.offset().clone(), list_basis(family))),
            prior: controller.prior().cloned(),
            seed: options.seed,
        }
    }

    pub fn build_controller(self) -> Result<Adaptive, ProblemError> {
        let to_ranges = |bounds: &[Bounds]| -> Vec<_> {
            let to_range = |&(lower, upper): &Bounds| {
                lower.unwrap_or(f64::NEG_INFINITY)..=upper.unwrap_or(f64::INFINITY)
            };
            bounds.iter().map(to_range).collect()
        };
        let mut inputs = Polytope::boxed(&to_ranges(&self.input_bounds))?;
        if !self.input_rows.is_empty() {
            let (rows, bounds): (Vec<_>, Vec<_>) = self.input_rows.into_iter().unzip();
            inputs = inputs.with_rows(Matrix::from_rows(&rows)?, &bounds)?;
        }
        let limits = Limits::free(self.cost.states(), self.cost.inputs()).with_inputs(inputs)?;
        let parameterization =
            self.parameterization.map(|(offset, basis)| build_parameterization(offset, &basis));
        AdaptiveBuilder {
            limits: limits.with_states(&to_ranges(&self.state_bounds))?,
            horizon: self.horizon,
            forecast_horizon: self.forecast_horizon,
            gains: (!self.gains.is_empty()).then(|| GainSchedule::new(self.gains)),
            nominal_model: self.nominal_model,
            parameterization: parameterization.transpose()?,
            prior: self.prior,
            seed: self.seed,
            ..Adaptive::builder(&self.cost)
        }
        .build()
    }
}
