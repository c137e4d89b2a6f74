//! Discretization of continuous-time models.

use crate::{Matrix, Plant, ProblemError, check};

/// For a matrix of norm at most ½, later terms of the exponential's series are below rounding.
const SERIES_TERM_COUNT: u32 = 16;

/// The plant that `dx/dt = Ax + Bu` is at the sampling instants, when each input is held for
/// `period`: `e^(A·period)`, and `∫₀^period e^(As) ds · B`. `A` may be singular or stiff.
///
/// # Errors
/// Unless the period is above zero and the result is finite.
pub fn zero_order_hold(continuous: &Plant, period: f64) -> Result<Plant, ProblemError> {
    check::positive("dt", period)?;
    let (a, n) = (continuous.a(), continuous.states());
    let halvings = (2.0 * n as f64 * a.max_abs() * period).log2().ceil().max(0.0) as i32;
    let step = period * 0.5_f64.powi(halvings);
    // Φ = Σₖ (A·step)ᵏ / (k + 1)!, by Horner's rule.
    let mut series = Matrix::identity(n);
    for k in (2..=SERIES_TERM_COUNT).rev() {
        series = &(a * &series) * (step / f64::from(k));
        series.add_diagonal(1.0);
    }
    // Keeping E = e^(A·step) − I saves the digits of slow modes. Twice the step has (2I + E)E.
    let (mut change, mut b) = (&(a * &series) * step, &(&series * continuous.b()) * step);
    for _ in 0..halvings {
        let mut doubling = change.clone();
        doubling.add_diagonal(2.0);
        (change, b) = (&doubling * &change, &doubling * &b);
    }
    change.add_diagonal(1.0);
    let cause = "is too long: the state overflows within one period";
    Plant::new(change, b).map_err(|_| ProblemError::Invalid { name: "dt", cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_samples_to(continuous: Plant, period: f64, expected: Plant) {
        let actual = zero_order_hold(&continuous, period).unwrap();
        assert!(actual.distance(&expected) < 1e-13, "{actual:?}");
    }

    #[test]
    fn matches_closed_forms() {
        let plant = |a: [[f64; 2]; 2], b: [[f64; 1]; 2]| Plant::new(a, b).unwrap();
        let cart = plant([[0.0, 1.0], [0.0, 0.0]], [[0.0], [1.0]]);
        assert_samples_to(cart, 3.0, plant([[1.0, 3.0], [0.0, 1.0]], [[4.5], [3.0]]));

        let (sin, cos) = 20.0_f64.sin_cos();
        let spring = plant([[0.0, 1.0], [-1.0, 0.0]], [[0.0], [1.0]]);
        assert_samples_to(spring, 20.0, plant([[cos, sin], [-sin, cos]], [[1.0 - cos], [sin]]));

        let (stiff, slow) = (plant([[-1e9, 0.0], [0.0, -1.0]], [[1e9], [1.0]]), (-1.0_f64).exp());
        assert_samples_to(stiff, 1.0, plant([[0.0, 0.0], [0.0, slow]], [[1.0], [1.0 - slow]]));
    }

    #[test]
    fn rejects_invalid_periods_and_overflow() {
        let growing = Plant::new([[1.0]], [[1.0]]).unwrap();
        for period in [0.0, -1.0, f64::NAN, 1e4, 1e100] {
            assert_eq!(zero_order_hold(&growing, period).unwrap_err().name(), Some("dt"));
        }
    }
}
