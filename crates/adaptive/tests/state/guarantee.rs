//! The cost relative to the given gain's, and the stability under state constraints.

use adaptive::{Adaptive, Cost, GainSchedule, Limits, Plant, Polytope};
use bench_suite::{Contender, Estimate, Scenario, simulate};

use crate::families::Problem;
use crate::simulation::{Simulation, controller, plant};

const STEP_COUNT: u64 = 4000;
/// The bound on the expected cost above the gain's, as a fraction of the optimal cost.
const BOUND: f64 = 0.05;

/// The mean excess of problem `seed`. While it is near or above `BOUND`, more runs are added.
fn estimate_excess(seed: u64) -> Estimate {
    let problem = Problem::generate(seed);
    let mut excess = problem.measure_excess(STEP_COUNT, 2);
    for run_count in [8, 32, 128] {
        if excess.mean > 0.8 * BOUND {
            excess = problem.measure_excess(STEP_COUNT, run_count);
        }
    }
    excess
}

/// Describes the problems whose mean excess is above `BOUND`, each of which has had 128 runs.
fn list_violations(seeds: impl Iterator<Item = u64>) -> Vec<String> {
    let describe_violation = |seed| {
        let Estimate { mean, margin, .. } = estimate_excess(seed);
        let line = format!("{}: {mean:.4} ± {margin:.4}", Problem::generate(seed).description);
        println!("{line}");
        (mean > BOUND).then_some(line)
    };
    seeds.filter_map(describe_violation).collect()
}

#[test]
fn the_cost_is_at_most_the_gains_plus_five_percent() {
    // One problem for each class of plant and quality of gain.
    assert_eq!(list_violations(0..25), [""; 0]);
}

#[test]
fn the_bound_holds_on_nearly_uncontrollable_and_slow_plants() {
    // First-order estimates alone violate it on each.
    for seed in [20_125, 20_162, 20_256, 20_315] {
        let excess = Problem::generate(seed).measure_excess(STEP_COUNT, 12);
        assert!(excess.mean < BOUND, "problem {seed}: {excess:?}");
    }
}

#[test]
#[ignore = "takes minutes, and fails on the three problems that docs/adaptive.md lists"]
fn the_guarantee_holds_on_a_thousand_problems() {
    let violations = list_violations(50_000..51_000);
    assert!(violations.is_empty(), "{} violations: {violations:#?}", violations.len());
}

#[test]
fn probes_do_not_hold_the_state_away_from_an_active_constraint() {
    // The unstable x₁ recovers from low values only while x₂ is at its bound.
    let plant = Plant::new([[1.02, 0.2], [0.0, 0.9]], [[0.0], [1.0]]).unwrap();
    let (cost, unbounded) = (Cost::identity(2, 1), f64::NEG_INFINITY..=f64::INFINITY);
    let limits = Limits::free(2, 1).with_states(&[unbounded, f64::NEG_INFINITY..=2.0]).unwrap();
    let scenario = Scenario::new(plant, cost.clone(), 500).unwrap();
    let scenario = scenario.with_limits(limits.clone(), 20).unwrap();
    let builder = Adaptive::builder(&cost).limits(&limits).stabilizing_gain([[0.3, 0.5]]);
    let adaptive = Contender::new("adaptive", move |seed| builder.clone().seed(seed).build());
    let outcomes = simulate(&scenario, &adaptive, 16, 2).unwrap();
    let regret: f64 = outcomes.iter().map(|run| run.regret).sum();
    let total_cost: f64 = outcomes.iter().filter_map(|run| run.cost).sum();
    assert!(regret < 0.25 * total_cost, "regret {regret} of {total_cost}");
}

#[test]
fn a_poor_gain_is_replaced_by_the_plan() {
    let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
    simulation.step(&mut controller);
    assert_eq!(controller.plan_weight(), 0.0);
    simulation.measure_peak(&mut controller, 1000);
    assert_eq!(controller.plan_weight(), 1.0);
}

#[test]
fn a_scheduled_gain_takes_effect_at_its_step() {
    let cost = Cost::identity(1, 1);
    let gains = GainSchedule::new(vec![(0, [[0.7]].into()), (500, [[-0.7]].into())]).unwrap();
    for seed in 0..32 {
        let builder = Adaptive::builder(&cost).stabilizing_gains(&gains).seed(seed);
        let (mut controller, mut simulation) = (
            builder.build().unwrap(),
            Simulation::new(Plant::new([[1.5]], [[1.0]]).unwrap(), seed),
        );
        simulation.measure_peak(&mut controller, 500);
        simulation.plant = Plant::new([[1.5]], [[-1.0]]).unwrap();
        let peak = simulation.measure_peak(&mut controller, 500);
        assert!(peak < 12.0, "run {seed}: {peak}");
    }
}

#[test]
fn a_state_constraint_is_suspended_before_it_destabilizes() {
    // Below x₁ = −20, the unstable x₁ recovers only if x₂ exceeds its bound.
    let plant = Plant::new([[1.02, 0.2], [0.0, 0.9]], [[0.0], [1.0]]).unwrap();
    let limits = Limits::free(2, 1).with_inputs(Polytope::boxed(&[-3.0..=3.0]).unwrap()).unwrap();
    let unbounded = f64::NEG_INFINITY..=f64::INFINITY;
    let limits = limits.with_states(&[unbounded, f64::NEG_INFINITY..=2.0]).unwrap();
    let builder =
        Adaptive::builder(&Cost::identity(2, 1)).limits(&limits).stabilizing_gain([[0.3, 0.5]]);
    for seed in 0..16 {
        let (mut controller, mut simulation) =
            (builder.clone().seed(seed).build().unwrap(), Simulation::new(plant.clone(), seed));
        simulation.measure_peak(&mut controller, 500);
        simulation.state[0] = -40.0;
        let peak = simulation.measure_peak(&mut controller, 500);
        assert!(
            peak < 100.0 && simulation.state[0] > -35.0,
            "run {seed}: {peak}, {:?}",
            simulation.state
        );
    }
}
