//! Newton's method (Hewer's iteration), which verifies a solution and corrects it if needed.

use lqr_linalg::dense::Dense;

use super::workspace::Workspace;
use crate::RiccatiError;
use crate::lyapunov::{Decay, STABLE_NORM, compute_scaled_norm, sum_powers};

/// The estimated relative error at which a cold start stops, and a warm one.
const COLD_TOLERANCE: f64 = 1e-12;
const WARM_TOLERANCE: f64 = 1e-9;
/// Far from the solution each step only halves the error.
const MAX_COLD_STEPS: u32 = 200;
/// Past this many steps, or this relative correction, doubling is faster than a warm start.
const MAX_WARM_STEPS: u32 = 6;
const MAX_WARM_CORRECTION: f64 = 0.05;
/// A correction that moves the stability margin by less than this fraction needs no new proof.
const MAX_MARGIN_CHANGE: f64 = 0.01;
/// If the residual has stopped falling, the last correction estimates the error that rounding leaves.
/// A solution with a larger one is rejected.
const MAX_STAGNANT_CORRECTION: f64 = 1e-4;
/// The relative error of the gain is about `ε` over the smallest relative pivot of `R + BᵀPB`.
const MIN_HESSIAN_PIVOT: f64 = 1e-5;

/// How to start from the loaded `P`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// It is far from the solution: begin with doubling.
    Cold,
    /// It is near the solution, whose closed loop has about this [`Conditioning::horizon`].
    Warm { horizon: f64 },
}

/// How sensitive a verified solution is.
#[derive(Debug, Clone, Copy)]
pub(super) struct Conditioning {
    /// The steps in which the closed loop halves any state: about the ratio of error to residual.
    pub horizon: f64,
    /// The relative change of the stability margin that the residual can cause. It is about 1 if only
    /// rounding error makes a mode controllable or observable.
    pub margin_uncertainty: f64,
    /// Whether a pivot of `R + BᵀPB` is below [`MIN_HESSIAN_PIVOT`].
    pub is_hessian_ill_conditioned: bool,
}

impl<M: Dense> Workspace<M> {
    /// Iterates on `p` until its residual is small and the powers of its closed loop vanish.
    #[inline(always)]
    pub(super) fn solve(&mut self, start: Start) -> Result<Conditioning, RiccatiError> {
        let (is_cold, size) = (start == Start::Cold, self.state_count as f64);
        let (mut horizon, tolerance, max_steps) = match start {
            Start::Cold => (1.0, COLD_TOLERANCE, MAX_COLD_STEPS),
            Start::Warm { horizon } => (horizon, WARM_TOLERANCE, MAX_WARM_STEPS),
        };
        self.p.read_diagonal(&mut self.vectors[0]);
        let (mut iterations, mut residual, mut stagnant_residual) =
            (0, f64::INFINITY, f64::INFINITY);
        let (mut has_corrected, mut is_doubling, mut may_restart) = (false, is_cold, is_cold);
        let mut final_conditioning = None;
        for _ in 0..max_steps {
            if self.compute_gain().is_none() {
                break;
            }
            if let Some((residual, sensitivity)) = final_conditioning {
                return Ok(self.get_conditioning(horizon, residual, sensitivity));
            }
            self.compute_closed_loop();
            let (cancellation, is_open_loop_smaller) =
                if is_doubling { (1.0, false) } else { self.compute_scales() };
            if is_open_loop_smaller {
                self.compute_open_loop_step();
            } else {
                self.compute_closed_loop_step();
            }
            self.next.add_scaled(-1.0, &self.p);
            if is_doubling {
                let count = self.run_doubling();
                (iterations, horizon) = (iterations + count, (1_u64 << count) as f64 / 16.0);
                (has_corrected, is_doubling, stagnant_residual) = (false, false, f64::INFINITY);
                self.p.add_scaled(1.0, &self.next);
                continue;
            }
            let [power, product, ..] = &mut self.matrices;
            let [_, scales, inverse_scales, sums, ..] = &mut self.vectors;
            residual = compute_scaled_norm(&self.next, inverse_scales, inverse_scales, sums).sqrt();
            let is_rounding = residual <= f64::EPSILON * (size / cancellation).max(2.0)
                || residual > stagnant_residual;
            let error = residual * cancellation * horizon.max(1.0);
            let is_converged = is_rounding || error <= tolerance;
            // Δ = FᵀΔF + residual. Its sum need not be more accurate than the step or the tolerance.
            let truncation = if error > 1e-3 { 1e-4 } else { 0.01 * tolerance / error };
            power.assign(&self.closed_loop_t);
            let Some(decay) = sum_powers(
                (power, product),
                if is_converged { None } else { Some(&mut self.next) },
                if is_converged { STABLE_NORM } else { truncation },
                #[inline(always)]
                |power, _| compute_scaled_norm(power, inverse_scales, scales, sums),
            ) else {
                // Newton's method needs a stabilizing gain. Doubling does not, and is more accurate
                // from this closer start.
                is_doubling = std::mem::take(&mut may_restart) && !is_converged;
                if is_doubling { continue } else { break }
            };
            horizon = decay.horizon;
            if is_converged && (is_rounding || residual * cancellation * horizon <= tolerance) {
                let sensitivity = self.estimate_sensitivity(&decay);
                return Ok(self.get_conditioning(horizon, residual, sensitivity));
            } else if !is_converged {
                let correction =
                    compute_scaled_norm(&self.next, inverse_scales, inverse_scales, sums).sqrt();
                if !(is_cold || correction <= size.sqrt() * MAX_WARM_CORRECTION) {
                    break;
                }
                self.p.add_scaled(1.0, &self.next);
                iterations += 1;
                // The next residual is quadratic in the correction. If that is negligible, and the
                // stability margin hardly moves, only the gain remains to be updated.
                if !is_cold && correction * correction * cancellation * horizon <= tolerance {
                    let sensitivity = self.estimate_sensitivity(&decay);
                    let margin_change = correction * sensitivity;
                    if margin_change <= MAX_MARGIN_CHANGE
                        && margin_change * correction * cancellation <= tolerance
                    {
                        final_conditioning = Some((margin_change * correction, sensitivity));
                    }
                }
                // The first correction may overshoot, and so increase the residual.
                let may_stagnate =
                    has_corrected && correction * cancellation <= MAX_STAGNANT_CORRECTION;
                stagnant_residual = if may_stagnate { 0.7 * residual } else { f64::INFINITY };
                has_corrected = true;
            }
        }
        Err(RiccatiError::NotConverged { iterations, residual })
    }

    /// The relative change of the stability margin for each unit of scaled residual.
    #[inline(always)]
    fn estimate_sensitivity(&mut self, decay: &Decay) -> f64 {
        let ([root, ..], [_, scales, ones, sums, _]) = (&mut self.matrices, &mut self.vectors);
        // A perturbation δ of Q moves a slow pole by about δ‖G₀‖t²‖Fᵗ‖² of its margin.
        root.assign(&self.b);
        root.right_solve_lower_transpose(&self.factor);
        ones.as_mut().fill(1.0);
        compute_scaled_norm(root, scales, ones, sums) * decay.peak
    }

    #[inline(always)]
    fn get_conditioning(&mut self, horizon: f64, residual: f64, sensitivity: f64) -> Conditioning {
        let (size, factor) = (self.input_count, &mut self.factor);
        Conditioning {
            horizon,
            margin_uncertainty: residual.max(f64::EPSILON) * sensitivity,
            is_hessian_ill_conditioned: size > 1
                && self.hessian.factor(size, MIN_HESSIAN_PIVOT, factor).is_none(),
        }
    }

    /// Each state's scale is the sum of the terms of its diagonal entry of the residual, so norms in
    /// these scales do not depend on units. Returns the mean factor by which they exceed `P + Q`,
    /// and whether the terms of `AᵀPA` are smaller than they are.
    #[inline(always)]
    fn compute_scales(&mut self) -> (f64, bool) {
        let [initial, scales, inverse_scales, diagonal, input_weights] = &mut self.vectors;
        self.p.read_diagonal(diagonal);
        self.q.read_diagonal(scales);
        self.r.read_diagonal(input_weights);
        for (entry, scale) in diagonal.as_mut().iter_mut().zip(scales.as_mut()) {
            *entry = entry.abs() + scale.abs();
            *scale = *entry;
        }
        self.closed_loop_t.add_weighted_squares(diagonal, scales);
        self.gain_t.add_weighted_squares(input_weights, scales);
        // Floors for a state whose cost-to-go is zero, or tends to zero from its initial value.
        let floor = 1e-100 * diagonal.as_ref().iter().sum::<f64>() + 1e-200;
        for (i, scale) in scales.as_mut().iter_mut().enumerate() {
            *scale = scale.abs() + f64::EPSILON * f64::EPSILON * initial.as_ref()[i].abs() + floor;
            inverse_scales.as_mut()[i] = 1.0 / *scale;
        }
        let size = self.state_count as f64;
        let open_loop_norm =
            compute_scaled_norm(&self.a_t, inverse_scales, diagonal, input_weights);
        (
            size / crate::vector::dot(diagonal.as_ref(), inverse_scales.as_ref()),
            open_loop_norm < size,
        )
    }
}
