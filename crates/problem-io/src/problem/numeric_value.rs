//! Numbers, vectors and matrices, in the forms that a problem file allows.

use lqr_core::Matrix;
use serde::Deserialize;
use serde_json::Value;

use crate::error::invalid;
use crate::{Error, Result};

/// A number, a list, or a list of rows. What it means depends on the key, so it is read on use.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct NumericValue(Value);

/// An entry; `null` gives `null_value`, where that has a meaning.
fn parse_number(value: &Value, null_value: Option<f64>) -> Result<f64> {
    let number = match value {
        Value::Null => null_value,
        Value::String(text) => text.trim().parse().ok(),
        _ => value.as_f64(),
    };
    number.ok_or_else(|| match value {
        Value::Array(_) => invalid!("invalid shape: expected a number, found a list"),
        Value::Object(table) if table.contains_key("sweep") => {
            invalid!("only `run` accepts a sweep")
        }
        _ => Error::NotANumber { text: format!("{:.40}", value.to_string()) },
    })
}

fn parse_list(value: &Value, null_value: Option<f64>) -> Result<Vec<f64>> {
    match value {
        Value::Array(items) => items.iter().map(|item| parse_number(item, null_value)).collect(),
        _ => Ok(vec![parse_number(value, null_value)?]),
    }
}

impl NumericValue {
    /// The number of items, if this is a list.
    pub fn item_count(&self) -> Option<usize> {
        self.0.as_array().map(Vec::len)
    }

    /// The string, if the value is one.
    pub fn as_text(&self) -> Option<&str> {
        self.0.as_str()
    }

    fn is_flat(&self) -> bool {
        self.0.as_array().is_none_or(|items| !items.iter().any(Value::is_array))
    }

    /// A list of lists. A flat list has one entry in each row.
    pub fn to_rows(&self) -> Result<Vec<Vec<f64>>> {
        match &self.0 {
            Value::Array(rows) => rows.iter().map(|row| parse_list(row, None)).collect(),
            value => Ok(vec![parse_list(value, None)?]),
        }
    }

    /// A list of rows. A number is 1×1, and a flat list is one column.
    pub fn to_matrix(&self) -> Result<Matrix> {
        Ok(Matrix::from_rows(&self.to_rows()?).map_err(lqr_core::ProblemError::from)?)
    }

    /// A matrix that should have `rows` rows: if that is 1, a flat list is the row.
    pub fn to_matrix_with_rows(&self, rows: usize) -> Result<Matrix> {
        let matrix = self.to_matrix()?;
        Ok(if rows == 1 && self.is_flat() { matrix.transpose() } else { matrix })
    }

    /// A weight or covariance: a matrix, its diagonal, or a multiple of the identity.
    pub fn to_weight_matrix(&self, size: usize) -> Result<Matrix> {
        let weight = if self.is_flat() {
            Matrix::diagonal(&self.to_vector(size)?)
        } else {
            self.to_matrix()?
        };
        let (expected, actual) = ((size, size), weight.shape());
        if actual == expected { Ok(weight) } else { Err(Error::Shape { expected, actual }) }
    }

    /// A list of `length` finite numbers, or one number for them all.
    pub fn to_vector(&self, length: usize) -> Result<Vec<f64>> {
        let values = self.to_entries(length, None)?;
        match values.iter().find(|value| value.is_nan() || value.abs() > lqr_core::check::MAX_ENTRY)
        {
            Some(value) => Err(invalid!(
                "{value:e} is not allowed: entries must be finite and at most 1e100 in magnitude"
            )),
            None => Ok(values),
        }
    }

    /// As `to_vector`, but entries may be infinite, and `null` stands for `null_value`.
    pub fn to_bounds(&self, length: usize, null_value: f64) -> Result<Vec<f64>> {
        self.to_entries(length, Some(null_value))
    }

    fn to_entries(&self, length: usize, null_value: Option<f64>) -> Result<Vec<f64>> {
        if !self.0.is_array() {
            return Ok(vec![parse_number(&self.0, null_value)?; length]);
        }
        let values = parse_list(&self.0, null_value)?;
        let (expected, actual) = (length, values.len());
        if actual == expected { Ok(values) } else { Err(Error::Length { expected, actual }) }
    }

    /// An optional vector that is zero by default.
    pub fn to_vector_or_zero(value: &Option<Self>, length: usize) -> Result<Vec<f64>> {
        value.as_ref().map_or(Ok(vec![0.0; length]), |value| value.to_vector(length))
    }
}
