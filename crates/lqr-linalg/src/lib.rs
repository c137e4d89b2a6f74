//! Dense matrices, factorizations, SIMD kernels and seeded random streams, tuned for the sizes of
//! control problems. In-place operations allocate nothing, on any thread.
//!
//! The features `nalgebra` and `ndarray` add `From` conversions between [`Matrix`] and the matrices
//! of those crates.
//!
//! ```
//! use lqr_linalg::{Cholesky, Matrix};
//!
//! let matrix = Matrix::from_row_major(2, 2, &[4.0, 2.0, 2.0, 2.0])?;
//! let mut cholesky = Cholesky::new(2);
//! cholesky.factor(&matrix)?;
//! let mut x = [8.0, 6.0];
//! cholesky.solve(&mut x);
//! assert_eq!(x, [1.0, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod dense;
mod error;
pub mod lanes;
mod matrix;
mod normals;
mod preallocated;
mod random;
pub mod simd;
pub mod vector;

pub use error::{FactorizationError, ShapeError};
pub use matrix::{Cholesky, Eigenvalue, Inverse, Matrix, Operand};
pub use normals::BatchNormalGenerator;
pub use preallocated::PreallocatedVec;
pub use random::{Rng, derive_seed};
