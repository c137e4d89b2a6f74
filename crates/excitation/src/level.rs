//! The level of persistent excitation of a signal.

use lqr_core::{Cholesky, Matrix, ProblemError, check};

/// The constant `c_p` of persistent excitation that `signal`, with one column per step, achieved:
/// the minimum, over all starts `t`, of `λ_min(Σ VₖVₖᵀ)` for `k` from `t` to `t + window − 1`.
///
/// `Vₖ` stacks `depth` columns from `k` on. Muthirayan and Khargonekar's Eq. 17 takes states and
/// inputs at depth 1; their Eq. 71 takes inputs at depth `n + 1`.
///
/// # Errors
/// If the signal is not finite or is shorter than one window, or a size is zero.
pub fn excitation_level(signal: &Matrix, depth: usize, window: usize) -> Result<f64, ProblemError> {
    let (width, steps) = signal.shape();
    check::matrix("signal", signal, width, steps)?;
    check::count("depth", depth as u64, steps as u64)?;
    check::count("window", window as u64, (steps + 1 - depth) as u64)?;
    let size = width * depth;
    check::dimension("signal", size)?;
    let (mut columns, mut gram) = (Matrix::zeros(size, window), Matrix::zeros(size, size));
    let (mut factor, mut level) = (Cholesky::new(size), f64::INFINITY);
    for k in 0..=steps - depth {
        for (lag, part) in columns.col_mut(k % window).chunks_exact_mut(width).enumerate() {
            part.copy_from_slice(signal.col(k + lag));
        }
        if k + 1 < window {
            continue;
        }
        // A factorization shows cheaply that most windows do not lower the minimum.
        gram.set_product(&columns, columns.t());
        gram.add_diagonal(-level * (1.0 - 1e-9));
        if factor.factor(&gram).is_err() {
            let min_singular_value =
                if window < size { 0.0 } else { columns.singular_values()[size - 1] };
            level = level.min(min_singular_value * min_singular_value);
        }
    }
    Ok(level)
}
