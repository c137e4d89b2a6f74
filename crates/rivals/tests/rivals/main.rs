//! A property from each rival's paper, and what they all promise.

use lqr_core::{Controller, Cost, GainSchedule, Matrix, Plant, Rng, solve_dare};
use rivals::{
    CertaintyEquivalence, Deepo, GradientPerturbation, Optimism, RewardBiased, Stabl, Thompson,
    WarmUp, WithWarmUp,
};

fn build_plant() -> Plant {
    Plant::new([[1.05, 0.3], [0.0, 0.7]], [[0.2], [1.0]]).unwrap()
}

fn build_cost() -> Cost {
    Cost::identity(2, 1)
}

fn build_baseline() -> GainSchedule {
    GainSchedule::constant([[0.2, 0.2]]).unwrap()
}

fn compute_optimal_cost(model: &Plant) -> f64 {
    solve_dare(model, &build_cost()).unwrap().cost_to_go().trace()
}

/// Sums `score(x, u)` over a closed loop from rest.
fn run(
    controller: &mut dyn Controller,
    plant: &Plant,
    steps: u64,
    mut disturbance: impl FnMut(u64, usize) -> f64,
    score: impl Fn(&[f64], &[f64]) -> f64,
) -> f64 {
    let (mut state, mut input, mut next, mut sum) = ([0.0; 2], [0.0], [0.0; 2], 0.0);
    for step in 0..steps {
        controller.act(&state, &mut input);
        sum += score(&state, &input);
        plant.step(&state, &input, &mut next);
        (0..2).for_each(|i| next[i] += disturbance(step, i));
        controller.observe(&state, &input, &next);
        state = next;
    }
    sum
}

fn compute_regret(controller: &mut dyn Controller, steps: u64, seed: u64) -> f64 {
    let (lqr, mut rng) = (solve_dare(&build_plant(), &build_cost()).unwrap(), Rng::new(!seed));
    let excess = |x: &[f64], u: &[f64]| {
        lqr.input_hessian()[(0, 0)] * (u[0] + lqr.gain().bilinear(&[1.0], x)).powi(2)
    };
    run(controller, &build_plant(), steps, |_, _| rng.normal(), excess)
}

fn build_rivals(seed: u64) -> [Box<dyn Controller>; 7] {
    [
        Box::new(
            CertaintyEquivalence::default().build(&build_cost(), build_baseline(), seed).unwrap(),
        ),
        Box::new(Thompson::default().build(&build_cost(), build_baseline(), seed).unwrap()),
        Box::new(Optimism::default().build(&build_cost(), build_baseline(), seed).unwrap()),
        Box::new(
            GradientPerturbation::default().build(&build_cost(), build_baseline(), seed).unwrap(),
        ),
        Box::new(Stabl::default().build(&build_cost(), build_baseline(), seed).unwrap()),
        Box::new(RewardBiased::default().build(&build_cost(), build_baseline(), seed).unwrap()),
        Box::new(Deepo::default().build(&build_cost(), build_baseline(), seed).unwrap()),
    ]
}

/// The rise from `T` to `4T` leaves out the warm-up's constant.
#[test]
fn certainty_equivalence_has_square_root_regret() {
    // With less noise, the warm-up's data outweigh it for longer than these runs last.
    let settings = CertaintyEquivalence { sigma: 1.0, ..Default::default() };
    let build = |seed| settings.build(&build_cost(), build_baseline(), seed).unwrap();
    let total =
        |steps| (0..60).map(|seed| compute_regret(&mut build(seed), steps, seed)).sum::<f64>();
    let [a, b, c, d] = [500, 2000, 8000, 32_000].map(total);
    let exponent = ((d - c) / (b - a)).ln() / 16f64.ln();
    assert!((exponent - 0.5).abs() < 0.1, "{exponent}");
}

const LONG_WARM_UP: WarmUp = WarmUp { steps: Some(400), sigma: 1.0 };

/// The share of 300 runs in which the first model that is played promises less than the truth.
fn measure_optimistic_fraction<C: Controller>(build: impl Fn(u64) -> C) -> f64 {
    let optimistic = |&seed: &u64| {
        let mut controller = build(seed);
        compute_regret(&mut controller, 400, seed);
        compute_optimal_cost(controller.model().unwrap()) <= compute_optimal_cost(&build_plant())
    };
    (0..300).filter(optimistic).count() as f64 / 300.0
}

/// The lemma is about the draw, given the data. So each set of data is fixed and pessimistic.
#[test]
fn thompson_sampling_is_optimistic_with_constant_probability() {
    let is_optimistic = |spread, data, draw| {
        let settings = Thompson { spread, warm_up: LONG_WARM_UP, ..Thompson::default() };
        let mut controller = settings.build(&build_cost(), build_baseline(), draw).unwrap();
        let (mut rng, mut next) = (Rng::new(data), [0.0; 2]);
        for _ in 0..400 {
            let (state, input) = ([rng.normal(), rng.normal()], [rng.normal()]);
            build_plant().step(&state, &input, &mut next);
            controller.observe(&state, &input, &next.map(|x| x + rng.normal()));
        }
        compute_optimal_cost(controller.model().unwrap()) <= compute_optimal_cost(&build_plant())
    };
    let pessimistic = (0..).filter(|&data| !is_optimistic(0.0, data, 0)).take(40);
    let draws =
        pessimistic.flat_map(|data| (0..25).map(move |draw| (data, 1000 + 25 * data + draw)));
    let fraction =
        draws.filter(|&(data, draw)| is_optimistic(1.0, data, draw)).count() as f64 / 1e3;
    // For independent standard normals, P(a + b < 0 | a > 0) = 1/4.
    assert!((fraction - 0.25).abs() < 0.08, "{fraction}");
}

/// A draw from the posterior is as far from the estimate as the estimate is from the truth.
#[test]
fn thompson_sampling_draws_from_the_posterior() {
    let squared_error = |spread: f64| {
        let error = |seed| {
            let settings = Thompson { spread, warm_up: LONG_WARM_UP, ..Thompson::default() };
            let mut controller = settings.build(&build_cost(), build_baseline(), seed).unwrap();
            compute_regret(&mut controller, 400, seed);
            controller.model().unwrap().distance(&build_plant()).powi(2)
        };
        (0..1000).map(error).sum::<f64>()
    };
    let ratio = squared_error(1.0) / squared_error(0.0);
    assert!((ratio - 2.0).abs() < 0.15, "{ratio}");
}

#[test]
fn optimistic_cost_is_at_most_the_true_cost_if_the_set_contains_the_plant() {
    let fraction = |radius| {
        let settings = Optimism { radius, warm_up: LONG_WARM_UP };
        measure_optimistic_fraction(|seed| {
            settings.build(&build_cost(), build_baseline(), seed).unwrap()
        })
    };
    assert_eq!(fraction(2.0), 1.0);
    assert!(fraction(0.0) < 0.7);
}

/// By the determinant rule the switches grow as the logarithm of the steps.
#[test]
fn optimism_switches_rarely() {
    let (mut controller, mut rng) = (build_rivals(1).into_iter().nth(2).unwrap(), Rng::new(2));
    let (mut last, mut switches) = (None, 0);
    for _ in 0..1000 {
        run(&mut controller, &build_plant(), 50, |_, _| rng.normal(), |_, _| 0.0);
        switches += u32::from(controller.model() != last.as_ref());
        last = controller.model().cloned();
    }
    assert!((10..45).contains(&switches), "{switches}");
}

/// The inputs that `controller` applies at the state zero, as it observes random transitions.
fn record_excitation(controller: &mut dyn Controller, steps: usize) -> Vec<f64> {
    let (mut rng, mut input, mut next) = (Rng::new(5), [0.0], [0.0; 2]);
    let take_step = |_| {
        controller.act(&[0.0; 2], &mut input);
        let (state, applied) = ([rng.normal(), rng.normal()], [rng.normal()]);
        build_plant().step(&state, &applied, &mut next);
        controller.observe(&state, &applied, &next.map(|x| x + 0.1 * rng.normal()));
        input[0]
    };
    (0..steps).map(take_step).collect()
}

fn assert_deviation(samples: &[f64], expected: f64) {
    let actual = lqr_core::vector::norm(samples) / (samples.len() as f64).sqrt();
    assert!((actual - expected).abs() <= 0.15 * expected, "{actual}, expected {expected}");
}

#[test]
fn stabl_excites_for_its_exploration_steps_and_is_otherwise_optimism() {
    let settings =
        Stabl { sigma: 3.0, exploration_steps: 300, warm_up: LONG_WARM_UP, ..Stabl::default() };
    let inputs =
        record_excitation(&mut settings.build(&build_cost(), build_baseline(), 1).unwrap(), 800);
    for (range, deviation) in [(0..400, 1.0), (400..700, 3.0), (700..800, 0.0)] {
        assert_deviation(&inputs[range], deviation);
    }
    let reduced = Stabl { exploration_steps: 0, min_epoch_steps: 0, ..Stabl::default() };
    assert_eq!(
        compute_regret(&mut reduced.build(&build_cost(), build_baseline(), 1).unwrap(), 2000, 1),
        compute_regret(
            &mut Optimism::default().build(&build_cost(), build_baseline(), 1).unwrap(),
            2000,
            1
        )
    );
}

#[test]
fn warm_up_replaces_the_first_inputs_of_any_controller() {
    let controller = lqr_core::FixedGain::<f64>::new(build_baseline());
    let mut controller =
        WithWarmUp::new(controller, Some(LONG_WARM_UP), build_baseline(), 1).unwrap();
    let inputs = record_excitation(&mut controller, 500);
    assert_deviation(&inputs[..400], 1.0);
    assert_deviation(&inputs[400..], 0.0);
}

/// The objective is evaluated from the recorded transitions, without the controller's sums.
#[test]
fn reward_biased_model_minimizes_squared_error_plus_weighted_cost() {
    let (bias, mut rng) = (0.1, Rng::new(1));
    let transitions: Vec<_> = (0..400)
        .map(|_| {
            let (state, input, mut next) = ([rng.normal(), rng.normal()], [rng.normal()], [0.0; 2]);
            build_plant().step(&state, &input, &mut next);
            (state, input, next.map(|x| x + rng.normal()))
        })
        .collect();
    let select_model = |bias| {
        let settings = RewardBiased { bias, radius: 10.0, warm_up: LONG_WARM_UP };
        let mut controller = settings.build(&build_cost(), build_baseline(), 0).unwrap();
        transitions.iter().for_each(|(x, u, next)| controller.observe(x, u, next));
        controller.model().unwrap().clone()
    };
    let compute_squared_error = |model: &Plant| -> f64 {
        let mut prediction = [0.0; 2];
        let errors = transitions.iter().map(|(x, u, next)| {
            model.step(x, u, &mut prediction);
            lqr_core::vector::distance(&prediction, next).powi(2)
        });
        errors.sum()
    };
    let (model, estimate) = (select_model(bias), select_model(1e-12));
    let weight = bias * 20.0 * compute_squared_error(&estimate) / (2.0 * 397.0);
    let objective =
        |model: &Plant| compute_squared_error(model) + weight * compute_optimal_cost(model);
    assert!(objective(&model) < objective(&estimate) - 0.5);
    for _ in 0..200 {
        let mut neighbor = model.clone();
        neighbor.add_scaled(
            0.003,
            &Plant::new(rng.normal_matrix(2, 2), rng.normal_matrix(2, 1)).unwrap(),
        );
        assert!(objective(&neighbor) > objective(&model) - 1e-3);
    }
}

/// At this memory and dither, the estimation error alone leaves `J(K)/J* − 1` near 0.003.
#[test]
fn deepo_tracks_a_changed_plant_only_with_forgetting() {
    let changed = Plant::new([[0.9, -0.3], [0.2, 0.7]], [[0.6], [0.5]]).unwrap();
    let [forgetting, cumulative] = [500.0, 1e9].map(|memory| {
        let settings = Deepo { memory, sigma: 1.0, ..Deepo::default() };
        let (mut controller, mut rng) =
            (settings.build(&build_cost(), build_baseline(), 1).unwrap(), Rng::new(2));
        compute_regret(&mut controller, 20_000, 1);
        run(&mut controller, &changed, 5000, |_, _| rng.normal(), |_, _| 0.0);
        let (gain, noise) = (controller.gain().unwrap(), Matrix::identity(2));
        lqr_core::average_cost(&changed, &build_cost(), gain, &noise).unwrap()
            / compute_optimal_cost(&changed)
            - 1.0
    });
    assert!(forgetting < 0.01 && cumulative > 0.03, "{forgetting}, {cumulative}");
}

#[test]
fn gradient_perturbation_nears_the_best_linear_gain_in_hindsight() {
    let wave = |step: u64, i: usize| (0.2 * step as f64 + i as f64).sin();
    let mean_cost = |controller: &mut dyn Controller, steps| {
        let (plant, cost) = (build_plant(), build_cost());
        run(controller, &plant, steps, wave, |x, u| cost.stage(x, u)) / steps as f64
    };
    let linear = |gain: Matrix| {
        let mut controller = lqr_core::FixedGain::<f64>::new(GainSchedule::constant(gain).unwrap());
        mean_cost(&mut controller, 2000)
    };
    let grid = (0..400).map(|k| Matrix::from([[0.15 * (k / 20) as f64, 0.1 * (k % 20) as f64]]));
    let best = grid.map(linear).fold(f64::INFINITY, f64::min);
    let settings = GradientPerturbation { model: Some(build_plant()), ..Default::default() };
    let learned =
        mean_cost(&mut settings.build(&build_cost(), build_baseline(), 0).unwrap(), 20_000);
    let lqr = linear(solve_dare(&build_plant(), &build_cost()).unwrap().gain().clone());
    assert!(learned < 1.02 * best && best < 0.9 * lqr, "{learned}, {best}, {lqr}");
}

#[test]
fn all_beat_the_known_gain_and_allocate_nothing() {
    let fixed = compute_regret(&mut lqr_core::FixedGain::<f64>::new(build_baseline()), 20_000, 1);
    for mut controller in build_rivals(1) {
        assert!(compute_regret(&mut controller, 20_000, 1) < 0.25 * fixed);
        let (plant, mut rng) = (build_plant(), Rng::new(3));
        let counted = allocation_counter::measure(|| {
            controller.end_episode();
            run(&mut controller, &plant, 2000, |_, _| rng.normal(), |_, _| 0.0);
        });
        assert_eq!(counted.count_total, 0);
    }
}

#[test]
fn inputs_stay_finite_whatever_is_measured() {
    for mut controller in build_rivals(1) {
        compute_regret(&mut controller, 100, 1);
        for value in [f64::NAN, f64::INFINITY, 1e99, 0.0, 1.0].repeat(30) {
            let mut input = [0.0];
            controller.act(&[value, 1.0], &mut input);
            assert!(input[0].is_finite());
            controller.observe(&[value, 1.0], &input, &[1.0, value]);
        }
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    let unreachable = Some(Plant::new(&Matrix::identity(2) * 2.0, [[0.0], [1.0]]).unwrap());
    let (cost, warm_up) = (build_cost(), WarmUp { steps: Some(0), sigma: 1.0 });
    let errors = [
        CertaintyEquivalence { growth: 0.5, ..Default::default() }
            .build(&cost, build_baseline(), 0)
            .err(),
        Thompson { spread: f64::NAN, ..Default::default() }.build(&cost, build_baseline(), 0).err(),
        Optimism { warm_up, ..Default::default() }.build(&cost, build_baseline(), 0).err(),
        Optimism::default().build(&Cost::identity(3, 1), build_baseline(), 0).err(),
        GradientPerturbation { model: unreachable, ..Default::default() }
            .build(&cost, build_baseline(), 0)
            .err(),
    ];
    let names = errors.map(|error| error.unwrap().name().unwrap());
    assert_eq!(names, ["growth", "spread", "warm_up.steps", "gain", "model"]);
}
