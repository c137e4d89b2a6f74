//! The recent moves of every signal, filtered by each candidate noise polynomial.

use lqr_core::lanes::{LANES, Lanes, Pack};

/// The number of past moves of an input that a model can use.
pub const MAX_LAGS: usize = 36;
/// The degree of the noise polynomial `C`.
pub(super) const NOISE_ORDER: usize = 3;
/// The last `NOISE_ORDER` innovations are recomputed from the history.
const DEPTH: usize = MAX_LAGS + NOISE_ORDER + 1;

/// The roots of the candidates for `C`, one for each SIMD lane. The first is an exact sensor under a
/// random-walk disturbance, and the last ones are slow plants under a noisy sensor.
const NOISE_ROOTS: [[f64; NOISE_ORDER]; LANES] = [
    [0.0, 0.0, 0.0],
    [0.5, 0.0, 0.0],
    [0.8, 0.0, 0.0],
    [0.95, 0.0, 0.0],
    [0.6, 0.6, 0.0],
    [0.85, 0.5, 0.0],
    [0.97, 0.5, 0.0],
    [0.85, 0.8, 0.0],
    [0.97, 0.8, 0.0],
    [0.98, 0.93, 0.0],
    [0.7, 0.5, 0.5],
    [0.92, 0.6, 0.6],
    [0.85, 0.8, 0.7],
    [0.97, 0.9, 0.6],
    [0.97, 0.8, 0.8],
    [0.98, 0.93, 0.85],
];

/// `cₖ` of `C(q) = 1 + c₀q⁻¹ + c₁q⁻² + c₂q⁻³` in each lane.
pub(super) const NOISE_COEFFICIENTS: [Lanes; NOISE_ORDER] = expand_roots(0);

/// The same for `A₀`, the prior mean of `A`. Sensor noise gives `C` the plant's poles and one root
/// near 1, so `A₀` has the other roots of `C`.
pub(super) const PRIOR_DENOMINATOR: [Lanes; NOISE_ORDER] = expand_roots(1);

const fn expand_roots(first_root: usize) -> [Lanes; NOISE_ORDER] {
    let (mut coefficients, mut lane) = ([Lanes([0.0; LANES]); NOISE_ORDER], 0);
    while lane < LANES {
        let [a, b, c] = NOISE_ROOTS[lane];
        let a = if first_root == 0 { a } else { 0.0 };
        coefficients[0].0[lane] = -(a + b + c);
        coefficients[1].0[lane] = a * b + b * c + c * a;
        coefficients[2].0[lane] = -a * b * c;
        lane += 1;
    }
    coefficients
}

/// `Δs / C` of one signal, newest first. Lane 0 is `Δs` itself.
#[derive(Debug, Clone)]
pub(super) struct FilteredMoves(pub [Lanes; DEPTH]);

impl Default for FilteredMoves {
    fn default() -> Self {
        Self([Lanes::default(); DEPTH])
    }
}

impl FilteredMoves {
    /// The value that [`push`](Self::push) would store.
    #[inline(always)]
    pub fn filter(&self, value: f64) -> Lanes {
        let mut filtered = Lanes([value; LANES]);
        for lag in 0..NOISE_ORDER {
            filtered = filtered - NOISE_COEFFICIENTS[lag] * self.0[lag];
        }
        // Subnormal numbers are slow.
        Lanes::from_fn(|lane| if filtered.0[lane].abs() < 1e-100 { 0.0 } else { filtered.0[lane] })
    }

    #[inline(always)]
    pub fn push(&mut self, value: f64) {
        let filtered = self.filter(value);
        self.0.copy_within(..DEPTH - 1, 1);
        self.0[0] = filtered;
    }

    /// Adds `change` to each of the last `count` moves. As many of the oldest entries become stale.
    pub fn revise(&mut self, count: usize, change: f64) {
        let moves: [f64; DEPTH] = std::array::from_fn(|lag| self.get_move(lag));
        self.0.copy_within(count.., 0);
        moves[..count].iter().rev().for_each(|value| self.push(value + change));
    }

    #[inline(always)]
    pub fn get_move(&self, lag: usize) -> f64 {
        self.0[lag].0[0]
    }
}

/// The lane with the smallest value.
pub(super) fn find_minimum_lane(values: &Lanes) -> usize {
    (1..LANES).fold(0, |best, lane| if values.0[lane] < values.0[best] { lane } else { best })
}
