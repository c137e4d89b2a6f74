//! Verifies Farkas certificates: the only evidence on which a problem is reported infeasible.
//!
//! For multipliers `λ` on the hard rows, every feasible trajectory has `λᵀ(y − b) ≤ 0`, where `b`
//! is the bound on each multiplier's side. An adjoint sweep writes `λᵀy` as a constant plus
//! `Σ gₖᵀuₖ`. If its minimum over the input bounds exceeds `λᵀb`, no trajectory is feasible. The
//! test uses the model and the bounds, and no weight of the cost.

use lqr_core::vector::dot;

use super::{ActiveConstraint, Context, Problem};

/// A sum below this fraction of its terms counts as zero, so a certificate is exact for
/// coefficients within this relative distance of the problem's.
const CANCELLATION_TOLERANCE: f64 = 1e-9;
/// Candidates carry small multipliers from rounding or from an unfinished iteration. Each attempt
/// drops those below one of these fractions of the largest, in row norms.
const DROP_THRESHOLDS: [f64; 4] = [0.0, 1e-11, 1e-7, 1e-3];

#[derive(Debug, Clone)]
pub(super) struct CertificateVerifier {
    /// Zero between uses.
    multipliers: Vec<f64>,
    costate: Vec<f64>,
    /// `∂(λᵀy)/∂z` at a stage, and the sum of the magnitudes of each entry's terms.
    gradient: Vec<f64>,
    terms: Vec<f64>,
}

/// A sum, and the sum of the magnitudes of its terms.
#[derive(Default)]
struct Sum {
    value: f64,
    terms: f64,
}

impl Sum {
    fn add(&mut self, term: f64) {
        self.value += term;
        self.terms += term.abs();
    }
}

impl CertificateVerifier {
    pub fn new(problem: &Problem) -> Self {
        let [gradient, terms] = [0; 2].map(|_| vec![0.0; problem.dims.variable_count()]);
        let costate = vec![0.0; problem.dims.states];
        Self { multipliers: vec![0.0; problem.lower.len()], costate, gradient, terms }
    }

    /// Whether `candidate` proves that the hard rows are infeasible.
    pub fn verify(
        &mut self,
        context: &Context,
        row_norm: &[f64],
        candidate: &[ActiveConstraint],
    ) -> bool {
        let problem = context.problem;
        // The sweep finds the best multipliers of the input bounds by itself.
        let usable = candidate.iter().filter(|&&ActiveConstraint { row, multiplier }| {
            problem.penalty[row].is_infinite()
                && !problem.is_input(row)
                && problem.get_active_bound(row, multiplier).0.is_finite()
        });
        let size = |active: &ActiveConstraint| active.multiplier.abs() * row_norm[active.row];
        let (largest, mut previous_count) = (usable.clone().map(size).fold(0.0, f64::max), 0);
        DROP_THRESHOLDS.into_iter().any(|threshold| {
            let kept = usable.clone().filter(|active| size(active) > threshold * largest);
            let count = kept.clone().count();
            if std::mem::replace(&mut previous_count, count) == count {
                return false;
            }
            kept.clone().for_each(|active| self.multipliers[active.row] = active.multiplier);
            let stage_count = kept.clone().map(|active| problem.locate(active.row).0 + 1).max();
            let gap = self.compute_gap(context, stage_count.unwrap_or(0));
            kept.for_each(|active| self.multipliers[active.row] = 0.0);
            gap.value > CANCELLATION_TOLERANCE * gap.terms
        })
    }

    /// The minimum of `λᵀ(y − b)` over the input bounds, for `λ` zero after `stage_count` stages.
    fn compute_gap(&mut self, context: &Context, stage_count: usize) -> Sum {
        let (problem, n, mut gap) = (context.problem, context.problem.dims.states, Sum::default());
        self.costate.fill(0.0);
        for stage in (0..stage_count).rev() {
            let is_terminal = stage == problem.horizon;
            self.gradient.fill(0.0);
            self.terms.fill(0.0);
            let rows =
                if is_terminal { 0..problem.terminal_row_count } else { problem.stage_rows(stage) };
            for row in rows.clone() {
                let multiplier = self.multipliers[row];
                if multiplier != 0.0 {
                    accumulate(
                        &mut self.gradient,
                        &mut self.terms,
                        multiplier,
                        problem.coefficients(row),
                    );
                    gap.add(-multiplier * problem.get_active_bound(row, multiplier).0);
                    gap.add(if problem.has_affine {
                        multiplier * problem.row_affine[row]
                    } else {
                        0.0
                    });
                }
            }
            for (i, &costate) in self.costate.iter().enumerate().filter(|pair| *pair.1 != 0.0) {
                let coefficients = problem.models.at(stage).next.row(i);
                accumulate(&mut self.gradient, &mut self.terms, costate, coefficients);
            }
            if problem.has_affine && !is_terminal {
                gap.add(dot(&self.costate, problem.affine.col(stage)));
            }
            for (entry, terms) in self.gradient.iter_mut().zip(&self.terms) {
                *entry = if entry.abs() <= CANCELLATION_TOLERANCE * terms { 0.0 } else { *entry };
            }
            for (row, &slope) in rows.zip(&self.gradient[n..]).filter(|pair| *pair.1 != 0.0) {
                gap.add(slope * if slope > 0.0 { problem.lower[row] } else { problem.upper[row] });
            }
            if !gap.value.is_finite() {
                break;
            }
            self.costate.copy_from_slice(&self.gradient[..n]);
        }
        self.costate.iter().zip(context.state).for_each(|(costate, x)| gap.add(costate * x));
        gap
    }
}

/// `sums += factor · values` and `terms += |factor · values|`.
fn accumulate(sums: &mut [f64], terms: &mut [f64], factor: f64, values: &[f64]) {
    for ((sum, terms), value) in sums.iter_mut().zip(terms).zip(values) {
        *sum += factor * value;
        *terms += (factor * value).abs();
    }
}
