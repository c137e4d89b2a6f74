//! Errors of matrix construction and factorization.

/// The entries given for a matrix do not form a rectangle. Rows count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum ShapeError {
    #[error(
        "invalid matrix shape: row {row} has length {actual}, expected {expected} (the length of \
         row 1)"
    )]
    Ragged { row: usize, actual: usize, expected: usize },
    #[error("invalid matrix shape: `entries` has length {actual}, expected {rows}×{cols}")]
    Length { actual: usize, rows: usize, cols: usize },
}

/// A matrix cannot be factored or inverted. `index` counts from 0.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum FactorizationError {
    #[error("`matrix` is not positive definite to working precision: pivot {index} is {pivot:e}")]
    NotPositiveDefinite { index: usize, pivot: f64 },
    #[error("`matrix` ({size}×{size}) is singular: its inverse is not finite")]
    Singular { size: usize },
}
