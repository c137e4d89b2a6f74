//! Named random problems, on which the adaptive controller is evaluated.

use anyhow::Result;
use bench_suite::{PlantClass, RandomProblem, Scenario, VariationPattern};
use lqr_core::{GainSchedule, Rng, derive_seed};
use problem_io::registry::{ControllerConfig, SimulationSetup};

/// A plant's class, its variation, and its numbers of states and inputs.
pub type Design = (PlantClass, VariationPattern, (usize, usize));

/// A time-invariant plant of each class.
pub const CONSTANT_DESIGNS: [Design; 4] = [
    (PlantClass::Unstable, VariationPattern::Constant, (2, 1)),
    (PlantClass::Sampled, VariationPattern::Constant, (4, 2)),
    (PlantClass::Slow, VariationPattern::Constant, (8, 3)),
    (PlantClass::Stable, VariationPattern::Constant, (12, 4)),
];

pub struct Case {
    pub name: String,
    pub problem: RandomProblem,
    pub setup: SimulationSetup,
}

impl Case {
    /// A run of `steps` steps with unit noise, in which controllers are given the problem's gain.
    pub fn new(name: String, problem: RandomProblem, steps: u64) -> Result<Self> {
        let RandomProblem { path, cost, gain } = problem.clone();
        let scenario = Scenario::new(path, cost.clone(), steps)?;
        let config = ControllerConfig {
            gains: Some(GainSchedule::constant(gain)?),
            ..ControllerConfig::new(cost)
        };
        Ok(Self { name, problem, setup: SimulationSetup { scenario, config } })
    }

    /// Draws one case for each design.
    pub fn draw(designs: &[Design], steps: u64, seed: u64) -> Result<Vec<Self>> {
        let draw = |(&(class, pattern, (n, m)), index): (&Design, u64)| {
            let mut rng = Rng::new(derive_seed(seed, index));
            let problem = RandomProblem::draw(class, pattern, (n, m), steps, &mut rng)?;
            Self::new(format!("{class:?} {n}×{m}, {pattern:?}"), problem, steps)
        };
        designs.iter().zip(0..).map(draw).collect()
    }

    /// Divides `budget` by the number of states: small plants are cheap, and their regret varies most.
    pub fn allocate_runs(&self, budget: usize) -> usize {
        budget.div_ceil(self.problem.cost.states())
    }
}
