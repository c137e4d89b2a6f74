//! Inputs to apply while recording a log.

use lqr_core::{Polytope, ProblemError, Projector, Rng, check};

/// No level is held for longer than this many mean holding times.
const MAX_HOLD_FACTOR: f64 = 4.0;

/// Generalized binary noise: each input jumps between two levels at its own random times.
///
/// Two levels put the most power into a given range, and independent times let a fit separate the
/// inputs.
///
/// ```
/// use excitation::TestSignal;
/// use lqr_core::Polytope;
///
/// let heater = Polytope::boxed(&[0.0..=100.0])?;
/// let mut signal = TestSignal::new(heater, 10.0, 1)?.around(&[40.0], 0.2)?;
/// assert!([30.0, 50.0].contains(&signal.step()[0]));
/// # Ok::<(), lqr_core::ProblemError>(())
/// ```
#[derive(Debug, Clone)]
pub struct TestSignal {
    limits: Polytope,
    projector: Projector,
    rng: Rng,
    hold: f64,
    centre: Vec<f64>,
    /// Each input's signed distance from the centre, and the steps until it flips.
    offsets: Vec<(f64, u64)>,
    /// The lowest and highest move of each input.
    moves: Polytope,
    target: Vec<f64>,
    input: Vec<f64>,
}

impl TestSignal {
    /// A signal over the whole of `limits`, whose levels last about `hold` steps. A third of the
    /// plant's settling time is a good `hold`.
    ///
    /// # Errors
    /// Unless every input has finite bounds and `hold` is at least 1.
    pub fn new(limits: Polytope, hold: f64, seed: u64) -> Result<Self, ProblemError> {
        check::finite("u_min", limits.lower())?;
        check::finite("u_max", limits.upper())?;
        check::range("hold", hold, hold >= 1.0, "at least 1")?;
        let inputs = limits.dimension();
        let middle: Vec<f64> = limits
            .lower()
            .iter()
            .zip(limits.upper())
            .map(|(low, high)| low.midpoint(*high))
            .collect();
        let signal = Self {
            limits,
            projector: Projector::new(inputs),
            rng: Rng::new(seed),
            hold,
            centre: middle.clone(),
            offsets: vec![(0.0, 0); inputs],
            moves: Polytope::free(inputs),
            target: middle.clone(),
            input: middle.clone(),
        };
        signal.around(&middle, 1.0)
    }

    /// Starts at `centre` and spans `fraction` of each input's range, shifted to fit the limits.
    ///
    /// # Errors
    /// Unless `centre` has an entry for each input and `fraction` is above 0 and at most 1.
    pub fn around(mut self, centre: &[f64], fraction: f64) -> Result<Self, ProblemError> {
        check::vector("u_ref", centre, self.centre.len())?;
        check::range(
            "amplitude",
            fraction,
            fraction > 0.0 && fraction <= 1.0,
            "above 0 and at most 1",
        )?;
        self.input.copy_from_slice(centre);
        if self.projector.project(&self.limits, &mut self.input).is_err() {
            return Err(ProblemError::EmptySet { name: "limits" });
        }
        for j in 0..centre.len() {
            let (low, high) = (self.limits.lower()[j], self.limits.upper()[j]);
            let offset = 0.5 * fraction * (high - low);
            self.centre[j] = self.input[j].max(low + offset).min(high - offset);
            self.offsets[j] = (self.rng.sign() * offset, 0);
        }
        Ok(self)
    }

    /// Ramps between the levels, so that each step's move stays within the bounds of `moves`.
    ///
    /// # Errors
    /// Unless every input may move both ways.
    pub fn with_move_limits(self, moves: Polytope) -> Result<Self, ProblemError> {
        check::length("move limits", moves.dimension(), self.centre.len())?;
        for (&low, &high) in moves.lower().iter().zip(moves.upper()) {
            if low >= 0.0 || high <= 0.0 {
                let cause = "must let every input both rise and fall";
                return Err(ProblemError::Invalid { name: "move limits", cause });
            }
        }
        Ok(Self { moves, ..self })
    }

    /// The next input.
    pub fn step(&mut self) -> &[f64] {
        for (j, (offset, remaining_steps)) in self.offsets.iter_mut().enumerate() {
            if *remaining_steps == 0 {
                // A hold of one step on average would alternate, which is a single frequency.
                let duration = self.rng.sample_geometric(1.0 / self.hold.max(2.0));
                (*offset, *remaining_steps) =
                    (-*offset, duration.min((MAX_HOLD_FACTOR * self.hold) as u64));
            }
            *remaining_steps -= 1;
            self.target[j] = self.centre[j] + *offset;
        }
        if self.projector.project(&self.limits, &mut self.target).is_ok() {
            self.move_towards_target();
        }
        &self.input
    }

    /// Moves linearly, since the segment between two points of a polytope stays inside it.
    fn move_towards_target(&mut self) {
        let mut fraction = 1.0_f64;
        for (j, (target, input)) in self.target.iter().zip(&self.input).enumerate() {
            let limit = if target < input { self.moves.lower()[j] } else { self.moves.upper()[j] };
            fraction = fraction.min(limit / (target - input));
        }
        for (target, input) in self.target.iter().zip(&mut self.input) {
            *input = if fraction < 1.0 { *input + fraction * (target - *input) } else { *target };
        }
        self.limits.clamp(&mut self.input);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn satisfies_bounds_rows_and_move_limits() {
        let limits = Polytope::boxed(&[0.0..=10.0, -1.0..=4.0]).unwrap();
        let limits = limits.with_rows([[1.0, 2.0]], &[12.0]).unwrap();
        let moves = Polytope::boxed(&[-1.0..=2.0, -0.5..=0.5]).unwrap();
        let signal = TestSignal::new(limits.clone(), 20.0, 1).unwrap();
        let mut signal = signal.with_move_limits(moves.clone()).unwrap();
        let (mut before, mut highest) = (signal.step().to_vec(), 0.0_f64);
        for _ in 0..5000 {
            let input = signal.step().to_vec();
            assert!(limits.violation(&input) < 1e-9);
            assert!(moves.violation(&[input[0] - before[0], input[1] - before[1]]) < 1e-12);
            (highest, before) = (highest.max(input[0]), input);
        }
        assert_eq!(highest, 10.0);
    }

    #[test]
    fn inputs_are_uncorrelated_and_have_the_requested_holding_time() {
        let limits = Polytope::boxed(&[-1.0..=1.0, -1.0..=1.0]).unwrap();
        let mut signal = TestSignal::new(limits, 10.0, 2).unwrap();
        let rows: Vec<Vec<f64>> = (0..100_000).map(|_| signal.step().to_vec()).collect();
        let flips = rows.windows(2).filter(|pair| pair[0][0] != pair[1][0]).count();
        assert!((9500..11_000).contains(&flips), "{flips}");
        assert!(rows.iter().map(|u| u[0] * u[1]).sum::<f64>().abs() < 3000.0);
    }

    #[test]
    fn refuses_an_unbounded_input() {
        assert!(TestSignal::new(Polytope::free(1), 5.0, 1).is_err());
    }
}
