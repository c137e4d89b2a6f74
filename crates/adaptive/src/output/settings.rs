//! The weights, constraints and hardware description, and their validation.

use std::ops::RangeInclusive;

use lqr_core::check::{self, MAX_ENTRY};
use lqr_core::{Matrix, Polytope, ProblemError};
use nonstat::Forecaster;
use serde::{Deserialize, Serialize};

use super::OutputController;

const MAX_CONSTRAINT_ROWS: u64 = 100;

/// A closed interval. An unbounded side is `±MAX_ENTRY`, since JSON has no infinity.
pub(super) type Bounds = [f64; 2];
pub(super) const UNBOUNDED: Bounds = [-MAX_ENTRY, MAX_ENTRY];

pub(super) fn to_bounds(range: &RangeInclusive<f64>) -> Bounds {
    [range.start(), range.end()].map(|end| end.clamp(-MAX_ENTRY, MAX_ENTRY))
}

/// Part of the stored schema: see [`OutputSnapshot`](super::OutputSnapshot).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    pub output_weight: Matrix,
    pub input_weight: Matrix,
    pub move_weight: Matrix,
    pub input_limits: Vec<Bounds>,
    /// The rows of `Fu ≤ b`.
    pub input_constraints: Vec<(Vec<f64>, f64)>,
    pub move_limits: Vec<Bounds>,
    pub output_limits: Vec<Bounds>,
    pub disturbance_count: usize,
    pub excitation_limits: Vec<f64>,
    pub sensor_ranges: Vec<Bounds>,
    pub fail_safe_input: Option<Vec<f64>>,
    /// Zero for a continuous actuator.
    pub input_steps: Vec<f64>,
    pub min_on_samples: Vec<u32>,
    pub min_off_samples: Vec<u32>,
}

impl Settings {
    pub fn new(output_weight: Matrix, input_limits: Vec<Bounds>) -> Self {
        let (m, p) = (input_limits.len(), output_weight.rows());
        Self {
            output_weight,
            input_weight: Matrix::zeros(m, m),
            move_weight: Matrix::zeros(m, m),
            input_limits,
            input_constraints: Vec::new(),
            move_limits: vec![UNBOUNDED; m],
            output_limits: vec![UNBOUNDED; p],
            disturbance_count: 0,
            excitation_limits: vec![MAX_ENTRY; m],
            sensor_ranges: vec![UNBOUNDED; p],
            fail_safe_input: None,
            input_steps: vec![0.0; m],
            min_on_samples: vec![0; m],
            min_off_samples: vec![0; m],
        }
    }

    /// The numbers of inputs and of outputs.
    pub fn size(&self) -> (usize, usize) {
        (self.input_limits.len(), self.output_weight.rows())
    }

    /// The width of an input's range, or 1 if that is zero.
    pub fn get_span(&self, input: usize) -> f64 {
        let [low, high] = self.input_limits[input];
        if high > low { high - low } else { 1.0 }
    }

    /// Validates every field, and returns the set of feasible inputs.
    pub fn validate(&self) -> Result<Polytope, ProblemError> {
        let ((m, p), max_count) = (self.size(), Forecaster::MAX_SIGNALS as u64);
        check::count("inputs", m as u64, max_count)?;
        check::count("outputs", p as u64, max_count)?;
        check::count("disturbances", self.disturbance_count.max(1) as u64, max_count)?;
        check::semidefinite("q", &self.output_weight, p)?;
        check::semidefinite("r", &self.input_weight, m)?;
        check::semidefinite("r_rate", &self.move_weight, m)?;
        validate_input_limits(self.input_limits.iter().copied(), m)?;
        validate_move_limits(self.move_limits.iter().copied(), m)?;
        validate_bounds("y_min", self.output_limits.iter().copied(), p)?;
        validate_bounds("y_valid_min", self.sensor_ranges.iter().copied(), p)?;
        for (name, values) in
            [("excitation_max", &self.excitation_limits), ("u_step", &self.input_steps)]
        {
            check::vector(name, values, m)?;
            values.iter().try_for_each(|&value| check::non_negative(name, value))?;
        }
        for (j, &step) in self.input_steps.iter().enumerate() {
            let [fall, rise] = self.move_limits[j];
            let is_valid = step <= self.get_span(j).min(rise).min(-fall);
            check::range(
                "u_step",
                step,
                is_valid,
                "at most the input's range and its move limits",
            )?;
        }
        check::length("min_on_samples", self.min_on_samples.len(), m)?;
        check::length("min_off_samples", self.min_off_samples.len(), m)?;
        let ranges: Vec<_> = self.input_limits.iter().map(|&[low, high]| low..=high).collect();
        let mut set = Polytope::boxed(&ranges)?;
        if !self.input_constraints.is_empty() {
            check::count("f_u", self.input_constraints.len() as u64, MAX_CONSTRAINT_ROWS)?;
            let (normals, offsets): (Vec<_>, Vec<_>) =
                self.input_constraints.iter().cloned().unzip();
            set = set.with_rows(Matrix::from_rows(&normals)?, &offsets)?;
        }
        if let Some(input) = &self.fail_safe_input {
            check::vector("u_fail_safe", input, m)?;
            if set.violation(input) > 0.0 {
                let cause = "must satisfy the input constraints";
                return Err(ProblemError::Invalid { name: "u_fail_safe", cause });
            }
        }
        Ok(set)
    }
}

pub(super) fn validate_bounds(
    name: &'static str,
    bounds: impl ExactSizeIterator<Item = Bounds>,
    count: usize,
) -> Result<(), ProblemError> {
    check::length(name, bounds.len(), count)?;
    for (entry, [lower, upper]) in bounds.enumerate() {
        check::finite(name, &[lower, upper])?;
        if lower > upper || lower == MAX_ENTRY || upper == -MAX_ENTRY {
            return Err(ProblemError::InvertedBounds { name, entry, lower, upper });
        }
    }
    Ok(())
}

pub(super) fn validate_input_limits(
    bounds: impl ExactSizeIterator<Item = Bounds> + Clone,
    count: usize,
) -> Result<(), ProblemError> {
    validate_bounds("u_min", bounds.clone(), count)?;
    if bounds.flatten().any(|end| end.abs() > OutputController::MAX_MAGNITUDE) {
        let cause = "and `u_max` must bound every input, within ±1e50: they scale the excitation";
        return Err(ProblemError::Invalid { name: "u_min", cause });
    }
    Ok(())
}

pub(super) fn validate_move_limits(
    mut bounds: impl ExactSizeIterator<Item = Bounds> + Clone,
    count: usize,
) -> Result<(), ProblemError> {
    validate_bounds("du_min", bounds.clone(), count)?;
    if bounds.any(|[low, high]| low >= 0.0 || high <= 0.0) {
        let cause = "and `du_max` must let every input both fall and rise";
        return Err(ProblemError::Invalid { name: "du_min", cause });
    }
    Ok(())
}
