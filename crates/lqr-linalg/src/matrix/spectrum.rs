//! Eigenvalues and singular values. These allocate, and are for set-up and reports.

use super::{Matrix, hessenberg_qr};

const MAX_BALANCING_SWEEPS: usize = 200;
/// Balancing stops when no scale changes by more than this fraction in a sweep.
const BALANCING_TOLERANCE: f64 = 0.05;

/// A complex eigenvalue, with fields `re` and `im` and its modulus from `norm()`.
pub type Eigenvalue = faer::c64;

impl Matrix {
    /// The eigenvalues of a square matrix, by decreasing modulus; NaN if an entry is not finite.
    /// Their accuracy does not depend on a diagonal change of units.
    pub fn eigenvalues(&self) -> Vec<Eigenvalue> {
        assert_eq!(self.rows, self.cols);
        let mut values = Vec::with_capacity(self.rows);
        let mut solve_block = |mut block: Matrix| {
            block.balance();
            hessenberg_qr::append_eigenvalues(&block, &mut values).or_else(|| {
                values.extend(block.as_faer().eigenvalues().ok()?);
                Some(())
            })
        };
        if !self.is_finite()
            || self
                .extract_irreducible_blocks()
                .into_iter()
                .try_for_each(&mut solve_block)
                .is_none()
        {
            return vec![Eigenvalue::new(f64::NAN, 0.0); self.rows];
        }
        values.sort_by(|a, b| b.norm().total_cmp(&a.norm()).then(b.im.total_cmp(&a.im)));
        values
    }

    /// The largest modulus of an eigenvalue.
    pub fn spectral_radius(&self) -> f64 {
        self.eigenvalues().first().map_or(0.0, |value| value.norm())
    }

    /// The eigenvalues of a symmetric matrix, smallest first, and its eigenvectors as columns;
    /// NaN if an entry is not finite.
    pub fn symmetric_eigen(&self) -> (Vec<f64>, Matrix) {
        match self.is_finite().then(|| self.as_faer().self_adjoint_eigen(faer::Side::Lower)) {
            Some(Ok(eigen)) => {
                let vectors = Matrix::from_fn(self.rows, self.cols, |i, j| eigen.U()[(i, j)]);
                (eigen.S().column_vector().iter().copied().collect(), vectors)
            }
            _ => (vec![f64::NAN; self.rows], self * f64::NAN),
        }
    }

    /// The singular values, largest first; NaN if an entry is not finite.
    pub fn singular_values(&self) -> Vec<f64> {
        let values = self.is_finite().then(|| self.as_faer().singular_values().ok()).flatten();
        values.unwrap_or_else(|| vec![f64::NAN; self.rows.min(self.cols)])
    }

    /// A view for faer's decompositions.
    pub fn as_faer(&self) -> faer::MatRef<'_, f64> {
        let (rows, cols) = self.shape();
        faer::MatRef::from_column_major_slice_with_stride(self.padded(), rows, cols, self.stride())
    }

    /// The diagonal blocks of the block-triangular form of a square matrix: the strongly connected
    /// components of the graph of nonzero entries. Only an irreducible block can be balanced.
    pub fn extract_irreducible_blocks(&self) -> Vec<Matrix> {
        if self.rows > 0 && (0..self.cols).all(|j| !self.col(j).contains(&0.0)) {
            return vec![self.clone()];
        }
        let find_reachable = |indices: &[usize], has_edge: &dyn Fn(usize, usize) -> bool| {
            let (mut reached, mut rest, mut next) = (vec![indices[0]], indices[1..].to_vec(), 0);
            while let Some(&from) = reached.get(next) {
                reached.extend(rest.extract_if(.., |&mut to| has_edge(from, to)));
                next += 1;
            }
            (reached, rest)
        };
        let (mut blocks, mut pending) = (Vec::new(), vec![(0..self.rows).collect::<Vec<_>>()]);
        while let Some(indices) = pending.pop() {
            if !indices.is_empty() {
                let (descendants, others) = find_reachable(&indices, &|i, j| self[(i, j)] != 0.0);
                let (block, rest) = find_reachable(&descendants, &|i, j| self[(j, i)] != 0.0);
                blocks.push(Self::from_fn(block.len(), block.len(), |i, j| {
                    self[(block[i], block[j])]
                }));
                pending.extend([others, rest]);
            }
        }
        blocks
    }

    /// Osborne's iteration: a diagonal similarity that equalizes the off-diagonal 1-norms of each
    /// row and its column. The scales are rounded to powers of two, so it is exact.
    fn balance(&mut self) {
        // Each scale with its reciprocal.
        let mut scales = vec![(1.0, 1.0); self.rows];
        for _ in 0..MAX_BALANCING_SWEEPS {
            let mut has_changed = false;
            for i in 0..self.rows {
                let (mut row_norm, mut col_norm) = (0.0, 0.0);
                for (j, (entry, scale)) in self.col(i).iter().zip(&scales).enumerate() {
                    if j != i {
                        row_norm += self[(i, j)].abs() * scale.0;
                        col_norm += entry.abs() * scale.1;
                    }
                }
                let scale = (row_norm / col_norm).sqrt();
                if scale.is_normal() {
                    has_changed |= (scale * scales[i].1 - 1.0).abs() > BALANCING_TOLERANCE;
                    scales[i] = (scale, 1.0 / scale);
                }
            }
            if !has_changed {
                break;
            }
        }
        let round = |scale: f64| f64::from_bits(scale.to_bits() & f64::INFINITY.to_bits());
        for j in 0..self.cols {
            for (entry, scale) in self.col_mut(j).iter_mut().zip(&scales) {
                *entry *= round(scales[j].0) / round(scale.0);
            }
        }
    }
}
