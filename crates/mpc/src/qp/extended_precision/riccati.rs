//! The Riccati factorization and its sweeps in double-double arithmetic.

use lqr_core::{PreallocatedVec, with_simd};
use qd::Quad;

use super::reset_to_zeros;
use crate::qp::{Context, Problem};

/// A pivot below this fraction of its diagonal entry is rounding error.
const PIVOT_TOLERANCE: f64 = 1e-29;

#[derive(Debug, Clone)]
pub(super) struct ExtendedRiccati {
    /// A square matrix over `z` for each stage and the terminal state. Its leading block is `P`. The
    /// column of input `e` holds the elimination factors, and then the inverse pivot at `e`.
    factors: PreallocatedVec<Quad>,
    /// A vector over `z` for each stage and the terminal state.
    pub points: PreallocatedVec<Quad>,
    scratch: Vec<Quad>,
}

/// `sum + a · b`. The operators of [`Quad`] are calls, with a software multiply-add.
#[inline(always)]
pub(super) fn add_product(sum: Quad, a: Quad, b: Quad) -> Quad {
    let product = a.0 * b.0;
    let product_error = a.0.mul_add(b.1, a.1.mul_add(b.0, a.0.mul_add(b.0, -product)));
    let high = sum.0 + product;
    let added = high - sum.0;
    let low = ((sum.0 - (high - added)) + (product - added)) + (sum.1 + product_error);
    let total = high + low;
    Quad(total, low - (total - high))
}

/// `Σ coefficients · values`.
#[inline(always)]
fn dot(coefficients: &[f64], values: &[Quad]) -> Quad {
    let mut sum = Quad::ZERO;
    for (&coefficient, &value) in coefficients.iter().zip(values) {
        if coefficient != 0.0 {
            sum = add_product(sum, value, Quad(coefficient, 0.0));
        }
    }
    sum
}

/// `target += factor · coefficients`.
#[inline(always)]
fn add_scaled(target: &mut [Quad], factor: Quad, coefficients: &[f64]) {
    if factor.0 != 0.0 {
        for (entry, &coefficient) in target.iter_mut().zip(coefficients) {
            *entry = add_product(*entry, factor, Quad(coefficient, 0.0));
        }
    }
}

impl ExtendedRiccati {
    /// Reserves memory for `stage_count` stages, and touches none of it.
    pub fn new(stage_count: usize, p: usize) -> Self {
        Self {
            factors: PreallocatedVec::new(stage_count * p * p),
            points: PreallocatedVec::new(stage_count * p),
            scratch: vec![Quad::ZERO; p],
        }
    }

    pub fn invalidate(&mut self) {
        self.factors.clear();
    }

    /// Factors the problem, unless the factors are up to date.
    pub fn factor(&mut self, problem: &Problem, min_pivot: f64) {
        if self.factors.is_empty() {
            with_simd!(256, |_simd| self.run_recursion(problem, min_pivot));
        }
    }

    #[inline(always)]
    fn run_recursion(&mut self, problem: &Problem, min_pivot: f64) {
        let (n, p, horizon) = (problem.dims.states, problem.dims.variable_count(), problem.horizon);
        reset_to_zeros(&mut self.factors, (horizon + 1) * p * p);
        for (i, j) in (0..n).flat_map(|j| (0..n).map(move |i| (i, j))) {
            self.factors[(horizon * p + j) * p + i] = problem.terminal_weight[(i, j)].into();
        }
        for stage in (0..horizon).rev() {
            let (matrix, later) = self.factors[stage * p * p..].split_at_mut(p * p);
            let (f, weight) = (&problem.models.at(stage).next.plain, problem.weights.at(stage));
            // The upper triangle of H + FᵀP₊F.
            for j in 0..p {
                for i in 0..n {
                    self.scratch[i] = dot(f.col(j), &later[i * p..][..n]);
                }
                for i in 0..=j {
                    matrix[j * p + i] =
                        dot(f.col(i), &self.scratch[..n]) + Quad::from(weight[(i, j)]);
                }
            }
            (n..p).for_each(|e| self.scratch[e] = matrix[e * p + e]);
            for e in (n..p).rev() {
                let (pivot, threshold) = (matrix[e * p + e], PIVOT_TOLERANCE * self.scratch[e].0);
                let inverse =
                    if pivot.0 > threshold.abs() { pivot } else { min_pivot.into() }.recip();
                for j in (0..e).rev() {
                    let factor = matrix[e * p + j] * inverse;
                    for i in 0..=j {
                        matrix[j * p + i] =
                            add_product(matrix[j * p + i], -factor, matrix[e * p + i]);
                    }
                    matrix[e * p + j] = factor;
                }
                matrix[e * p + e] = inverse;
            }
            for j in 0..n {
                (0..j).for_each(|i| matrix[i * p + j] = matrix[j * p + i]);
            }
        }
    }

    /// Writes the rows that minimize the cost plus `multipliersᵀy`. If `is_homogeneous`, the state,
    /// the gradients and the affine terms count as zero, and the rows are `−G · multipliers`.
    pub fn solve(
        &mut self,
        context: &Context,
        multipliers: &[Quad],
        is_homogeneous: bool,
        rows: &mut [Quad],
    ) {
        with_simd!(256, |_simd| self.run_sweeps(context, multipliers, is_homogeneous, rows));
    }

    #[inline(always)]
    fn run_sweeps(
        &mut self,
        context: &Context,
        multipliers: &[Quad],
        is_homogeneous: bool,
        rows: &mut [Quad],
    ) {
        let problem = context.problem;
        let (n, p, horizon) = (problem.dims.states, problem.dims.variable_count(), problem.horizon);
        let [cost_scale, affine_scale] = [true, problem.has_affine]
            .map(|applies| Quad::from(f64::from(applies && !is_homogeneous)));
        reset_to_zeros(&mut self.points, (horizon + 1) * p);
        let gradient = &mut self.points[horizon * p..][..n];
        add_scaled(gradient, cost_scale, &problem.terminal_gradient);
        for row in 0..problem.terminal_row_count {
            add_scaled(gradient, multipliers[row], problem.terminal_map.row(row));
        }
        for stage in (0..horizon).rev() {
            let (gradient, later) = self.points[stage * p..].split_at_mut(p);
            let (model, matrix) = (problem.models.at(stage), &self.factors[stage * p * p..]);
            add_scaled(gradient, cost_scale, problem.gradients.col(stage));
            for (index, row) in problem.stage_rows(stage).enumerate() {
                add_scaled(gradient, multipliers[row], model.rows.row(index));
            }
            for i in 0..n {
                let mut costate = later[i];
                if affine_scale.0 != 0.0 {
                    costate += dot(problem.affine.col(stage), &matrix[(p + i) * p..][..n]);
                }
                add_scaled(gradient, costate, model.next.row(i));
            }
            for e in (n..p).rev() {
                let entry = gradient[e];
                for (target, &factor) in gradient[..e].iter_mut().zip(&matrix[e * p..]) {
                    *target = add_product(*target, factor, -entry);
                }
                gradient[e] = -entry * matrix[e * p + e];
            }
        }
        self.points[..n].fill(Quad::ZERO);
        add_scaled(&mut self.points[..n], cost_scale, context.state);
        for stage in 0..horizon {
            let (point, next) = self.points[stage * p..].split_at_mut(p);
            let (model, matrix) = (problem.models.at(stage), &self.factors[stage * p * p..]);
            for e in n..p {
                for j in 0..e {
                    point[e] = add_product(point[e], matrix[e * p + j], -point[j]);
                }
            }
            let range = problem.stage_rows(stage);
            // By columns, which keeps the sums independent.
            let (values, next) = (&mut rows[range.clone()], &mut next[..n]);
            values.fill(Quad::ZERO);
            next.fill(Quad::ZERO);
            for (j, &entry) in point.iter().enumerate() {
                add_scaled(values, entry, model.rows.plain.col(j));
                add_scaled(next, entry, model.next.plain.col(j));
            }
            add_scaled(values, affine_scale, &problem.row_affine[range]);
            add_scaled(next, affine_scale, problem.affine.col(stage));
        }
        for row in 0..problem.terminal_row_count {
            rows[row] = dot(problem.terminal_map.row(row), &self.points[horizon * p..][..n]);
        }
    }
}
