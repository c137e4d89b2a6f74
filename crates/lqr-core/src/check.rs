//! The validation that every constructor in the workspace uses, with one message for each error.

use crate::{Cholesky, Matrix, ProblemError};

/// The most states, or inputs, that a plant may have.
pub const MAX_DIMENSION: usize = 1000;
/// The largest absolute value of an entry. Products of three such numbers are still finite.
pub const MAX_ENTRY: f64 = 1e100;
/// Asymmetry and negative eigenvalues that count as rounding error, relative to the diagonal.
const ROUNDING_TOLERANCE: f64 = 1e-6;

/// The result of a validation.
pub type ValidationResult = Result<(), ProblemError>;

/// Every value is finite and no larger than [`MAX_ENTRY`].
pub fn finite(name: &'static str, values: &[f64]) -> ValidationResult {
    match values.iter().find(|value| value.is_nan() || value.abs() > MAX_ENTRY) {
        Some(&value) => Err(ProblemError::NotFinite { name, value }),
        None => Ok(()),
    }
}

/// A length `actual` that equals `expected`.
pub fn length(name: &'static str, actual: usize, expected: usize) -> ValidationResult {
    if actual == expected { Ok(()) } else { Err(ProblemError::Length { name, actual, expected }) }
}

/// A finite vector of the given length.
pub fn vector(name: &'static str, values: &[f64], expected: usize) -> ValidationResult {
    length(name, values.len(), expected)?;
    finite(name, values)
}

/// A matrix of the given shape.
pub fn shape(name: &'static str, matrix: &Matrix, rows: usize, cols: usize) -> ValidationResult {
    let (actual, expected) = (matrix.shape(), (rows, cols));
    if actual == expected { Ok(()) } else { Err(ProblemError::Shape { name, actual, expected }) }
}

/// A finite matrix of the given shape.
pub fn matrix(name: &'static str, matrix: &Matrix, rows: usize, cols: usize) -> ValidationResult {
    shape(name, matrix, rows, cols)?;
    (0..cols).try_for_each(|j| finite(name, matrix.col(j)))
}

/// A number of states or inputs: from 1 to [`MAX_DIMENSION`].
pub fn dimension(name: &'static str, size: usize) -> ValidationResult {
    if size == 0 {
        return Err(ProblemError::Empty { name });
    }
    count(name, size as u64, MAX_DIMENSION as u64)
}

/// A count from 1 to `limit`.
pub fn count(name: &'static str, actual: u64, limit: u64) -> ValidationResult {
    if actual > limit {
        return Err(ProblemError::TooLarge { name, actual, limit });
    }
    range(name, actual as f64, actual > 0, "at least 1")
}

/// A finite number for which `is_valid` is true; `expected` says what that means.
pub fn range(
    name: &'static str,
    value: f64,
    is_valid: bool,
    expected: &'static str,
) -> ValidationResult {
    finite(name, &[value])?;
    if is_valid { Ok(()) } else { Err(ProblemError::OutOfRange { name, value, expected }) }
}

/// A finite number above zero.
pub fn positive(name: &'static str, value: f64) -> ValidationResult {
    range(name, value, value > 0.0, "above 0")
}

/// A finite number that is zero or more.
pub fn non_negative(name: &'static str, value: f64) -> ValidationResult {
    range(name, value, value >= 0.0, "0 or more")
}

/// Bounds of equal length with `lower ≤ upper`. An infinite bound is no constraint.
pub fn bounds(name: &'static str, lower: &[f64], upper: &[f64]) -> ValidationResult {
    length(name, upper.len(), lower.len())?;
    for (entry, (&lower, &upper)) in (1..).zip(lower.iter().zip(upper)) {
        if let Some(value) = [lower, upper].into_iter().find(|value| value.is_nan()) {
            return Err(ProblemError::NotFinite { name, value });
        }
        if lower > upper || lower > MAX_ENTRY || upper < -MAX_ENTRY {
            return Err(ProblemError::InvertedBounds { name, entry, lower, upper });
        }
    }
    Ok(())
}

/// A square matrix that is symmetric up to rounding, on the scale that [`semidefinite`] uses.
pub(crate) fn symmetric(name: &'static str, matrix: &Matrix) -> ValidationResult {
    let mut floor = None;
    for column in 0..matrix.cols() {
        for row in (0..column).filter(|&row| matrix[(row, column)] != matrix[(column, row)]) {
            let floor = *floor.get_or_insert_with(|| compute_diagonal_floor(matrix));
            let get_scale = |i: usize| (matrix[(i, i)].abs() + floor).sqrt();
            let difference = (matrix[(row, column)] - matrix[(column, row)]).abs();
            if difference > ROUNDING_TOLERANCE * get_scale(row) * get_scale(column) {
                return Err(ProblemError::NotSymmetric { name, row: row + 1, column: column + 1 });
            }
        }
    }
    Ok(())
}

fn compute_diagonal_floor(matrix: &Matrix) -> f64 {
    1e-9 * matrix.max_abs() + f64::MIN_POSITIVE
}

/// A weight or covariance: `size` square, and symmetric and positive semidefinite up to rounding.
/// Each entry is compared with its own diagonal entries, down to 10⁻⁹ of the largest.
pub fn semidefinite(name: &'static str, weight: &Matrix, size: usize) -> ValidationResult {
    shape(name, weight, size, size)?;
    Semidefinite::new(size).check(name, weight)
}

/// The workspace for [`semidefinite`], which then allocates nothing.
#[derive(Debug, Clone)]
pub struct Semidefinite {
    scale: Vec<f64>,
    scaled: Matrix,
    factor: Cholesky,
}

impl Semidefinite {
    /// A workspace for `size × size` weights.
    pub fn new(size: usize) -> Self {
        Self {
            scale: vec![0.0; size],
            scaled: Matrix::zeros(size, size),
            factor: Cholesky::new(size),
        }
    }

    /// As [`semidefinite`].
    pub fn check(&mut self, name: &'static str, weight: &Matrix) -> ValidationResult {
        let Self { scale, scaled, factor } = self;
        matrix(name, weight, scale.len(), scale.len())?;
        symmetric(name, weight)?;
        let floor = compute_diagonal_floor(weight);
        for (i, scale) in scale.iter_mut().enumerate() {
            *scale = 1.0 / (weight[(i, i)].abs() + floor).sqrt();
        }
        scaled.set_from_fn(|i, j| weight[(i, j)] * scale[i] * scale[j]);
        scaled.add_diagonal(ROUNDING_TOLERANCE);
        factor.factor(scaled).map_err(|_| ProblemError::Indefinite { name })
    }
}
