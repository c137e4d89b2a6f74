//! A matrix for each run that is a polynomial in the step.

use lqr_core::Matrix;
use lqr_core::lanes::{Pack, PackMatrix, dot};

use crate::PlantPath;

pub(super) enum PolynomialMatrix<T> {
    /// No path drifts, so the degree is 0.
    Constant(PackMatrix<T>),
    /// Evaluated by forward differences: a step costs one addition per entry and degree.
    Varying {
        /// The row-major value, then its differences of orders 1, 2, ..
        terms: Vec<Vec<T>>,
        /// For each path, how many leading terms may be nonzero.
        term_counts: Vec<usize>,
    },
}

impl<T: Pack> PolynomialMatrix<T> {
    /// Zero, for each of `paths`; a single path is shared by all runs.
    pub fn new(paths: &[PlantPath], (rows, cols): (usize, usize), degree: usize) -> Self {
        if paths.iter().any(PlantPath::is_drifting) {
            let terms = vec![vec![T::default(); rows * cols]; degree + 1];
            Self::Varying { terms, term_counts: vec![1; paths.len()] }
        } else if paths.len() == 1 {
            Self::Constant(PackMatrix::shared(&Matrix::zeros(rows, cols)))
        } else {
            Self::Constant(PackMatrix::separate(rows, cols))
        }
    }

    /// Sets one path's current value and its forward differences. Those not given are zero.
    pub fn set_lane(&mut self, lane: usize, value: &Matrix, differences: &[Matrix]) {
        let (terms, term_counts) = match self {
            Self::Constant(matrix) => return matrix.set_lane(lane, value),
            Self::Varying { terms, term_counts } => (terms, term_counts),
        };
        let count = 1 + differences.len();
        let stale_count = std::mem::replace(&mut term_counts[lane], count);
        let mut sources = std::iter::once(value).chain(differences);
        for term in &mut terms[..count.max(stale_count)] {
            let source = sources.next();
            for (i, row) in term.chunks_exact_mut(value.cols()).enumerate() {
                for (j, pack) in row.iter_mut().enumerate() {
                    let entry = source.map_or(0.0, |source| source[(i, j)]);
                    if term_counts.len() == 1 {
                        *pack = T::from_fn(|_| entry);
                    } else {
                        pack.lanes_mut()[lane] = entry;
                    }
                }
            }
        }
    }

    /// Calls `apply(&mut y[i], (M · x)[i])` for each row `i`.
    #[inline(always)]
    pub fn for_each_row(&self, x: &[T], y: &mut [T], mut apply: impl FnMut(&mut T, T)) {
        match self {
            Self::Constant(matrix) => matrix.for_each_row(x, y, apply),
            Self::Varying { terms, .. } => {
                for (i, y) in y.iter_mut().enumerate() {
                    apply(y, dot::<T, T>(x, &terms[0][i * x.len()..]));
                }
            }
        }
    }

    /// Advances by one step.
    #[inline(always)]
    pub fn advance(&mut self) {
        let Self::Varying { terms, .. } = self else { return };
        for order in 1..terms.len() {
            let (lower, higher) = terms.split_at_mut(order);
            for (entry, &difference) in lower[order - 1].iter_mut().zip(&higher[0]) {
                *entry = *entry + difference;
            }
        }
    }
}
