use bench_suite::*;
use lqr_core::*;

fn build_fixed_gain(gain: impl Into<Matrix>) -> Contender {
    Contender::fixed_gain(GainSchedule::constant(gain).unwrap())
}

fn measure_regret(scenario: &Scenario, contender: &Contender, runs: usize) -> Estimate {
    Estimate::from_samples(
        simulate(scenario, contender, runs, 1).unwrap().iter().map(|outcome| outcome.regret),
    )
}

fn build_time_varying_plant(between: Interpolation) -> (Wandering, Matrix) {
    let center = random_plant(3, 2, 1.05, &mut Rng::new(3)).unwrap();
    let gain =
        solve_dare(&center, &Cost::new(Matrix::identity(3), &Matrix::identity(2) * 20.0).unwrap())
            .unwrap()
            .gain()
            .clone();
    (Wandering::new(center, gain.clone(), 5, 0.5, between).unwrap(), gain)
}

#[test]
fn fixed_gain_regret_matches_its_average_cost_under_every_noise() {
    let (plant, cost) =
        (Plant::new([[0.9, 0.3], [0.0, 0.5]], [[0.2], [1.0]]).unwrap(), Cost::identity(2, 1));
    let (gain, covariance) = (Matrix::from([[0.1, 0.1]]), Matrix::from([[2.0, 1.0], [1.0, 1.0]]));
    let best = solve_dare(&plant, &cost).unwrap().cost_to_go().inner(&covariance);
    let excess = 20_000.0 * (average_cost(&plant, &cost, &gain, &covariance).unwrap() - best);
    let gaussian = Noise::gaussian(covariance).unwrap();
    for (noise, power) in [
        (gaussian.clone(), 1.0),
        (gaussian.clone().with_student_t(6.0).unwrap(), 1.0),
        (gaussian.clone().with_outliers(0.1, 3.0).unwrap(), 1.8),
        (gaussian.with_level(10_000, 3.0).unwrap(), 5.0),
    ] {
        let scenario =
            Scenario::new(plant.clone(), cost.clone(), 20_000).unwrap().with_noise(noise).unwrap();
        let regret = measure_regret(&scenario, &build_fixed_gain(&gain), 64);
        assert!(
            (regret.mean - power * excess).abs() < 4.0 * regret.stderr,
            "{regret:?} against {}",
            power * excess
        );
        let benchmarks = scenario.benchmarks(&plant.clone().into()).unwrap();
        assert!((benchmarks.optimal_cost / (20_000.0 * power * best) - 1.0).abs() < 1e-9);
        assert!((benchmarks.steady_cost / benchmarks.optimal_cost - 1.0).abs() < 1e-9);
    }
}

#[test]
fn the_identity_has_the_mean_of_the_difference_of_costs() {
    for between in [Interpolation::Hold, Interpolation::Linear] {
        let (instance, gain) = build_time_varying_plant(between);
        let cost = Cost::identity(3, 2).with_cross([[0.3, 0.0], [0.0, -0.2], [0.1, 0.1]]).unwrap();
        let scenario = Scenario::new(instance, cost, 60)
            .unwrap()
            .with_initial_state(&[3.0, 0.0, -3.0])
            .unwrap();
        let identity = simulate(&scenario, &build_fixed_gain(&gain), 2000, 1).unwrap();
        let difference =
            simulate(&scenario.with_difference_scoring(), &build_fixed_gain(&gain), 2000, 1)
                .unwrap();
        let gap = Estimate::from_samples(
            identity.iter().zip(&difference).map(|(a, b)| a.regret - b.regret),
        );
        assert!(gap.mean.abs() < 4.0 * gap.stderr, "{gap:?}");
        assert!(
            gap.stderr
                < 0.02 * Estimate::from_samples(identity.iter().map(|outcome| outcome.regret)).mean
        );
    }
}

/// Asserts that the exact finite-horizon gains have at most `max_regret` on `path`.
fn assert_exact_gains_have_no_regret(path: &PlantPath, steps: u64, max_regret: f64) {
    let cost = Cost::identity(path.first().states(), path.first().inputs());
    let mut plants = vec![path.first().clone(); steps as usize];
    (0..).zip(&mut plants).for_each(|(step, plant)| _ = path.write_model_at(step, plant));
    let stages = finite_horizon(&plants, &cost, cost.q()).unwrap();
    let gains = (0..).zip(stages.iter().map(|stage| stage.gain().clone())).collect();
    let contender = Contender::fixed_gain(GainSchedule::new(gains).unwrap());
    let scenario = Scenario::new(path.clone(), cost.clone(), steps).unwrap();
    let scenario = scenario.with_terminal(cost.q().clone()).unwrap();
    let traces = stages[1..].iter().map(|stage| stage.cost_to_go().trace());
    let optimal_cost = traces.sum::<f64>() + cost.q().trace();
    let regret = measure_regret(&scenario, &contender, 2).mean;
    assert!(regret < max_regret * optimal_cost, "regret {regret}, optimal cost {optimal_cost}");
    assert!((scenario.benchmarks(path).unwrap().optimal_cost / optimal_cost - 1.0).abs() < 1e-10);
}

/// On a drifting plant the gains are extrapolated to 10⁻⁶, and regret is quadratic in that error.
#[test]
fn comparator_is_the_finite_horizon_optimum() {
    for (between, max_regret) in [(Interpolation::Hold, 1e-20), (Interpolation::Linear, 1e-11)] {
        let instance = build_time_varying_plant(between).0;
        for steps in [300, 30_000] {
            let path = instance.draw(steps, &mut Rng::new(4)).unwrap();
            assert_exact_gains_have_no_regret(&path, steps, max_regret);
        }
    }
}

#[test]
fn extrapolated_comparator_is_accurate_on_slow_and_nearly_uncontrollable_plants() {
    let drift = |from: (f64, f64), to: (f64, f64), steps| {
        let frames =
            [(0, from), (steps, to)].map(|(t, (a, b))| (t, Plant::new([[a]], [[b]]).unwrap()));
        PlantPath::new(frames.into(), Interpolation::Linear).unwrap()
    };
    for (from, to) in
        [((0.9, -1.0), (0.9, 1.0)), ((0.999, 0.01), (1.001, 0.002)), ((1.001, -1.0), (1.001, 1.1))]
    {
        assert_exact_gains_have_no_regret(&drift(from, to, 50_000), 50_000, 1e-8);
    }
    let quadrotor = Physical { machine: Machine::Quadrotor, fault: 1.0, fault_at: 0.4, drift: 1.0 };
    assert_exact_gains_have_no_regret(
        &quadrotor.draw(20_000, &mut Rng::new(0)).unwrap(),
        20_000,
        1e-9,
    );
}

/// So many changes fill several blocks of the comparator.
#[test]
fn comparator_is_exact_across_blocks() {
    let center = random_plant(3, 2, 0.5, &mut Rng::new(1)).unwrap();
    for (between, max_regret) in [(Interpolation::Hold, 1e-20), (Interpolation::Linear, 1e-11)] {
        let instance = Wandering::new(center.clone(), Matrix::zeros(2, 3), 2000, 0.3, between);
        let path = instance.unwrap().draw(30_000, &mut Rng::new(2)).unwrap();
        assert_exact_gains_have_no_regret(&path, 30_000, max_regret);
    }
}

#[test]
fn trajectory_follows_the_drifting_plant() {
    let (instance, gain) = build_time_varying_plant(Interpolation::Linear);
    let scenario = Scenario::new(instance, Cost::identity(3, 2), 40).unwrap();
    let scenario = scenario.with_noise(Noise::gaussian(Matrix::zeros(3, 3)).unwrap()).unwrap();
    let scenario = scenario.with_initial_state(&[1.0, 2.0, 3.0]).unwrap().with_trajectories();
    let outcome = &simulate(&scenario, &build_fixed_gain(gain), 3, 1).unwrap()[2];
    let (path, mut plant) = (scenario.draw_path(1, 2).unwrap(), Plant::zeros(3, 2));
    let (rows, mut next) = (outcome.trajectory.as_chunks::<5>().0, [0.0; 3]);
    assert_eq!(rows.len(), 40);
    for (step, pair) in (0..).zip(rows.windows(2)) {
        path.write_model_at(step, &mut plant);
        plant.step(&pair[0][..3], &pair[0][3..], &mut next);
        assert!(vector::distance(&next, &pair[1][..3]) < 1e-12 * vector::norm(&next));
    }
}

/// Applies no input until it has seen 50 transitions, and then their mean square input.
struct InputPower(Vec<f64>);

impl Controller for InputPower {
    fn act(&mut self, _: &[f64], input: &mut [f64]) {
        input[0] = self.0.get(..50).map_or(0.0, |inputs| vector::dot(inputs, inputs) / 50.0);
    }

    fn observe(&mut self, _: &[f64], input: &[f64], _: &[f64]) {
        self.0.push(input[0]);
    }
}

#[test]
fn priming_is_observed_and_not_scored() {
    let scenario = Scenario::new(Plant::new([[0.5]], [[1.0]]).unwrap(), Cost::identity(1, 1), 1);
    let priming = Priming { steps: 50, gain: Matrix::zeros(1, 1), sigma: 3.0 };
    let scenario = scenario.unwrap().with_priming(priming).unwrap().with_trajectories();
    let contender = Contender::new("power", |_| Ok::<_, ProblemError>(InputPower(Vec::new())));
    let outcomes = simulate(&scenario, &contender, 200, 1).unwrap();
    assert!(outcomes.iter().all(|run| run.trajectory[0] == 0.0));
    let power = Estimate::from_samples(outcomes.iter().map(|run| run.trajectory[1]));
    assert!((power.mean - 9.0).abs() < 4.0 * power.stderr, "{power:?}");
    assert_eq!(measure_regret(&scenario, &build_fixed_gain([[0.0]]), 4).mean, 0.0);
}

#[test]
fn comparator_rejects_a_constant_disturbance_optimally() {
    // x' = x/2 + u + 1 rests at x = 2u + 2, where x² + u² is least at 4/5; with u = 0 it is 4.
    let noiseless = Noise::gaussian([[0.0]]).unwrap();
    let scenario =
        Scenario::new(Plant::new([[0.5]], [[1.0]]).unwrap(), Cost::identity(1, 1), 10_000).unwrap();
    let disturbed =
        scenario.clone().with_noise(noiseless.clone().with_constant(&[1.0]).unwrap()).unwrap();
    let displaced =
        scenario.with_noise(noiseless).unwrap().with_operating_point(&[-2.0], &[0.0]).unwrap();
    for scenario in [disturbed, displaced] {
        assert!(
            (measure_regret(&scenario, &build_fixed_gain([[0.0]]), 1).mean / 10_000.0 - 3.2).abs()
                < 0.01
        );
    }
}

#[test]
fn a_run_does_not_depend_on_its_batch_or_on_lanes() {
    for between in [Interpolation::Hold, Interpolation::Linear] {
        let (instance, gain) = build_time_varying_plant(between);
        let scenario = Scenario::new(instance, Cost::identity(3, 2), 5000).unwrap();
        let gains = GainSchedule::constant(gain).unwrap();
        let batched = simulate(&scenario, &Contender::fixed_gain(gains.clone()), 20, 5).unwrap();
        let scalar = Contender::new("scalar", move |_| {
            Ok::<_, ProblemError>(FixedGain::<f64>::new(gains.clone()))
        });
        assert_eq!(simulate(&scenario, &scalar, 20, 5).unwrap(), batched);
        assert_eq!(simulate_batch(&scenario, &scalar, 7..8, 5).unwrap()[0], batched[7]);
        assert_ne!(batched[6].regret, batched[7].regret);
    }
}

#[test]
fn runs_that_diverge_are_counted_and_stay_finite() {
    let scenario =
        Scenario::new(Plant::new([[1.1]], [[1.0]]).unwrap(), Cost::identity(1, 1), 100_000)
            .unwrap();
    let contenders =
        [build_fixed_gain([[0.7]]), build_fixed_gain([[0.0]]), build_fixed_gain([[1e6]])];
    let rows = compare(&scenario, &contenders, 5, 1).unwrap().rows;
    assert_eq!(rows.iter().map(|row| row.diverged).collect::<Vec<_>>(), [0, 5, 5]);
    assert!(rows[1..].iter().all(|row| row.regret.mean > 1e15 && row.regret.margin.is_finite()));
    assert_eq!(tune(&scenario, &contenders, 5, 1).unwrap(), 0);
}

#[test]
fn memory_and_allocations_do_not_grow_with_the_steps() {
    let measure = |steps| {
        let scenario =
            Scenario::new(HardInstance::Flips { variation: 1e-9 }, Cost::identity(1, 1), steps)
                .unwrap();
        let counted = allocation_counter::measure(|| {
            _ = simulate_batch(&scenario, &build_fixed_gain([[0.0]]), 0..16, 1).unwrap()
        });
        (counted.count_total, counted.bytes_max)
    };
    assert_eq!(measure(1000), measure(1_000_000));
}

#[test]
fn under_limits_the_comparator_is_the_saturated_optimum() {
    // For a scalar plant with symmetric bounds, MPC is the optimal gain, clipped.
    let (plant, cost) = (Plant::new([[0.9]], [[1.0]]).unwrap(), Cost::identity(1, 1));
    let best = GainSchedule::constant(solve_dare(&plant, &cost).unwrap().gain()).unwrap();
    let set = Polytope::boxed(&[-0.5..=0.5]).unwrap();
    let limits = Limits::free(1, 1).with_inputs(set.clone()).unwrap();
    let scenario = Scenario::new(plant, cost, 2000).unwrap().with_limits(limits, 30).unwrap();
    let unclipped = Contender::fixed_gain(best.clone());
    let clipped = Contender::new("clipped", move |_| {
        Ok::<_, ProblemError>(InputProjection::new(
            FixedGain::<f64>::new(best.clone()),
            set.clone(),
        ))
    });
    let rows = compare(&scenario, &[clipped, unclipped], 4, 1).unwrap().rows;
    assert!(rows[0].regret.mean.abs() < 1e-6 && rows[0].violation == 0.0);
    assert!(rows[1].regret.mean < -100.0 && rows[1].violation > 100.0);
}

#[test]
fn a_state_far_beyond_the_comparators_counts_as_diverged() {
    // In 200 steps a pole of 1.06 multiplies the state by 10⁵, and a pole of 1 by about 14.
    let scenario =
        Scenario::new(Plant::new([[1.06]], [[1.0]]).unwrap(), Cost::identity(1, 1), 200).unwrap();
    for scenario in [scenario.clone(), scenario.with_difference_scoring()] {
        for (gain, expected) in [(0.0, true), (0.06, false)] {
            let outcomes = simulate(&scenario, &build_fixed_gain([[gain]]), 8, 1).unwrap();
            assert!(outcomes.iter().all(|outcome| outcome.diverged == expected), "gain {gain}");
        }
    }
}
