//! Convex sets given by linear inequalities.

use std::ops::RangeInclusive;

use crate::{Cholesky, Matrix, ProblemError, Projector, check, vector};

/// The most inequalities that a polytope may have, besides its bounds.
const MAX_ROWS: u64 = 100_000;

/// The set `lower ≤ u ≤ upper`, `Fu ≤ b`. It is never empty, and may be unbounded.
#[derive(Debug, Clone, PartialEq)]
pub struct Polytope {
    lower: Vec<f64>,
    upper: Vec<f64>,
    /// `Fᵀ`.
    normals: Matrix,
    offsets: Vec<f64>,
}

impl Polytope {
    /// The whole space.
    pub fn free(dimension: usize) -> Self {
        Self {
            lower: vec![f64::NEG_INFINITY; dimension],
            upper: vec![f64::INFINITY; dimension],
            normals: Matrix::zeros(dimension, 0),
            offsets: Vec::new(),
        }
    }

    /// The box with one range for each entry. An infinite end leaves that side unbounded.
    ///
    /// # Errors
    /// If there are no ranges, or one is empty or contains NaN.
    pub fn boxed(ranges: &[RangeInclusive<f64>]) -> Result<Self, ProblemError> {
        check::dimension("bounds", ranges.len())?;
        let (lower, upper): (Vec<_>, Vec<_>) =
            ranges.iter().map(|range| range.clone().into_inner()).unzip();
        check::bounds("bounds", &lower, &upper)?;
        Ok(Self { lower, upper, ..Self::free(ranges.len()) })
    }

    /// Adds the inequalities `Fu ≤ b`.
    ///
    /// # Errors
    /// If shapes disagree, an entry is not finite, or the set becomes empty.
    pub fn with_rows(mut self, f: impl Into<Matrix>, b: &[f64]) -> Result<Self, ProblemError> {
        let (f, before) = (f.into(), self.offsets.len());
        check::count("f_u", (before + f.rows()) as u64, MAX_ROWS)?;
        check::matrix("f_u", &f, f.rows(), self.dimension())?;
        check::vector("b_u", b, f.rows())?;
        let mut normals = Matrix::zeros(self.dimension(), before + f.rows());
        normals.set_block(0, 0, &self.normals);
        normals.set_block(0, before, &f.transpose());
        self.normals = normals;
        self.offsets.extend(b);
        self.check_nonempty("f_u")
    }

    /// The points that are at least `margin` inside every face.
    ///
    /// # Errors
    /// If there are none, or the margin is negative.
    pub fn tightened(&self, margin: f64) -> Result<Self, ProblemError> {
        check::non_negative("margin", margin)?;
        let mut inner = self.clone();
        inner.lower.iter_mut().for_each(|bound| *bound += margin);
        inner.upper.iter_mut().for_each(|bound| *bound -= margin);
        for (offset, (normal, _)) in inner.offsets.iter_mut().zip(self.rows()) {
            *offset -= margin * vector::norm(normal);
        }
        check::bounds("margin", &inner.lower, &inner.upper)?;
        inner.check_nonempty("margin")
    }

    /// The same set with every finite bound written as a row.
    pub fn bounds_as_rows(&self) -> Self {
        let faces = self.finite_bounds().count() + self.offsets.len();
        let normals = Matrix::zeros(self.dimension(), faces);
        let mut rows = Self { normals, offsets: vec![0.0; faces], ..Self::free(self.dimension()) };
        rows.set_whitened(self, &vec![0.0; self.dimension()], &Cholesky::new(self.dimension()));
        rows
    }

    /// Sets `self` to the set of `Lᵀ(u − origin)` for `u` in `set`, in which distance is that of the
    /// metric `LLᵀ`. Allocates nothing; `self` must have come from `set.bounds_as_rows()`.
    pub fn set_whitened(&mut self, set: &Polytope, origin: &[f64], metric: &Cholesky) {
        self.normals.set_zero();
        let mut face = 0;
        for (entry, sign, bound) in set.finite_bounds() {
            (self.normals[(entry, face)], self.offsets[face]) = (sign, sign * bound);
            face += 1;
        }
        self.normals.set_block(0, face, &set.normals);
        self.offsets[face..].copy_from_slice(&set.offsets);
        for (face, offset) in self.offsets.iter_mut().enumerate() {
            *offset -= vector::dot(self.normals.col(face), origin);
            metric.solve_lower(self.normals.col_mut(face));
        }
    }

    /// Each finite bound: its entry, 1 for an upper or −1 for a lower one, and its value.
    fn finite_bounds(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        let sides = |i: usize| [(i, 1.0, self.upper[i]), (i, -1.0, self.lower[i])];
        (0..self.dimension()).flat_map(sides).filter(|side| side.2.is_finite())
    }

    fn check_nonempty(self, name: &'static str) -> Result<Self, ProblemError> {
        let mut origin = vec![0.0; self.dimension()];
        let projected = Projector::new(self.dimension()).project(&self, &mut origin);
        projected.map(|()| self).map_err(|_| ProblemError::EmptySet { name })
    }

    /// Sets `self` to the subset of `set` where entry `i` is also in `range(i)`, without allocating.
    /// A range that is disjoint from the bounds of `set` becomes the nearest bound. The sets must
    /// have as many rows. The rows may leave the subset empty, which a projection onto it reports.
    pub fn set_intersection(
        &mut self,
        set: &Polytope,
        range: impl Fn(usize) -> RangeInclusive<f64>,
    ) {
        self.normals.copy_from(&set.normals);
        self.offsets.copy_from_slice(&set.offsets);
        for (i, (&lower, &upper)) in set.lower.iter().zip(&set.upper).enumerate() {
            let (start, end) = range(i).into_inner();
            (self.lower[i], self.upper[i]) = (start.clamp(lower, upper), end.clamp(lower, upper));
        }
    }

    /// The number of entries of a point.
    pub fn dimension(&self) -> usize {
        self.lower.len()
    }

    /// The lower bounds; `−∞` where there is none.
    pub fn lower(&self) -> &[f64] {
        &self.lower
    }

    /// The upper bounds; `∞` where there is none.
    pub fn upper(&self) -> &[f64] {
        &self.upper
    }

    /// Each row of `F` with its entry of `b`. The bounds are not among them.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&[f64], f64)> + Clone {
        self.offsets.iter().enumerate().map(|(k, &offset)| (self.normals.col(k), offset))
    }

    /// Whether this is the whole space.
    pub fn is_unconstrained(&self) -> bool {
        self.offsets.is_empty()
            && self.lower.iter().chain(&self.upper).all(|bound| bound.is_infinite())
    }

    /// The summed violation of all bounds and rows: zero inside the set, NaN for a NaN.
    pub fn violation(&self, point: &[f64]) -> f64 {
        let excess = |value: f64| if value <= 0.0 { 0.0 } else { value };
        let bounds = self.lower.iter().zip(&self.upper).zip(point);
        let bounds =
            bounds.map(|((lower, upper), value)| excess(lower - value) + excess(value - upper));
        let rows = self.rows().map(|(normal, offset)| excess(vector::dot(normal, point) - offset));
        bounds.chain(rows).fold(0.0, |sum, excess| sum + excess)
    }

    /// Moves `point` inside the bounds, without regard to the rows.
    pub fn clamp(&self, point: &mut [f64]) {
        for ((value, &lower), &upper) in point.iter_mut().zip(&self.lower).zip(&self.upper) {
            *value = value.max(lower).min(upper);
        }
    }
}
