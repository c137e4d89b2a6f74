//! Batched controllers against the same feedback law, simulated one run at a time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bench_suite::runner::{ExecutionOptions, JobError, Trial, execute_job, skip_deferred};
use bench_suite::*;
use lqr_core::*;

/// `u = −Kx` in every run.
struct BatchGain(Matrix);

impl BatchController for BatchGain {
    fn act(&mut self, states: &[f64], inputs: &mut [f64]) {
        assert!(states.iter().all(|state| state.is_finite()));
        for (state, input) in states.chunks(self.0.cols()).zip(inputs.chunks_mut(self.0.rows())) {
            input.fill(0.0);
            self.0.add_mul_vec(-1.0, state, input);
        }
    }

    fn observe(&mut self, _: &[f64], _: &[f64], _: &[f64]) {}
}

fn build_batched(gain: Matrix) -> Contender {
    Contender::batched("batched", 37, move |batch| {
        batch.simulate(|_| BatchGain(gain.clone()), &AtomicBool::new(false))
    })
}

#[test]
fn batched_runs_equal_scalar_runs() {
    let (center, cost) = (random_plant(3, 2, 0.9, &mut Rng::new(3)).unwrap(), Cost::identity(3, 2));
    let gain = solve_dare(&center, &cost).unwrap().gain().clone();
    let plants = Wandering::new(center, gain.clone(), 5, 0.2, Interpolation::Linear).unwrap();
    let free = Scenario::new(plants, cost.clone(), 300).unwrap();
    let input_set = Polytope::boxed(&[-0.3..=0.3, -0.2..=0.5]).unwrap();
    let limits = Limits::free(3, 2).with_inputs(input_set).unwrap();
    let constrained = free.clone().with_limits(limits, 5).unwrap();
    let task = mpc::Task::new(cost, 300).unwrap().with_horizon(3).unwrap();
    let episodic = free.clone().with_episodes(task, 2).unwrap();
    for scenario in [free, constrained, episodic] {
        let (gains, set) =
            (GainSchedule::constant(&gain).unwrap(), scenario.limits().inputs().clone());
        let scalar = Contender::new("scalar", move |_| {
            let controller = FixedGain::<f64>::new(gains.clone());
            Ok::<_, ProblemError>(InputProjection::new(controller, set.clone()))
        });
        let expected = simulate(&scenario, &scalar, 40, 7).unwrap();
        let actual = simulate(&scenario, &build_batched(gain.clone()), 40, 7).unwrap();
        assert_eq!(actual.len(), 40);
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!((actual.regret / expected.regret - 1.0).abs() < 1e-7);
            assert_eq!((actual.violation, actual.curve.len()), (0.0, expected.curve.len()));
        }
    }
}

#[test]
fn batched_controller_never_sees_an_overflowed_state() {
    let plant = Plant::new([[0.5]], [[1.0]]).unwrap();
    let scenario = Scenario::new(plant, Cost::identity(1, 1), 1000).unwrap();
    let outcomes = simulate(&scenario, &build_batched([[1e6]].into()), 20, 1).unwrap();
    assert!(outcomes.iter().all(|outcome| outcome.diverged && outcome.regret.is_finite()));
}

#[test]
fn cancellation_stops_a_run_that_has_started() {
    static CANCELLATION: AtomicBool = AtomicBool::new(false);
    let plant = Plant::new([[0.5]], [[1.0]]).unwrap();
    let scenario = Scenario::new(plant, Cost::identity(1, 1), Scenario::MAX_STEPS).unwrap();
    let contender = Contender::new("cancelling", |_| {
        CANCELLATION.store(true, Relaxed);
        GainSchedule::constant([[0.0]]).map(FixedGain::<f64>::new)
    });
    let trials = [Trial::new(&scenario, contender, 1, 1)];
    let options = ExecutionOptions { cancellation: Some(&CANCELLATION), ..Default::default() };
    let result = execute_job(&"job".into(), &options, |runner| {
        skip_deferred(runner.compare("run", &trials))
    });
    assert!(matches!(result, Err(JobError::Cancelled)));
}
