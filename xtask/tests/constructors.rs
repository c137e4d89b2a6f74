//! Every crate's constructors refuse bad numbers and sizes with an error that names the part.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use adaptive::{Adaptive, OutputController};
use bench_suite::{
    Interpolation, Machine, Noise, PlantFamily, Scenario, Sinusoid, Wandering, random_plant,
};
use excitation::{Perturbation, Rule, TestSignal, excitation_level};
use lqr_core::*;
use meta::{MetaController, OuterLearner};
use mpc::{Constraint, Equilibrium, Mpc, Task, Term, Terminal};
use nonstat::{AdaptiveRestart, DoublingPhases, Explorer, RestartLqr};
use rivals::{CertaintyEquivalence, GradientPerturbation, Optimism, Thompson, WarmUp};
use sysid::lagged::{ArxEstimator, ArxModel, ChangeDetector};
use sysid::*;

/// The calls that were not refused as they should be.
#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    /// `build(good)` must succeed, and each of `bad` must be refused by name.
    fn check<V: Copy + std::fmt::Debug, T, E: Display>(
        &mut self,
        call: &str,
        (good, bad): (V, &[V]),
        build: impl Fn(V) -> Result<T, E>,
    ) {
        for (index, &value) in [good].iter().chain(bad).enumerate() {
            let actual = match catch_unwind(AssertUnwindSafe(|| build(value))) {
                Ok(Ok(_)) if index > 0 => "accepted".to_owned(),
                Ok(Err(error)) if index == 0 || !error.to_string().contains('`') => {
                    error.to_string()
                }
                Ok(_) => continue,
                Err(_) => "panicked".to_owned(),
            };
            self.0.push(format!("{call} with {value:?}: {actual}"));
        }
    }
}

macro_rules! refuse {
    ($values:expr, $value:ident => $($call:expr),+ $(,)?) => {
        let mut faults = Faults::default();
        $(faults.check(stringify!($call), $values, |$value| $call);)+
        assert!(faults.0.is_empty(), "{}", faults.0.join("\n"));
    };
}

fn build_plant() -> Plant {
    Plant::new([[0.5]], [[1.0]]).unwrap()
}

fn build_cost() -> Cost {
    Cost::identity(1, 1)
}

fn build_gains() -> GainSchedule {
    GainSchedule::constant([[0.1]]).unwrap()
}

fn build_interval() -> Polytope {
    Polytope::boxed(&[-1.0..=1.0]).unwrap()
}

fn build_family() -> Parameterization {
    Parameterization::unstructured(1, 1).unwrap()
}

fn build_task() -> Task {
    Task::new(build_cost(), 10).unwrap()
}

fn build_noise() -> Noise {
    Noise::gaussian([[1.0]]).unwrap()
}

fn build_scenario() -> Scenario {
    Scenario::new(build_plant(), build_cost(), 10).unwrap()
}

fn build_mpc() -> mpc::MpcBuilder {
    Mpc::builder(&build_plant(), &build_cost()).horizon(3)
}

#[test]
fn entries_must_be_finite() {
    refuse! { (0.5, &[f64::NAN, f64::INFINITY, -1e300]), v =>
        Plant::new([[v]], [[1.0]]),
        build_cost().with_cross([[v]]),
        GainSchedule::constant([[v]]),
        build_interval().with_rows([[v]], &[1.0]),
        build_interval().with_rows([[1.0]], &[v]),
        solve_lyapunov(&[[v]].into(), &[[1.0]].into()),
        policy_value(&build_plant(), &build_cost(), &[[v]].into()),
        GaussianBelief::new([[v, 0.0]].into(), &Matrix::identity(2)),
        ArxModel::new(1, [[v, 1.0, 0.0]], vec![1.0]),
        KalmanFilter::builder(&build_plant(), [[v]]).build(),
        KalmanFilter::builder(&build_plant(), [[1.0]]).first_state(&[v]).build(),
        ParameterSet::ball(&[v], 1.0),
        excitation_level(&[[v, 1.0, 2.0]].into(), 1, 2),
        TestSignal::new(build_interval(), 2.0, 1)?.around(&[v], 0.1),
        OuterLearner::new(Polytope::free(1).into(), &[v]),
        MetaController::builder(&build_task(), build_family()).prior(&[v, 1.0]).build(),
        build_mpc().targets(&[v], &[0.0]).build(),
        build_mpc().operating_point(&[0.0], &[v]).build(),
        build_mpc().affine(&[v]).build(),
        build_mpc().constraint(Constraint::mixed(&[1.0], &[v], -1.0..=1.0)).build(),
        build_mpc().term(Term::absolute(&[v], &[0.0], 1.0)).build(),
        Equilibrium::new(&build_plant(), [[v]]),
        build_task().with_targets(0, &[v], &[0.0]),
        Adaptive::builder(&build_cost()).stabilizing_gain([[v]]).build(),
        Adaptive::builder(&build_cost()).targets(&[v], &[0.0]).build(),
        OutputController::builder([[1.0]], &build_interval()).first_input(&[v]).build(),
        build_noise().with_constant(&[v]),
        build_noise().with_recording(vec![vec![v]]),
        build_noise().with_sinusoid(Sinusoid { amplitude: vec![1.0], period: 9.0, phase: v }),
        build_scenario().with_initial_state(&[v]),
        build_scenario().with_operating_point(&[0.0], &[v]),
    }
}

#[test]
fn weights_and_rates_must_not_be_negative() {
    refuse! { (0.5, &[f64::NAN, f64::INFINITY, 1e300, -1.0]), v =>
        Cost::new([[v]], [[1.0]]),
        build_cost().with_move_weight(&[[v]].into()),
        zero_order_hold(&build_plant(), v),
        build_interval().tightened(v),
        average_cost(&build_plant(), &build_cost(), &[[0.1]].into(), &[[v]].into()),
        finite_horizon(&[build_plant()], &build_cost(), &[[v]].into()),
        Forgetting::new(1, 1, 100.0 * v),
        Ftrl::new(build_family(), v),
        GaussianBelief::new([[0.0, 0.0]].into(), &Matrix::diagonal(&[1.0, v])),
        ArxModel::new(1, [[0.5, 1.0, 0.0]], vec![v]),
        KalmanFilter::builder(&build_plant(), [[1.0]]).process_noise([[v]]).build(),
        KalmanFilter::builder(&build_plant(), [[1.0]]).sensor_noise([[v]]).build(),
        ParameterSet::ball(&[0.0], v),
        Perturbation::new(Rule::default(), 1, &build_interval(), v),
        TestSignal::new(build_interval(), 4.0 * v, 1),
        TestSignal::new(build_interval(), 2.0, 1)?.around(&[0.0], v),
        MetaController::builder(&build_task(), build_family()).step_size(v).build(),
        MetaController::builder(&build_task(), build_family()).amplitude(v).build(),
        RestartLqr::new(10, v),
        DoublingPhases::new(10, v),
        AdaptiveRestart::new(DoublingPhases::new(10, 1.0)?, v),
        build_mpc().soft_states(Some(v)).build(),
        build_mpc().terminal(Terminal::Weight([[v]].into())).build(),
        build_mpc().move_weight([[v]]).build(),
        build_mpc().constraint(Constraint::output(&[1.0], -1.0..=1.0).soft(Some(v))).build(),
        build_mpc().term(Term::huber(&[1.0], &[0.0], v, 1.0)).build(),
        build_mpc().term(Term::huber(&[1.0], &[0.0], 1.0, v)).build(),
        OutputController::builder([[v]], &build_interval()).build(),
        OutputController::builder([[1.0]], &build_interval()).move_weight([[v]]).build(),
        OutputController::builder([[1.0]], &build_interval()).input_weight([[v]]).build(),
        CertaintyEquivalence { sigma: v, ..Default::default() }.build(&build_cost(), build_gains(), 1),
        Thompson { spread: v, ..Default::default() }.build(&build_cost(), build_gains(), 1),
        Optimism { radius: v, ..Default::default() }.build(&build_cost(), build_gains(), 1),
        Optimism { warm_up: WarmUp { steps: None, sigma: v }, radius: 1.0 }.build(&build_cost(), build_gains(), 1),
        GradientPerturbation { rate: v, ..Default::default() }.build(&build_cost(), build_gains(), 1),
        PlantFamily::new(build_plant(), Vec::new(), v),
        random_plant(1, 1, v, &mut Rng::new(1)),
        Wandering::new(build_plant(), [[0.1]].into(), 1, v, Interpolation::Hold),
        Machine::Tanks.plant(v, 0.0),
        Noise::gaussian([[v]]),
        build_noise().with_student_t(6.0 * v),
        build_noise().with_outliers(v, 1.0),
        build_noise().with_level(1, v),
        build_scenario().with_terminal([[v]].into()),
    }
}

#[test]
fn bounds_must_not_cross() {
    refuse! { (-0.5, &[f64::NAN, f64::INFINITY, 2.0]), v =>
        Polytope::boxed(&[v..=1.0]),
        Limits::free(1, 1).with_states(&[v..=1.0]),
        build_mpc().move_limits(&[v..=1.0]).build(),
        build_mpc().constraint(Constraint::terminal(&[1.0], v..=1.0)).build(),
        OutputController::builder([[1.0]], &build_interval()).move_limits(&[v..=1.0]).build(),
        OutputController::builder([[1.0]], &build_interval()).output_limits(&[v..=1.0]).build(),
    }
}

#[test]
fn counts_must_be_from_one_to_a_limit() {
    refuse! { (2, &[0, usize::MAX >> 4, usize::MAX]), v =>
        LeastSquares::new(v, 1),
        Forgetting::new(1, v, 10.0),
        SlidingWindow::new(v, 1, 10),
        SlidingWindow::new(1, 1, 4u64.saturating_mul(v as u64)),
        Parameterization::unstructured(v, 1),
        ArxEstimator::new(v, 1, 1),
        ArxEstimator::new(1, 1, v),
        ChangeDetector::new(1, v, 1),
        Perturbation::new(Rule::default(), v, &build_interval(), 0.1),
        excitation_level(&[[1.0, 1.0, 2.0, 3.0]].into(), v, 2),
        build_mpc().horizon(v).build(),
        Adaptive::builder(&build_cost()).limits(&Limits::free(1, 1).with_inputs(build_interval())?).horizon(v).build(),
        GradientPerturbation { memory: v, ..Default::default() }.build(&build_cost(), build_gains(), 1),
        random_plant(v, 1, 0.5, &mut Rng::new(1)),
        Scenario::new(build_plant(), build_cost(), v as u64),
        build_scenario().with_limits(Limits::free(1, 1), v),
        build_scenario().with_episodes(build_task(), v),
    }
}

#[test]
fn sizes_must_agree() {
    let (zeros, eye) = (|size| vec![0.0; size], Matrix::identity);
    refuse! { (1, &[0, 2]), v =>
        Plant::new(eye(v), [[1.0]]),
        build_cost().with_cross(Matrix::zeros(v, 1)),
        solve_dare(&build_plant(), &Cost::identity(1, v)),
        solve_lyapunov(&[[0.5]].into(), &eye(v)),
        policy_value(&build_plant(), &build_cost(), &Matrix::zeros(1, v)),
        finite_horizon(&[build_plant(), Plant::zeros(v, 1)], &build_cost(), &eye(1)),
        Limits::free(1, 1).with_inputs(Polytope::free(v)),
        Ftrl::new(build_family(), 1.0)?.with_set(Polytope::free(v + 1).into()),
        Parameterization::new(Plant::zeros(v, 1), &[build_plant()]),
        KalmanFilter::builder(&build_plant(), Matrix::from_fn(1, v, |_, _| 1.0)).build(),
        MetaController::builder(&build_task(), build_family()).prior(&zeros(v + 1)).build(),
        Explorer::new(RestartLqr::new(9, 1.0)?, &Cost::identity(v, 1), build_gains(), 1),
        Mpc::builder(&build_plant(), &Cost::identity(v, 1)).build(),
        build_mpc().limits(&Limits::free(v, 1)).build(),
        build_mpc().dead_times(&vec![1; v]).build(),
        build_task().with_limits(Limits::free(1, v)),
        build_task().planner(&Plant::zeros(v, 1)),
        Adaptive::builder(&build_cost()).rough_model(&Plant::zeros(v, 1)).build(),
        Adaptive::builder(&build_cost()).limits(&Limits::free(1, v)).build(),
        Thompson::default().build(&Cost::identity(1, v), build_gains(), 1),
        Scenario::new(build_plant(), Cost::identity(v, 1), 10),
        PlantFamily::new(build_plant(), vec![Plant::zeros(1, v)], 0.0),
    }
}

/// `Cost::identity` and `Plant::zeros` take any size, so their callers must validate the dimensions.
#[test]
fn nothing_is_built_on_an_empty_plant_or_cost() {
    refuse! { ((1, 1), &[(0, 1), (1, 0)]), v =>
        solve_dare(&Plant::zeros(v.0, v.1), &Cost::identity(v.0, v.1)),
        finite_horizon(&[Plant::zeros(v.0, v.1)], &Cost::identity(v.0, v.1), &Matrix::identity(v.0)),
        zero_order_hold(&Plant::zeros(v.0, v.1), 1.0),
        Mpc::builder(&Plant::zeros(v.0, v.1), &Cost::identity(v.0, v.1)).build(),
        Task::new(Cost::identity(v.0, v.1), 10),
        Adaptive::new(&Cost::identity(v.0, v.1)),
        PlantFamily::new(Plant::zeros(v.0, v.1), Vec::new(), 0.1),
        Scenario::new(Plant::zeros(v.0, v.1), Cost::identity(v.0, v.1), 10),
    }
}
