//! Step and frequency responses of a predictor's plant, and their summaries.

use lqr_core::{Eigenvalue as Complex, Inverse, Matrix};

use super::predictor::Predictor;

impl Predictor {
    /// Returns each output's response to a unit step of `input` at sample 0, without the delay.
    pub fn simulate_step(&self, input: usize, length: usize) -> Vec<Vec<f64>> {
        let layout = self.layout;
        let (p, count) = (layout.output_count, layout.plant_state_count());
        let mut responses = vec![Vec::with_capacity(length); p];
        let (mut state, mut next) = (vec![0.0; count], vec![0.0; count]);
        for _ in 0..length {
            next.copy_from_slice(&self.coefficients.col(layout.input_column(input))[..count]);
            for (l, response) in responses.iter_mut().enumerate() {
                let chain = layout.plant_state(l, 0)..layout.plant_state(l + 1, 0);
                response.push(state[chain.start] + self.feedthrough[(l, input)]);
                lqr_core::vector::add_scaled(
                    &mut next,
                    state[chain.start],
                    self.coefficients.col(layout.plant_column(l)),
                );
                lqr_core::vector::add_scaled(
                    &mut next[chain.clone()],
                    1.0,
                    &state[chain.start + 1..chain.end],
                );
            }
            state.iter_mut().zip(&next).for_each(|(x, next)| *x = self.shift * *x + next);
        }
        responses
    }

    /// Evaluates the polynomial of `column` in the chain of `output`, `Σ Θₖ δⁿ⁻¹⁻ᵏ`, after
    /// `leading · δⁿ`, and without its last `skipped` coefficients.
    fn evaluate_polynomial(
        &self,
        (output, column): (usize, usize),
        leading: f64,
        skipped: usize,
        delta: Complex,
    ) -> Complex {
        let chain =
            self.layout.plant_state(output, 0)..self.layout.plant_state(output + 1, 0) - skipped;
        self.coefficients.col(column)[chain]
            .iter()
            .fold(leading.into(), |sum: Complex, &c| sum * delta + c)
    }

    /// Returns the transfer matrix from `columns` to `x₁` at `z`, as real parts above imaginary
    /// parts; NaN at a pole. For an integrating output it is multiplied by `z − 1`.
    pub fn evaluate_transfer(
        &self,
        z: Complex,
        columns: &[usize],
        is_integrating: &[bool],
    ) -> Matrix {
        let (layout, p, delta) = (self.layout, self.layout.output_count, z - self.shift);
        let mut denominator = Matrix::zeros(2 * p, 2 * p);
        let mut numerator = Matrix::zeros(2 * p, columns.len());
        for i in 0..p {
            for l in 0..p {
                let entry = -self.evaluate_polynomial(
                    (i, layout.plant_column(l)),
                    -f64::from(i == l),
                    is_integrating[l].into(),
                    delta,
                );
                (denominator[(i, l)], denominator[(p + i, p + l)]) = (entry.re, entry.re);
                (denominator[(p + i, l)], denominator[(i, p + l)]) = (entry.im, -entry.im);
            }
            for (j, &column) in columns.iter().enumerate() {
                let entry = self.evaluate_polynomial((i, column), 0.0, 0, delta);
                (numerator[(i, j)], numerator[(p + i, j)]) = (entry.re, entry.im);
            }
        }
        let is_regular = Inverse::new(2 * p).invert(&mut denominator).is_ok();
        &(&denominator * &numerator) * if is_regular { 1.0 } else { f64::NAN }
    }

    /// The steady-state gains or, for an integrating output, the steady change per sample.
    pub fn compute_gains(&self, is_integrating: &[bool]) -> Matrix {
        let layout = self.layout;
        let columns: Vec<usize> = (0..layout.input_count).map(|j| layout.input_column(j)).collect();
        let transfer = self.evaluate_transfer(1.0.into(), &columns, is_integrating);
        Matrix::from_fn(layout.output_count, layout.input_count, |i, j| {
            transfer[(i, j)] + if is_integrating[i] { 0.0 } else { self.feedthrough[(i, j)] }
        })
    }

    /// The response of `output` to `input` at `frequency` radians per sample, without the whole
    /// samples of `whole_delay`.
    pub fn compute_frequency_response(
        &self,
        (output, input): (usize, usize),
        frequency: f64,
        whole_delay: f64,
    ) -> Complex {
        let (p, z) = (self.layout.output_count, Complex::cis(frequency));
        let transfer =
            self.evaluate_transfer(z, &[self.layout.input_column(input)], &vec![false; p]);
        let fraction = self.delays[input] - whole_delay;
        let undelayed = Complex::new(transfer[(output, 0)], transfer[(p + output, 0)])
            + self.feedthrough[(output, input)];
        undelayed * (z.conj() * fraction + (1.0 - fraction))
    }
}

/// Returns the time at which `response` first reaches `1 − 1/e` of `final_value`, or NaN. The
/// interpolation is exact for a first-order lag.
pub(super) fn measure_time_constant(response: &[f64], final_value: f64) -> f64 {
    let remaining = |t: usize| 1.0 - response[t] / final_value;
    let threshold = (-1.0_f64).exp();
    match (0..response.len()).find(|&t| remaining(t) <= threshold) {
        None => f64::NAN,
        Some(0) => 0.0,
        Some(t) => {
            let (before, after) = (remaining(t - 1).ln(), remaining(t).max(1e-3).ln());
            (t - 1) as f64 + (before + 1.0) / (before - after)
        }
    }
}
