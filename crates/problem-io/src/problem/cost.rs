//! The `cost` table.

use lqr_core::{Cost, Matrix};
use serde::Deserialize;

use super::{KeyContext, NumericValue, require_key};
use crate::Result;
use crate::error::invalid;

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct CostSection {
    pub q: Option<NumericValue>,
    pub r: Option<NumericValue>,
    pub r_rate: Option<NumericValue>,
    pub s: Option<NumericValue>,
    pub terminal: Option<NumericValue>,
    pub x_ref: Option<NumericValue>,
    pub u_ref: Option<NumericValue>,
}

impl CostSection {
    /// `q`, `r` and `s`. Where `r_rate` is given, `r` is zero by default.
    pub fn read_weights(&self, states: usize, inputs: usize) -> Result<Cost> {
        let q = require_key(&self.q, "cost.q")?.to_weight_matrix(states).at_key("cost.q")?;
        let r = match (&self.r, &self.r_rate) {
            (None, Some(_)) => Matrix::zeros(inputs, inputs),
            (r, _) => require_key(r, "cost.r")?.to_weight_matrix(inputs).at_key("cost.r")?,
        };
        self.add_cross_weight(Cost::new(q, r).in_table("cost")?)
    }

    /// As `read_weights`, with those of `base` for any that are omitted.
    pub fn read_weights_or(&self, base: &Cost) -> Result<Cost> {
        let read = |given: &Option<NumericValue>, default: &Matrix| {
            given
                .as_ref()
                .map_or(Ok(default.clone()), |given| given.to_weight_matrix(default.rows()))
        };
        let (q, r) =
            (read(&self.q, base.q()).at_key("cost.q")?, read(&self.r, base.r()).at_key("cost.r")?);
        self.add_cross_weight(Cost::new(q, r).in_table("cost")?)
    }

    fn add_cross_weight(&self, cost: Cost) -> Result<Cost> {
        let states = cost.states();
        match &self.s {
            Some(s) => {
                s.to_matrix_with_rows(states).and_then(|s| Ok(cost.with_cross(s)?)).at_key("cost.s")
            }
            None => Ok(cost),
        }
    }

    /// The weight on `u[t] − u[t−1]`.
    pub fn read_move_weight(&self, inputs: usize) -> Result<Option<Matrix>> {
        self.r_rate
            .as_ref()
            .map(|weight| read_semidefinite("r_rate", weight, inputs))
            .transpose()
            .at_key("cost.r_rate")
    }

    /// The terminal weight; `None` for the Riccati solution.
    pub fn read_terminal_weight(&self, states: usize) -> Result<Option<Matrix>> {
        let Some(terminal) = &self.terminal else { return Ok(None) };
        match terminal.as_text() {
            Some("riccati") => Ok(None),
            Some(text) => Err(invalid!("\"{text}\" is neither a matrix nor \"riccati\"")),
            None => read_semidefinite("terminal", terminal, states).map(Some),
        }
        .at_key("cost.terminal")
    }

    /// `x_ref` and `u_ref`.
    pub fn read_targets(&self, states: usize, inputs: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        Ok((
            NumericValue::to_vector_or_zero(&self.x_ref, states).at_key("cost.x_ref")?,
            NumericValue::to_vector_or_zero(&self.u_ref, inputs).at_key("cost.u_ref")?,
        ))
    }
}

fn read_semidefinite(name: &'static str, value: &NumericValue, size: usize) -> Result<Matrix> {
    let weight = value.to_weight_matrix(size)?;
    lqr_core::check::semidefinite(name, &weight, size)?;
    Ok(weight)
}
