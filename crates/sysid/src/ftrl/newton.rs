//! A primal-dual Newton method for a sum of norms (after Chan, Golub and Mulet, 1999).
//!
//! Each `‖r‖` becomes `ρ = √(‖r‖² + ε²)`, with `ε` 10⁻¹⁰ of the data's scale. The primal Newton
//! method converges slowly near `r = 0`, so the subgradient `w = r/ρ` is a separate variable.

use lqr_core::lanes::{LANES, Lanes, Pack, dot};
use lqr_core::{Matrix, vector};

use super::FtrlOutcome;
use super::constrained_step::ConstrainedStepSolver;
use super::history::{Batch, History};
use crate::parameterization::Term;
use crate::{ParameterSet, Parameterization};

/// A residual below this fraction of the state's norm counts as zero.
pub const ZERO_RESIDUAL_TOLERANCE: f64 = 1e-8;
/// `ε` relative to a typical prediction.
const SMOOTHING: f64 = 1e-10;
/// `ε` is increased to keep the Hessian's condition number below this.
const MAX_CONDITION: f64 = 1e13;
/// Convergence tolerance on the step's norm, relative to the estimate's.
const STEP_TOLERANCE: f64 = 1e-8;
/// Replaces [`STEP_TOLERANCE`] when rounding error makes the line search fail.
const ROUNDING_TOLERANCE: f64 = 1e-5;
/// Convergence tolerance on the change of each dual variable.
const DUAL_TOLERANCE: f64 = 1e-3;
/// Convergence tolerance on each dual variable's excess over the unit ball.
const OVERSHOOT_TOLERANCE: f64 = 1e-6;
const MAX_ITERATIONS: u32 = 40;
const MAX_HALVINGS: u32 = 60;
/// If the warm start fails, `ε` decreases through these multiples of its final value.
const CONTINUATION: [f64; 9] = [1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0];

/// `η Σ ‖r(θ)‖ + ½‖θ − φ‖²`, without its samples.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub family: &'a Parameterization,
    pub prior: &'a [f64],
    pub step_size: f64,
}

#[derive(Debug, Clone)]
pub struct Newton {
    gradient: Vec<f64>,
    hessian: Matrix,
    step: Vec<f64>,
    step_solver: ConstrainedStepSolver,
    /// `Σ zzᵀ/ρ`.
    gram: Matrix,
    /// `Φᵀw/ρ` and `Φᵀr/ρ`, with a column for each sample of a batch.
    dual_products: Matrix,
    residual_products: Matrix,
}

impl Newton {
    pub fn new(family: &Parameterization, set: &ParameterSet) -> Self {
        let count = family.parameters();
        let width = family.offset().states() + family.offset().inputs();
        let (hessian, batch_jacobian) = (Matrix::zeros(count, count), Matrix::zeros(count, LANES));
        Self {
            gradient: vec![0.0; count],
            hessian,
            step: vec![0.0; count],
            step_solver: ConstrainedStepSolver::new(set),
            gram: Matrix::zeros(width, width),
            dual_products: batch_jacobian.clone(),
            residual_products: batch_jacobian,
        }
    }

    /// Approximates `Σ ‖Φₛ‖`, which bounds the norm of the loss's gradient.
    pub fn estimate_gradient_bound(&self, family: &Parameterization, history: &History) -> f64 {
        let sum_of_squares =
            |term: &Term| term.value * term.value * history.sums_of_squares()[term.column];
        let total: f64 = family.terms().iter().map(sum_of_squares).sum();
        (total * history.len() as f64).sqrt().max(1e-140)
    }

    /// Moves `point`, which lies in `set`, to the minimizer.
    pub fn minimize(
        &mut self,
        objective: Objective,
        set: &mut ParameterSet,
        history: &mut History,
        point: &mut [f64],
    ) -> FtrlOutcome {
        let gradient_bound = self.estimate_gradient_bound(objective.family, history);
        let relative = SMOOTHING.max(objective.step_size * gradient_bound / MAX_CONDITION);
        let smoothing = relative * gradient_bound / history.len() as f64;
        let mut iterations = 0;
        let mut descend = |smoothing: f64| {
            (0..MAX_ITERATIONS).any(|_| {
                iterations += 1;
                self.iterate(objective, smoothing, set, history, point)
            })
        };
        let solved = descend(smoothing)
            || CONTINUATION.map(|multiple| descend(multiple * smoothing)).last() == Some(&true);
        set.project(point);
        if solved { FtrlOutcome::Solved { iterations } } else { FtrlOutcome::Stalled }
    }

    /// Takes one damped step, and returns whether the method has converged.
    fn iterate(
        &mut self,
        objective: Objective,
        smoothing: f64,
        set: &ParameterSet,
        history: &mut History,
        point: &mut [f64],
    ) -> bool {
        let smoothing_squared = smoothing * smoothing;
        self.linearize(objective, smoothing_squared, history, point);
        if !self.step_solver.solve(&mut self.hessian, &self.gradient, set, point, &mut self.step) {
            return false;
        }
        let has_converged = self.update_duals(objective.family, smoothing_squared, history);
        let length = self.search_step_length(objective, smoothing_squared, history, point);
        vector::add_scaled(point, length, &self.step);
        let tolerance = if length > 0.0 { STEP_TOLERANCE } else { ROUNDING_TOLERANCE };
        has_converged && vector::norm(&self.step) <= tolerance * (1.0 + vector::norm(point))
    }

    /// The gradient `θ − φ − η Σ Φᵀr/ρ`, and the lower triangle of the matrix
    /// `I + η Σ Φᵀ(I − (wrᵀ + rwᵀ)/2ρ)Φ/ρ`, which is positive definite while `‖w‖ ≤ 1`.
    fn linearize(
        &mut self,
        objective: Objective,
        smoothing_squared: f64,
        history: &mut History,
        point: &[f64],
    ) {
        let Objective { family, prior, step_size } = objective;
        self.gradient.iter_mut().zip(point.iter().zip(prior)).for_each(|(g, (x, p))| *g = x - p);
        self.hessian.set_zero();
        self.gram.set_zero();
        for batch in history.batches() {
            batch.residuals.copy_from_slice(batch.targets);
            subtract_prediction(family, point, batch.signals, batch.residuals);
            let weights = compute_weights(batch.residuals, smoothing_squared);
            for (j, signal) in batch.signals.iter().enumerate() {
                let weighted = *signal * weights;
                let column = self.gram.col_mut(j).iter_mut().zip(batch.signals).skip(j);
                column.for_each(|(sum, other)| *sum += sum_lanes(weighted * *other));
            }
            for terms in family.terms().chunk_by(|a, b| a.parameter == b.parameter) {
                let (mut dual_products, mut residual_products) =
                    (Lanes::default(), Lanes::default());
                for term in terms {
                    let weighted = batch.signals[term.column] * term.value * weights;
                    dual_products = dual_products + weighted * batch.duals[term.row];
                    residual_products = residual_products + weighted * batch.residuals[term.row];
                }
                let parameter = terms[0].parameter;
                self.gradient[parameter] -= step_size * sum_lanes(residual_products);
                for s in 0..LANES {
                    self.dual_products[(parameter, s)] = dual_products.0[s];
                    self.residual_products[(parameter, s)] = residual_products.0[s];
                }
            }
            self.hessian.add_product(-1.0, &self.dual_products, self.residual_products.t());
        }
        self.hessian.symmetrize();
        for a in family.terms() {
            let earlier = family.terms().iter().take_while(|b| b.parameter <= a.parameter);
            for b in earlier.filter(|b| b.row == a.row) {
                let product = self.gram[(a.column.max(b.column), a.column.min(b.column))];
                self.hessian[(a.parameter, b.parameter)] += a.value * b.value * product;
            }
        }
        self.hessian.scale(step_size);
        self.hessian.add_diagonal(1.0);
    }

    /// Linearizes `ρw = r` along the step, `w ← (r + δr − w rᵀδr/ρ)/ρ`, and projects `w` onto the
    /// unit ball. Returns whether the dual variables have converged.
    fn update_duals(
        &self,
        family: &Parameterization,
        smoothing_squared: f64,
        history: &mut History,
    ) -> bool {
        let mut has_converged = true;
        for batch in history.batches() {
            batch.changes.fill(Lanes::default());
            subtract_prediction(family, &self.step, batch.signals, batch.changes);
            let weights = compute_weights(batch.residuals, smoothing_squared);
            let directional_change = dot::<Lanes, Lanes>(batch.residuals, batch.changes);
            let mut squared_change = Lanes::default();
            for ((w, r), dr) in batch.duals.iter_mut().zip(&*batch.residuals).zip(&*batch.changes) {
                let next = (*r + *dr - *w * directional_change * weights) * weights;
                squared_change = squared_change + (next - *w) * (next - *w);
                *w = next;
            }
            let lengths = dot::<Lanes, Lanes>(batch.duals, batch.duals);
            has_converged &=
                squared_change.0.iter().all(|&square| square <= DUAL_TOLERANCE * DUAL_TOLERANCE)
                    && lengths.0.iter().all(|&square| square <= 1.0 + 2.0 * OVERSHOOT_TOLERANCE);
            let shrink = Lanes::from_fn(|s| 1.0 / lengths.0[s].max(1.0).sqrt());
            batch.duals.iter_mut().for_each(|w| *w = *w * shrink);
        }
        has_converged
    }

    /// Halves the step until the smoothed objective satisfies Armijo's rule. The decrease is summed
    /// from differences to avoid cancellation.
    fn search_step_length(
        &self,
        objective: Objective,
        smoothing_squared: f64,
        history: &mut History,
        point: &[f64],
    ) -> f64 {
        let slope = vector::dot(&self.gradient, &self.step);
        let offsets = point.iter().zip(objective.prior).zip(&self.step);
        let linear: f64 = offsets.map(|((x, prior), step)| (x - prior) * step).sum();
        let quadratic = 0.5 * vector::dot(&self.step, &self.step);
        let lengths = (0..MAX_HALVINGS).map(|halvings| 0.5f64.powi(halvings as i32));
        let is_sufficient_decrease = |&t: &f64| {
            let increase = t * (linear + t * quadratic)
                + objective.step_size * compute_loss_change(history, smoothing_squared, t);
            increase <= 1e-4 * t * slope
        };
        lengths.into_iter().find(is_sufficient_decrease).unwrap_or(0.0)
    }
}

/// The sum over a batch, in an order that vectorizes.
#[inline(always)]
fn sum_lanes(Lanes(x): Lanes) -> f64 {
    let sums: [f64; 4] = std::array::from_fn(|i| (x[i] + x[i + 4]) + (x[i + 8] + x[i + 12]));
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}

/// `1/ρ` for each sample.
#[inline(always)]
fn compute_weights(residuals: &[Lanes], smoothing_squared: f64) -> Lanes {
    let Lanes(squares) = dot(residuals, residuals);
    Lanes::from_fn(|s| 1.0 / (squares[s] + smoothing_squared).sqrt())
}

/// `residuals −= Φ · parameters`.
#[inline(always)]
fn subtract_prediction(
    family: &Parameterization,
    parameters: &[f64],
    signals: &[Lanes],
    residuals: &mut [Lanes],
) {
    for term in family.terms() {
        let factor = term.value * parameters[term.parameter];
        residuals[term.row] = residuals[term.row] - signals[term.column] * factor;
    }
}

/// `Σ ρ(r + t δr) − ρ(r)`.
fn compute_loss_change(history: &mut History, smoothing_squared: f64, t: f64) -> f64 {
    let change = |batch: Batch| {
        let [mut before, mut after, mut growth] =
            [smoothing_squared, smoothing_squared, 0.0].map(|value| Lanes([value; LANES]));
        for (&r, &dr) in batch.residuals.iter().zip(&*batch.changes) {
            let next = r + dr * t;
            (before, after) = (before + r * r, after + next * next);
            growth = growth + dr * t * (r + next);
        }
        sum_lanes(growth * Lanes::from_fn(|s| 1.0 / (before.0[s].sqrt() + after.0[s].sqrt())))
    };
    history.batches().map(change).sum()
}
