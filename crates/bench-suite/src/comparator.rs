//! The controllers with access to the true plant, for regret as a difference of costs.

use lqr_core::{Controller, Plant};
use mpc::{Mpc, Terminal};

use crate::optimal_policy::OptimalPolicy;
use crate::{PlantPath, Scenario, SimulationError};

pub(crate) fn build_comparator<'a>(
    scenario: &'a Scenario,
    path: &PlantPath,
) -> Result<Box<dyn Controller + 'a>, SimulationError> {
    if scenario.limits.is_unconstrained() {
        return Ok(Box::new(OracleController {
            policy: OptimalPolicy::new(scenario, path)?,
            step: 0,
        }));
    }
    let plant = path.first().clone();
    // Noise can violate a state constraint under any input, so those constraints are soft.
    let builder = Mpc::builder(&plant, &scenario.cost)
        .horizon(scenario.horizon)
        .limits(&scenario.limits)
        .soft_states(None);
    let disturbance = vec![0.0; plant.states()];
    let mpc = builder.terminal(Terminal::Riccati).build()?;
    Ok(Box::new(TrueModelMpc {
        scenario,
        path: path.clone(),
        plant,
        valid_until: 0,
        step: 0,
        disturbance,
        mpc,
    }))
}

/// The optimal policy, given every model and the deterministic part of the disturbance.
struct OracleController<'a> {
    policy: OptimalPolicy<'a>,
    step: u64,
}

impl Controller for OracleController<'_> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        if self.step == self.policy.valid_until {
            self.policy.advance();
        }
        self.step += 1;
        input.iter_mut().zip(&self.policy.feedforward).for_each(|(input, k)| *input = -k);
        self.policy.gain[0].add_mul_vec(-1.0, state, input);
    }
}

/// MPC on the current true model, with the deterministic part of the disturbance over its horizon.
struct TrueModelMpc<'a> {
    scenario: &'a Scenario,
    path: PlantPath,
    plant: Plant,
    valid_until: u64,
    step: u64,
    disturbance: Vec<f64>,
    mpc: Mpc,
}

impl Controller for TrueModelMpc<'_> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        if self.step == self.valid_until {
            self.valid_until = self.path.write_model_at(self.step, &mut self.plant).end;
            // If the model is not stabilizable, the MPC keeps the previous one.
            let _ = self.mpc.set_model(&self.plant);
        }
        if self.scenario.is_predictable() {
            for stage in 0..self.scenario.horizon {
                self.scenario.write_predictable_part(
                    self.step + stage as u64,
                    &self.plant,
                    &mut self.disturbance,
                );
                // Only a disturbance that has overflowed is refused, and that run diverges.
                let _ = self.mpc.set_stage_affine(stage, &self.disturbance);
            }
        }
        self.step += 1;
        self.mpc.act(state, input);
    }
}
