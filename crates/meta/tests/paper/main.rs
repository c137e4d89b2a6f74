//! The paper's controller in closed loop, against figures from an independent implementation.

use lqr_core::{Controller, Cost, Limits, Matrix, Planner, Plant, Polytope, Rng, vector};
use meta::{MetaController, OuterLearner, ParameterSet, Parameterization, Rule, Task};
use mpc::{SmoothCost, Term};

fn build_plant() -> Plant {
    Plant::new([[0.6, 0.3], [-0.2, 0.5]], [[0.5], [1.0]]).unwrap()
}

const NEAR_PRIOR: [f64; 6] = [0.65, -0.15, 0.25, 0.55, 0.55, 0.95];

fn build_task(steps: u64, target: f64) -> Task {
    let limits = Limits::free(2, 1).with_inputs(Polytope::boxed(&[-1.0..=1.0]).unwrap()).unwrap();
    let task = Task::new(Cost::new(Matrix::identity(2), [[0.1]]).unwrap(), steps).unwrap();
    task.with_limits(limits).unwrap().with_targets(0, &[target; 2], &[0.0]).unwrap()
}

fn create_builder(task: &Task) -> meta::MetaBuilder {
    MetaController::builder(task, Parameterization::unstructured(2, 1).unwrap())
}

/// The task's planner on the true model.
struct OracleController(mpc::TaskPlanner);

impl Controller for OracleController {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.0.plan(state, input);
    }
}

/// The cost and the violation of an episode from `x = (1, 1)`.
fn run_episode(controller: &mut dyn Controller, task: &Task, plant: &Plant) -> (f64, f64) {
    let (mut state, mut input, mut next, mut sums) = ([1.0; 2], [0.0], [0.0; 2], (0.0, 0.0));
    for step in 0..task.steps() {
        controller.act(&state, &mut input);
        sums.0 += task.stage_cost(step, &state, &input);
        sums.1 += task.limits().inputs().violation(&input);
        plant.step(&state, &input, &mut next);
        controller.observe(&state, &input, &next);
        state = next;
    }
    sums
}

fn compute_optimal_cost(task: &Task) -> f64 {
    run_episode(&mut OracleController(task.planner(&build_plant()).unwrap()), task, &build_plant())
        .0
}

/// The optima are Clarabel's, for the whole episode as one problem.
#[test]
fn the_planner_reaches_the_optimum_with_a_full_and_with_a_short_horizon() {
    let kinked = build_task(128, 0.0).with_term(Term::absolute(&[0.0; 2], &[1.0], 1.0)).unwrap();
    let cases = [
        (build_task(128, 0.0), 2.655056221),
        (build_task(128, 3.0), 553.025586952),
        (kinked, 3.191207502),
    ];
    for (task, expected) in cases {
        assert!((compute_optimal_cost(&task) - expected).abs() < 1e-7);
        assert!((compute_optimal_cost(&task.with_horizon(16).unwrap()) - expected).abs() < 1e-7);
    }
}

#[test]
fn regrets_are_those_of_an_independent_implementation() {
    let cases = [
        (0.0, Rule::Printed, 16.98),
        (3.0, Rule::Printed, 104.9),
        (3.0, Rule::Alternating, 6.14),
        (3.0, Rule::Tightened, 365.4),
    ];
    for (target, rule, expected) in cases {
        let task = build_task(128, target).with_horizon(16).unwrap();
        let mut controller = create_builder(&task).prior(&NEAR_PRIOR).rule(rule).build().unwrap();
        let (cost, violation) = run_episode(&mut controller, &task, &build_plant());
        let regret = cost - compute_optimal_cost(&task);
        assert!((regret / expected - 1.0).abs() < 0.01, "{rule:?}: {regret}");
        assert_eq!(violation > 0.0, target > 0.0 && rule != Rule::Tightened);
    }
}

/// The kink holds the plan at zero up to rounding, which must not decide the printed rule's ties.
#[test]
fn published_rule_breaks_ties_consistently_at_a_kink() {
    let task = build_task(128, 0.0).with_term(Term::absolute(&[0.0; 2], &[1.0], 1.0)).unwrap();
    let mut controller =
        create_builder(&task).prior(&NEAR_PRIOR).rule(Rule::Printed).build().unwrap();
    let regret =
        run_episode(&mut controller, &task, &build_plant()).0 - compute_optimal_cost(&task);
    assert!((regret - 21.6).abs() < 0.05, "{regret}");
}

/// `|x − r(t)|²` for a target that jumps at step 20, as a cost of the user's.
struct StepTargetCost;

impl SmoothCost for StepTargetCost {
    fn value(&self, time: usize, state: &[f64], _: &[f64]) -> f64 {
        vector::distance(state, &[f64::from(time >= 20); 2]).powi(2)
    }

    fn derivatives(
        &self,
        time: usize,
        x: &[f64],
        _: &[f64],
        gradient: &mut [f64],
        hessian: &mut Matrix,
    ) {
        for i in 0..2 {
            (gradient[i], hessian[(i, i)]) = (2.0 * (x[i] - f64::from(time >= 20)), 2.0);
        }
    }
}

#[test]
fn a_moving_target_and_the_same_cost_as_a_smooth_one_give_the_same_episodes() {
    let moving = build_task(50, 0.0).with_targets(20, &[1.0; 2], &[0.0]).unwrap();
    let smooth = Task::new(Cost::new(Matrix::zeros(2, 2), [[0.1]]).unwrap(), 50).unwrap();
    let smooth =
        smooth.with_limits(moving.limits().clone()).unwrap().with_smooth_cost(StepTargetCost);
    let [moving, smooth] = [moving, smooth].map(|task| {
        let task = task.with_horizon(12).unwrap();
        let mut controller = create_builder(&task).prior(&NEAR_PRIOR).build().unwrap();
        [0, 1].map(|_| {
            let (cost, _) = run_episode(&mut controller, &task, &build_plant());
            controller.end_episode();
            cost
        })
    });
    assert!(vector::distance(&moving, &smooth) < 1e-6, "{moving:?}, {smooth:?}");
}

#[test]
fn the_prior_becomes_the_mean_of_the_plants_with_no_allocation_and_no_violation() {
    let task = build_task(100, 1.0).with_horizon(16).unwrap();
    let (mut rng, family) = (Rng::new(1), Parameterization::unstructured(2, 1).unwrap());
    let mut learning = create_builder(&task).build().unwrap();
    let mut fixed_prior = create_builder(&task).learn_prior(false).build().unwrap();
    let mut mean = [0.0; 6];
    for _ in 0..5 {
        let parameters = NEAR_PRIOR.map(|value| value + rng.between(-0.05, 0.05));
        let plant = family.plant(&parameters).unwrap();
        vector::add_scaled(&mut mean, 0.2, &parameters);
        let allocations = allocation_counter::measure(|| {
            for controller in [&mut learning, &mut fixed_prior] {
                assert_eq!(run_episode(controller, &task, &plant).1, 0.0);
                controller.end_episode();
            }
        });
        assert_eq!(allocations.count_total, 0);
    }
    assert!(vector::distance(learning.outer().prior(), &mean) < 1e-6);
    assert_eq!(learning.inner().parameters(), learning.outer().prior());
    assert_eq!(fixed_prior.inner().parameters(), [0.0; 6]);
}

#[test]
fn a_structured_family_is_learned_within_the_episode() {
    let gain = Plant::new(Matrix::zeros(2, 2), build_plant().b()).unwrap();
    let offset = Plant::new(build_plant().a(), Matrix::zeros(2, 1)).unwrap();
    let task = build_task(200, 1.0).with_horizon(16).unwrap();
    let builder = MetaController::builder(&task, Parameterization::new(offset, &[gain]).unwrap());
    let set = Polytope::boxed(&[0.5..=2.0]).unwrap();
    let mut controller = builder.set(set).every_step(true).build().unwrap();
    assert_eq!(controller.inner().parameters(), [0.5]);
    run_episode(&mut controller, &task, &build_plant());
    assert!(controller.model().unwrap().distance(&build_plant()) < 1e-8);
    assert!(controller.planner().outcome().is_some_and(|outcome| outcome.is_solved()));
}

#[test]
fn the_outer_learner_stays_in_its_set() {
    let mut outer = OuterLearner::new(ParameterSet::ball(&[0.0], 1.0).unwrap(), &[5.0]).unwrap();
    for (best, expected) in [(-0.5, -0.5), (0.5, 0.0), (9.0, 1.0)] {
        outer.update(&[best]).unwrap();
        assert_eq!(outer.prior(), [expected]);
    }
    assert!(outer.update(&[f64::NAN]).is_err());
}

#[test]
fn inputs_satisfy_narrow_constraints_for_any_measurement() {
    let limits = Limits::free(2, 1).with_inputs(Polytope::boxed(&[0.1..=0.12]).unwrap()).unwrap();
    let task = build_task(30, 1.0).with_limits(limits).unwrap();
    let mut controller = create_builder(&task).every_step(true).build().unwrap();
    for value in [1.0, f64::NAN, f64::INFINITY, 1e99, 0.0].repeat(10) {
        let mut input = [0.0];
        controller.act(&[value, 1.0], &mut input);
        assert!((0.1..=0.12).contains(&input[0]));
        controller.observe(&[value, 1.0], &input, &[1.0, value]);
    }
    controller.end_episode();
}

#[test]
fn invalid_settings_are_named_in_the_error() {
    let task = build_task(16, 0.0);
    let invalid = [
        ("amplitude", create_builder(&task).amplitude(2.1)),
        ("step_size", create_builder(&task).step_size(0.0)),
        ("prior", create_builder(&task).prior(&[0.0])),
        ("set", create_builder(&task).set(Polytope::free(2))),
    ];
    for (name, builder) in invalid {
        assert!(builder.build().err().unwrap().to_string().contains(&format!("`{name}`")));
    }
}
