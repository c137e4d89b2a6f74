//! The Lyapunov equation, and the cost of a given gain.

use std::array::from_fn;

use lqr_linalg::dense::{Dense, ProductForm};

use crate::{Cost, Matrix, Plant, RiccatiError, check};

/// `2⁴⁴` steps distinguish a spectral radius of `1 − 10⁻¹¹` from 1, well above rounding error.
const MAX_DOUBLINGS: u32 = 44;
/// A power with a squared norm below this proves stability.
pub(crate) const STABLE_NORM: f64 = 0.25;
/// A power with a squared norm below this adds less than rounding error to the sum.
const NEGLIGIBLE_NORM: f64 = 1e-18;

/// The workspace for Lyapunov equations of one size. Only `new` allocates.
#[derive(Debug, Clone)]
pub struct Lyapunov {
    matrices: [Matrix; 2],
    vectors: [Vec<f64>; 3],
}

impl Lyapunov {
    /// A workspace for `size` states.
    pub fn new(size: usize) -> Self {
        Self {
            matrices: from_fn(|_| Matrix::zeros(size, size)),
            vectors: from_fn(|_| Matrix::new_vector(size)),
        }
    }

    /// Replaces the symmetric `x` by `Σₖ FᵏX(Fᵏ)ᵀ`, by Smith's doubling.
    ///
    /// # Errors
    /// If the powers of `f` do not vanish, so success proves that `f` is stable.
    pub fn solve_in_place(&mut self, f: &Matrix, x: &mut Matrix) -> Result<(), RiccatiError> {
        let Self { matrices: [power, product], vectors: [scales, inverse_scales, sums] } = self;
        power.copy_from(f);
        let mut residual = f64::INFINITY;
        // The scaled norm holds each state to its own variance. The plain one covers an indefinite `x`.
        let measure = |power: &Matrix, x: Option<&Matrix>| {
            residual = power.inner(power);
            if let Some(x) = x.filter(|_| residual * residual < NEGLIGIBLE_NORM) {
                let floor = 1e-100 * x.trace().abs() + 1e-200;
                for i in 0..x.rows() {
                    scales[i] = x[(i, i)].abs() + floor;
                    inverse_scales[i] = 1.0 / scales[i];
                }
                residual = residual.max(compute_scaled_norm(power, inverse_scales, scales, sums));
            }
            residual
        };
        let decay = sum_powers((power, product), Some(x), NEGLIGIBLE_NORM, measure);
        let error = RiccatiError::NotConverged { iterations: MAX_DOUBLINGS, residual };
        if decay.is_some() && x.is_finite() { Ok(()) } else { Err(error) }
    }
}

/// How the powers `Fᵗ` of a stable matrix decay, sampled at `t = 1, 2, 4, …`.
pub(crate) struct Decay {
    /// The first `t` with `‖Fᵗ‖² <` [`STABLE_NORM`].
    pub horizon: f64,
    /// The largest `t²‖Fᵗ‖²`.
    pub peak: f64,
}

/// Squares `power` until its squared norm, from `measure(power, x)`, is below `threshold`, and sums
/// `x` over the powers on the way. `None` if they do not vanish.
#[inline(always)]
pub(crate) fn sum_powers<M: Dense>(
    (power, product): (&mut M, &mut M),
    mut x: Option<&mut M>,
    threshold: f64,
    mut measure: impl FnMut(&M, Option<&M>) -> f64,
) -> Option<Decay> {
    let (mut decay, mut steps) = (Decay { horizon: 1.0, peak: 0.0 }, 1.0);
    for _ in 0..MAX_DOUBLINGS {
        let norm = measure(power, x.as_deref());
        if !norm.is_finite() {
            break;
        }
        decay.peak = decay.peak.max(steps * steps * norm);
        steps *= 2.0;
        decay.horizon = if norm < STABLE_NORM { decay.horizon } else { steps };
        if let Some(x) = x.as_deref_mut().filter(|_| norm >= threshold) {
            product.assign_product(power, x);
            x.add_product(ProductForm::LowerTransposed, 1.0, product, power);
            x.mirror_lower();
        }
        // ‖F²‖ ≤ ‖F‖²
        if norm * norm < threshold {
            return Some(decay);
        }
        product.assign_product(power, power);
        std::mem::swap(power, product);
    }
    None
}

/// `Σᵢⱼ row_weights[i] · matrix[i, j]² · col_weights[j]`. `sums` is scratch.
#[inline(always)]
pub(crate) fn compute_scaled_norm<M: Dense>(
    matrix: &M,
    row_weights: &M::Vector,
    col_weights: &M::Vector,
    sums: &mut M::Vector,
) -> f64 {
    sums.as_mut().fill(0.0);
    matrix.add_weighted_squares(col_weights, sums);
    crate::vector::dot(sums.as_ref(), row_weights.as_ref())
}

/// Solves `X = FXFᵀ + W` for a symmetric `W`: the steady-state covariance of `x' = Fx + w`.
///
/// # Errors
/// [`RiccatiError::Unstable`] unless `F` is stable; also if `W` is not symmetric up to rounding.
pub fn solve_lyapunov(f: &Matrix, w: &Matrix) -> Result<Matrix, RiccatiError> {
    check::dimension("f", f.rows())?;
    check::matrix("f", f, f.rows(), f.rows())?;
    check::matrix("w", w, f.rows(), f.rows())?;
    check::symmetric("w", w)?;
    let mut x = w.clone();
    x.symmetrize();
    match Lyapunov::new(f.rows()).solve_in_place(f, &mut x) {
        Ok(()) => Ok(x),
        Err(_) => Err(RiccatiError::Unstable { radius: f.spectral_radius() }),
    }
}

/// `P(Θ, K)`: under `u = −Kx` the cost from `x` onwards is `xᵀPx`.
///
/// # Errors
/// [`RiccatiError::Unstable`] unless `A − BK` is stable.
pub fn policy_value(plant: &Plant, cost: &Cost, gain: &Matrix) -> Result<Matrix, RiccatiError> {
    cost.check_plant_size(plant)?;
    check::matrix("gain", gain, plant.inputs(), plant.states())?;
    // Q + KᵀRK − SK − KᵀSᵀ
    let mut stage = cost.q() + &(&gain.transpose() * &(cost.r() * gain));
    stage.add_product(-2.0, cost.s(), gain);
    stage.symmetrize();
    solve_lyapunov(&plant.closed_loop(gain).transpose(), &stage)
}

/// `J(Θ, K) = tr(P(Θ, K) W)`: the mean cost of a step under noise of covariance `W`.
///
/// # Errors
/// [`RiccatiError::Unstable`] unless `A − BK` is stable.
pub fn average_cost(
    plant: &Plant,
    cost: &Cost,
    gain: &Matrix,
    noise: &Matrix,
) -> Result<f64, RiccatiError> {
    check::semidefinite("noise", noise, plant.states())?;
    Ok(policy_value(plant, cost, gain)?.inner(noise))
}
