//! The regret or cost of one step.

use lqr_core::lanes::{Pack, PackMatrix, dot};

use super::polynomial_matrix::PolynomialMatrix;
use crate::optimal_policy::OptimalPolicy;
use crate::{PlantPath, Scenario, Scoring, SimulationError};

/// `(u + Kx)ᵀH(u + Kx)` under [`Scoring::Identity`], and otherwise the stage cost.
pub(super) enum Score<'a, T> {
    Identity(Box<Identity<'a, T>>),
    Cost { joint: PackMatrix<T>, stacked: Vec<T>, weighted: Vec<T> },
}

pub(super) struct Identity<'a, T> {
    policies: Vec<OptimalPolicy<'a>>,
    gain: PolynomialMatrix<T>,
    input_hessian: PolynomialMatrix<T>,
    input_error: Vec<T>,
    weighted: Vec<T>,
}

impl<'a, T: Pack> Score<'a, T> {
    pub fn new(scenario: &'a Scenario, paths: &[PlantPath]) -> Result<Self, SimulationError> {
        let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
        let zeros = |length| vec![T::default(); length];
        if scenario.scoring() == Scoring::Difference {
            let joint = PackMatrix::shared(&scenario.cost.joint());
            return Ok(Self::Cost { joint, stacked: zeros(n + m), weighted: zeros(n + m) });
        }
        let policies = paths.iter().map(|path| OptimalPolicy::new(scenario, path));
        Ok(Self::Identity(Box::new(Identity {
            policies: policies.collect::<Result<_, _>>()?,
            gain: PolynomialMatrix::new(paths, (m, n), 2),
            input_hessian: PolynomialMatrix::new(paths, (m, m), 2),
            input_error: zeros(m),
            weighted: zeros(m),
        })))
    }

    /// Loads the optimal gains of `step`, and returns the step at which to call this again.
    pub fn prepare(&mut self, step: u64) -> u64 {
        let Self::Identity(identity) = self else { return u64::MAX };
        let mut next_step = u64::MAX;
        for (lane, policy) in identity.policies.iter_mut().enumerate() {
            let is_due = policy.valid_until == step;
            if is_due {
                policy.advance();
            }
            if is_due || step == 0 {
                let OptimalPolicy { gain, input_hessian, term_count, .. } = &*policy;
                identity.gain.set_lane(lane, &gain[0], &gain[1..*term_count]);
                let differences = &input_hessian[1..*term_count];
                identity.input_hessian.set_lane(lane, &input_hessian[0], differences);
            }
            next_step = next_step.min(policy.valid_until);
        }
        next_step
    }

    /// Returns this step's score, and advances to the next step.
    #[inline(always)]
    pub fn evaluate(&mut self, state: &[T], input: &[T]) -> T {
        match self {
            Self::Identity(identity) => {
                let Identity { gain, input_hessian, input_error, weighted, .. } = &mut **identity;
                gain.for_each_row(
                    state,
                    input_error,
                    #[inline(always)]
                    |y, sum| *y = sum,
                );
                for (error, &input) in input_error.iter_mut().zip(input) {
                    *error = *error + input;
                }
                input_hessian.for_each_row(
                    input_error,
                    weighted,
                    #[inline(always)]
                    |y, sum| *y = sum,
                );
                gain.advance();
                input_hessian.advance();
                dot::<T, T>(input_error, weighted)
            }
            Self::Cost { joint, stacked, weighted } => {
                stacked[..state.len()].copy_from_slice(state);
                stacked[state.len()..].copy_from_slice(input);
                joint.mul(stacked, weighted);
                dot::<T, T>(stacked, weighted)
            }
        }
    }
}
