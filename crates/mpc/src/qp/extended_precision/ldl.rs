//! An updatable `LDLᵀ` factorization in double-double arithmetic.

use lqr_core::PreallocatedVec;
use qd::Quad;

use super::riccati::add_product;

/// Row `i` is stored from `i(i + 1)/2`: its entries of `L`, then `Dᵢ`.
#[derive(Debug, Clone)]
pub(super) struct Ldl {
    entries: PreallocatedVec<Quad>,
    size: usize,
    scratch: PreallocatedVec<Quad>,
}

fn row_start(i: usize) -> usize {
    i * (i + 1) / 2
}

impl Ldl {
    pub fn new(capacity: usize) -> Self {
        let entries = PreallocatedVec::new(row_start(capacity));
        Self { entries, size: 0, scratch: PreallocatedVec::new(capacity) }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.size = 0;
    }

    /// Replaces `b` by `M⁻¹b`. Returns `bᵀM⁻¹b`.
    pub fn solve(&mut self, b: &mut [Quad]) -> Quad {
        lqr_core::with_simd!(256, |_simd| self.substitute(b))
    }

    #[inline(always)]
    fn substitute(&mut self, b: &mut [Quad]) -> Quad {
        let mut quadratic_form = Quad::ZERO;
        self.scratch.clear();
        for i in 0..self.size {
            let row = &self.entries[row_start(i)..=row_start(i) + i];
            let mut sum = b[i];
            for (&factor, &entry) in row.iter().zip(&b[..i]) {
                sum = add_product(sum, factor, -entry);
            }
            b[i] = sum;
            self.scratch.push(b[i] / row[i]);
            quadratic_form += b[i] * self.scratch[i];
        }
        b.copy_from_slice(&self.scratch);
        for i in (0..self.size).rev() {
            let entry = b[i];
            for (target, &factor) in b[..i].iter_mut().zip(&self.entries[row_start(i)..]) {
                *target = add_product(*target, factor, -entry);
            }
        }
        quadratic_form
    }

    /// Appends the row and column of the last `solve`, whose Schur complement is `pivot`.
    pub fn push(&mut self, pivot: Quad) {
        self.entries.extend_from_slice(&self.scratch);
        self.entries.push(pivot);
        self.size += 1;
    }

    /// Removes row and column `index`, by a rank-one update of the trailing block (method C1 of
    /// Gill, Golub, Murray and Saunders, 1974).
    pub fn remove(&mut self, index: usize) {
        let (entries, mut weight) = (&mut self.entries[..], Quad::ZERO);
        weight += entries[row_start(index) + index];
        // Column `index` is the update vector.
        for j in index + 1..self.size {
            let (entry, old) = (entries[row_start(j) + index], entries[row_start(j) + j]);
            let new = old + weight * entry * entry;
            let factor = weight * entry / new;
            (entries[row_start(j) + j], weight) = (new, weight * old / new);
            for start in (j + 1..self.size).map(row_start) {
                let remainder = entries[start + index] - entry * entries[start + j];
                entries[start + index] = remainder;
                entries[start + j] += factor * remainder;
            }
        }
        for i in index + 1..self.size {
            let (from, to) = (row_start(i), row_start(i - 1));
            entries.copy_within(from..from + index, to);
            entries.copy_within(from + index + 1..=from + i, to + index);
        }
        self.size -= 1;
        self.entries.truncate(row_start(self.size));
    }
}
