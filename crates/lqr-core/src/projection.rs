//! Euclidean projection onto a polytope.

use crate::check::MAX_ENTRY;
use crate::vector::{add_scaled, dot, norm};
use crate::{Matrix, Polytope, PreallocatedVec, ProjectionError};

/// The violation of a face that counts as rounding error, relative to its terms.
const FEASIBILITY_TOLERANCE: f64 = 1e-14;
/// A unit normal this close to the span of the active ones depends on them.
const RANK_TOLERANCE: f64 = 1e-10;

/// The workspace for projecting onto polytopes of one dimension. Only `new` allocates.
///
/// Goldfarb and Idnani's dual active-set method, for the identity as Hessian.
#[derive(Debug, Clone)]
pub struct Projector {
    /// The active faces with their multipliers.
    active: PreallocatedVec<(usize, f64)>,
    /// Their unit normals are `basis · triangle`, with orthonormal columns in `basis`.
    basis: Matrix,
    triangle: Matrix,
    normal: Vec<f64>,
    weights: Vec<f64>,
}

impl Projector {
    /// A workspace for points of `dimension` entries.
    pub fn new(dimension: usize) -> Self {
        Self {
            active: PreallocatedVec::new(dimension),
            basis: Matrix::zeros(dimension, dimension),
            triangle: Matrix::zeros(dimension, dimension),
            normal: vec![0.0; dimension],
            weights: vec![0.0; dimension],
        }
    }

    /// Moves `point` to the nearest point of `set`, after reading entries that are not finite as
    /// zero. Bounds then hold exactly, and rows to rounding.
    ///
    /// # Errors
    /// If no feasible point is found. `point` then satisfies only the bounds.
    pub fn project(&mut self, set: &Polytope, point: &mut [f64]) -> Result<(), ProjectionError> {
        point.iter_mut().filter(|value| !value.is_finite()).for_each(|value| *value = 0.0);
        let is_feasible = set.rows().len() == 0 || self.solve(set, point);
        set.clamp(point);
        if is_feasible { Ok(()) } else { Err(ProjectionError { violation: set.violation(point) }) }
    }

    /// As [`Projector::project`], but a `point` that fails, which only one near overflow does, is
    /// replaced by the projection of the origin. A polytope's constructor has verified that one.
    pub fn project_or_origin(&mut self, set: &Polytope, point: &mut [f64]) {
        if self.project(set, point).is_err() {
            point.fill(0.0);
            self.project(set, point).ok();
        }
    }

    fn solve(&mut self, set: &Polytope, point: &mut [f64]) -> bool {
        self.active.clear();
        // Beyond this, squares overflow.
        point.iter_mut().for_each(|value| *value = value.clamp(-MAX_ENTRY, MAX_ENTRY));
        let start = norm(point);
        for _ in 0..20 * (point.len() + set.rows().len()) {
            let Some((face, violation)) = self.find_most_violated_face(set, point) else {
                // The rounding error from a distant start is large relative to the set; a second pass removes it.
                return start <= 1e3 * norm(point) || norm(point) == 0.0 || self.solve(set, point);
            };
            if !self.activate(set, face, violation, point) {
                let rounding = violation <= 1e3 * FEASIBILITY_TOLERANCE * (start + norm(point));
                return rounding && (start <= 1e3 * norm(point) || self.solve(set, point));
            }
        }
        false
    }

    /// The inactive face that `point` is furthest outside, and how far. With `n` entries, faces
    /// `0..n` are the upper bounds, `n..2n` the lower ones, and the rest the rows.
    fn find_most_violated_face(&self, set: &Polytope, point: &[f64]) -> Option<(usize, f64)> {
        let upper =
            point.iter().zip(set.upper()).map(|(value, bound)| (value - bound, value.abs()));
        let lower =
            point.iter().zip(set.lower()).map(|(value, bound)| (bound - value, value.abs()));
        let rows = set.rows().map(|(normal, offset)| {
            let length = norm(normal).max(f64::MIN_POSITIVE);
            let terms: f64 = normal.iter().zip(point).map(|(a, b)| (a * b).abs()).sum();
            ((dot(normal, point) - offset) / length, terms / length)
        });
        let faces = upper.chain(lower).chain(rows).enumerate();
        faces
            .filter(|&(_, (violation, size))| violation > FEASIBILITY_TOLERANCE * size)
            .filter(|&(face, _)| self.active.iter().all(|&(active, _)| active != face))
            .map(|(face, (violation, _))| (face, violation))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Moves onto `face`, releasing faces whose multipliers reach zero on the way.
    fn activate(
        &mut self,
        set: &Polytope,
        face: usize,
        mut violation: f64,
        point: &mut [f64],
    ) -> bool {
        let mut multiplier = 0.0;
        loop {
            let count = self.active.len();
            let length = self.orthogonalize(set, face, count);
            for j in (0..count).rev() {
                let (earlier, weight) = self.weights.split_at_mut(j);
                weight[0] /= self.triangle[(j, j)];
                add_scaled(earlier, -weight[0], self.triangle.col(j));
            }
            let full =
                if length > RANK_TOLERANCE { violation / (length * length) } else { f64::INFINITY };
            let blocking = (0..count).filter(|&j| self.weights[j] > RANK_TOLERANCE);
            let blocking = blocking.map(|j| (j, self.active[j].1 / self.weights[j]));
            let blocking =
                blocking.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, step)| step < full);
            let step = blocking.map_or(full, |(_, step)| step);
            if !step.is_finite() {
                return false;
            }
            add_scaled(point, -step, &self.normal);
            self.active
                .iter_mut()
                .zip(&self.weights)
                .for_each(|(face, weight)| face.1 -= step * weight);
            (violation, multiplier) = (violation - step * length * length, multiplier + step);
            let Some((released, _)) = blocking else {
                self.active.push((face, multiplier));
                self.refactor(set, count);
                return true;
            };
            self.active.remove(released);
            self.refactor(set, released);
        }
    }

    fn refactor(&mut self, set: &Polytope, first: usize) {
        for j in first..self.active.len() {
            let length = self.orthogonalize(set, self.active[j].0, j);
            self.triangle.col_mut(j)[..j].copy_from_slice(&self.weights[..j]);
            self.triangle[(j, j)] = length;
            self.basis
                .col_mut(j)
                .iter_mut()
                .zip(&self.normal)
                .for_each(|(out, value)| *out = value / length);
        }
    }

    /// Splits the face's unit normal into `weights` on the first `count` columns of the basis and
    /// a remainder `normal`, whose length it returns.
    fn orthogonalize(&mut self, set: &Polytope, face: usize, count: usize) -> f64 {
        let dimension = set.dimension();
        self.normal.fill(0.0);
        match face.checked_sub(2 * dimension).and_then(|row| set.rows().nth(row)) {
            Some((row, _)) => {
                add_scaled(&mut self.normal, 1.0 / norm(row).max(f64::MIN_POSITIVE), row)
            }
            None => self.normal[face % dimension] = if face < dimension { 1.0 } else { -1.0 },
        }
        self.weights.fill(0.0);
        // Gram-Schmidt is orthogonal to working precision when done twice.
        for j in (0..count).chain(0..count) {
            let weight = dot(self.basis.col(j), &self.normal);
            add_scaled(&mut self.normal, -weight, self.basis.col(j));
            self.weights[j] += weight;
        }
        norm(&self.normal)
    }
}
