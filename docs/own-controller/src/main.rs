//! A new algorithm, compared with two of Trimtab's on common noise.

use bench_suite::{Contender, HardInstance, Scenario, compare};
use lqr_core::{Controller, Cost, Estimator, GainSchedule, Planner, ProblemError, Riccati, Rng};
use nonstat::{AdaptiveRestart, Explorer};
use sysid::LeastSquares;

/// Certainty equivalence that halves the weight of its old data every 100 steps.
struct Halving {
    fit: LeastSquares,
    planner: Riccati,
    rng: Rng,
    steps: u64,
}

impl Halving {
    fn new(cost: &Cost, seed: u64) -> Result<Self, ProblemError> {
        let fit = LeastSquares::new(cost.states(), cost.inputs())?;
        Ok(Self { fit, planner: Riccati::new(cost), rng: Rng::new(seed), steps: 0 })
    }
}

impl Controller for Halving {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.planner.plan(state, input);
        input.iter_mut().for_each(|input| *input += 0.1 * self.rng.normal());
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.fit.observe(state, input, next);
        self.steps += 1;
        if self.steps.is_multiple_of(100) {
            self.planner.set_model(self.fit.estimate()).ok(); // On failure the last gain stays.
            self.fit.moments_mut().scale(0.5);
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (cost, known) = (|| Cost::identity(1, 1), || GainSchedule::constant([[0.0]]));
    let scenario = Scenario::new(HardInstance::Flips { variation: 8.0 }, cost(), 100_000)?;
    let contenders = [
        Contender::fixed_gain(known()?),
        Contender::vectorized("adaptive restart", move |seeds| {
            Explorer::lanes(AdaptiveRestart::default(), &cost(), known()?, seeds)
        }),
        Contender::new("halving", move |seed| Halving::new(&cost(), seed)),
    ];
    println!("{}", compare(&scenario, &contenders, 64, 1)?);
    Ok(())
}
