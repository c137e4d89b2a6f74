//! The errors of this crate.

/// An invalid parameter of a problem. `name` is its key in a problem file, such as `q`.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum ProblemError {
    #[error("`{name}` has shape {}×{}, expected {}×{}", actual.0, actual.1, expected.0, expected.1)]
    Shape { name: &'static str, actual: (usize, usize), expected: (usize, usize) },
    #[error("`{name}` has the wrong shape: length {actual}, expected {expected}")]
    Length { name: &'static str, actual: usize, expected: usize },
    #[error(transparent)]
    Entries(#[from] crate::ShapeError),
    #[error("`{name}` is empty")]
    Empty { name: &'static str },
    #[error(
        "`{name}` contains {value:e}; entries must be finite and at most 1e100 in absolute value"
    )]
    NotFinite { name: &'static str, value: f64 },
    #[error("`{name}` is not symmetric: entries ({row}, {column}) and ({column}, {row}) differ")]
    NotSymmetric { name: &'static str, row: usize, column: usize },
    #[error("`{name}` is not positive semidefinite")]
    Indefinite { name: &'static str },
    #[error("`{name}` is infeasible: entry {entry} must be at least {lower} and at most {upper}")]
    InvertedBounds { name: &'static str, entry: usize, lower: f64, upper: f64 },
    #[error("`{name}` is infeasible: no point satisfies all the constraints")]
    EmptySet { name: &'static str },
    #[error("`{name}` is {actual}, above the limit of {limit}")]
    TooLarge { name: &'static str, actual: u64, limit: u64 },
    #[error("`{name}` is {value}, but must be {expected}")]
    OutOfRange { name: &'static str, value: f64, expected: &'static str },
    #[error("`{name}` {cause}")]
    Invalid { name: &'static str, cause: &'static str },
}

impl ProblemError {
    /// The key of the invalid parameter.
    pub fn name(&self) -> Option<&'static str> {
        match *self {
            Self::Entries(_) => None,
            Self::Shape { name, .. }
            | Self::Length { name, .. }
            | Self::Empty { name }
            | Self::NotFinite { name, .. }
            | Self::NotSymmetric { name, .. }
            | Self::Indefinite { name }
            | Self::InvertedBounds { name, .. }
            | Self::EmptySet { name }
            | Self::TooLarge { name, .. }
            | Self::OutOfRange { name, .. }
            | Self::Invalid { name, .. } => Some(name),
        }
    }
}

/// Why a Riccati or Lyapunov equation has no solution.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its fields")]
pub enum RiccatiError {
    #[error(transparent)]
    Problem(#[from] ProblemError),
    #[error(
        "(`a`, `b`) is not stabilizable: `a` has an uncontrollable eigenvalue of modulus \
         {radius:.4}, which must be below 1"
    )]
    NotStabilizable { radius: f64 },
    #[error("(`a`, `q`) is not detectable: `a` has an unobservable eigenvalue on the unit circle")]
    NotDetectable,
    #[error(
        "R + BᵀPB is singular: an input direction has no effect on the cost; make `r` positive definite"
    )]
    SingularInput,
    #[error("the closed loop has spectral radius {radius:.4}, so its cost is infinite")]
    Unstable { radius: f64 },
    #[error(
        "no stabilizing solution was found: the relative residual is {residual:.1e} after \
         {iterations} iterations; (`a`, `b`) is nearly unstabilizable or undetectable, or the \
         solution overflows"
    )]
    NotConverged { iterations: u32, residual: f64 },
}

/// A projection found no point of the set: the set is empty, or the point is near overflow.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("projection found no feasible point: `set` is still violated by {violation:e}")]
pub struct ProjectionError {
    /// [`Polytope::violation`](crate::Polytope::violation) at the last iterate.
    pub violation: f64,
}
