//! The `limits` table.

use std::ops::RangeInclusive;

use lqr_core::{Limits, Polytope, check, vector};
use serde::Deserialize;

use super::{KeyContext, NumericValue, require_key};
use crate::Result;

#[derive(Deserialize, Default, Clone)]
#[serde(deny_unknown_fields)]
pub struct LimitsSection {
    pub u_min: Option<NumericValue>,
    pub u_max: Option<NumericValue>,
    pub f_u: Option<NumericValue>,
    pub b_u: Option<NumericValue>,
    pub x_min: Option<NumericValue>,
    pub x_max: Option<NumericValue>,
    pub du_min: Option<NumericValue>,
    pub du_max: Option<NumericValue>,
    pub y_min: Option<NumericValue>,
    pub y_max: Option<NumericValue>,
    // Only `control` reads the rest.
    pub excitation_max: Option<NumericValue>,
    pub u_fail_safe: Option<NumericValue>,
    pub u_step: Option<NumericValue>,
    pub min_on_samples: Option<NumericValue>,
    pub min_off_samples: Option<NumericValue>,
    pub y_valid_min: Option<NumericValue>,
    pub y_valid_max: Option<NumericValue>,
}

/// The bounds in a pair of keys such as `u_min` and `u_max`, relative to `origin`.
fn read_ranges(
    keys: [&'static str; 2],
    bounds: [&Option<NumericValue>; 2],
    origin: &[f64],
) -> Result<Vec<RangeInclusive<f64>>> {
    let read = |side: usize, null_value: f64| {
        let given = bounds[side].as_ref().map(|bound| bound.to_bounds(origin.len(), null_value));
        given.unwrap_or(Ok(vec![null_value; origin.len()])).at_key(keys[side]).at_key("limits")
    };
    let (lower, upper) = (read(0, f64::NEG_INFINITY)?, read(1, f64::INFINITY)?);
    check::bounds(keys[1], &vec![f64::NEG_INFINITY; origin.len()], &upper).in_table("limits")?;
    check::bounds(keys[0], &lower, &upper).in_table("limits")?;
    Ok((0..origin.len()).map(|i| lower[i] - origin[i]..=upper[i] - origin[i]).collect())
}

impl LimitsSection {
    /// Replaces each constraint that `newer` gives.
    pub fn overlay(&mut self, newer: &Self) {
        let Self { u_min, u_max, f_u, b_u, x_min, x_max, du_min, du_max, y_min, y_max, .. } = self;
        let current = [u_min, u_max, f_u, b_u, x_min, x_max, du_min, du_max, y_min, y_max];
        let Self { u_min, u_max, f_u, b_u, x_min, x_max, du_min, du_max, y_min, y_max, .. } = newer;
        let newer = [u_min, u_max, f_u, b_u, x_min, x_max, du_min, du_max, y_min, y_max];
        for (current, newer) in current.into_iter().zip(newer).filter(|(_, newer)| newer.is_some())
        {
            current.clone_from(newer);
        }
    }

    /// The input set, for inputs measured from `origin`.
    pub fn read_input_set(&self, origin: &[f64]) -> Result<Polytope> {
        let set =
            Polytope::boxed(&read_ranges(["u_min", "u_max"], [&self.u_min, &self.u_max], origin)?)?;
        if self.f_u.is_none() && self.b_u.is_none() {
            return Ok(set);
        }
        // A flat list is one row, unless there is only one input.
        let f = require_key(&self.f_u, "limits.f_u")?
            .to_matrix_with_rows(usize::from(origin.len() > 1))
            .at_key("limits.f_u")?;
        let mut b =
            require_key(&self.b_u, "limits.b_u")?.to_vector(f.rows()).at_key("limits.b_u")?;
        b.iter_mut().zip(f.to_rows()).for_each(|(b, row)| *b -= vector::dot(&row, origin));
        set.with_rows(f, &b).in_table("limits")
    }

    /// The input set, for commands that excite a plant and so require finite bounds.
    pub fn read_bounded_input_set(&self, inputs: usize) -> Result<Polytope> {
        require_key(&self.u_min, "limits.u_min")?.to_vector(inputs).at_key("limits.u_min")?;
        require_key(&self.u_max, "limits.u_max")?.to_vector(inputs).at_key("limits.u_max")?;
        self.read_input_set(&vec![0.0; inputs])
    }

    /// The bounds on each input's move, `u[t] − u[t−1]`.
    pub fn read_move_bounds(&self, inputs: usize) -> Result<Vec<RangeInclusive<f64>>> {
        read_ranges(["du_min", "du_max"], [&self.du_min, &self.du_max], &vec![0.0; inputs])
    }

    /// The bounds on each output.
    pub fn read_output_bounds(&self, outputs: usize) -> Result<Vec<RangeInclusive<f64>>> {
        read_ranges(["y_min", "y_max"], [&self.y_min, &self.y_max], &vec![0.0; outputs])
    }

    /// The readings that each sensor can give.
    pub fn read_sensor_ranges(&self, outputs: usize) -> Result<Vec<RangeInclusive<f64>>> {
        let bounds = [&self.y_valid_min, &self.y_valid_max];
        read_ranges(["y_valid_min", "y_valid_max"], bounds, &vec![0.0; outputs])
    }

    /// The input set and the state bounds, for states and inputs measured from these origins.
    pub fn read_relative_to(&self, state: &[f64], input: &[f64]) -> Result<Limits> {
        let states = read_ranges(["x_min", "x_max"], [&self.x_min, &self.x_max], state)?;
        Ok(Limits::free(state.len(), input.len())
            .with_inputs(self.read_input_set(input)?)?
            .with_states(&states)?)
    }
}
