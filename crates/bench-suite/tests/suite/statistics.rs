use bench_suite::*;
use lqr_core::Rng;

#[test]
fn intervals_have_95_percent_coverage() {
    let mut rng = Rng::new(1);
    let fraction = |covered: usize| covered as f64 / 20_000.0;
    for count in [2, 4, 6, 30] {
        let covers = |_: &usize| {
            let estimate = Estimate::from_samples((0..count).map(|_| rng.normal()));
            estimate.mean.abs() < estimate.margin
        };
        assert!((fraction((0..20_000).filter(covers).count()) - 0.95).abs() < 0.006);
    }
    let covers = |_: &usize| {
        let point = |x: f64| {
            (x, Estimate::from_samples((0..50).map(|_| x.powf(0.6) * (1.0 + 0.3 * rng.normal()))))
        };
        let slope = fit_exponent([1.0, 4.0, 16.0, 64.0].map(point));
        (slope.mean - 0.6).abs() < slope.margin
    };
    assert!((fraction((0..20_000).filter(covers).count()) - 0.95).abs() < 0.01);
}

#[test]
fn quantiles_interpolate() {
    let samples = [4.0, 1.0, 3.0, 2.0];
    assert_eq!([0.0, 0.5, 1.0].map(|fraction| quantile(samples, fraction)), [1.0, 2.5, 4.0]);
}

/// Runs share a random factor, as they share their noise in a simulation.
#[test]
fn paired_intervals_have_95_percent_coverage_under_correlation() {
    let (mut rng, mut ratio_count, mut exponent_count) = (Rng::new(2), 0, 0);
    for _ in 0..4000 {
        let factors: Vec<f64> = (0..60).map(|_| 1.0 + 0.3 * rng.normal()).collect();
        let points = [(1.0, 60), (4.0, 60), (16.0, 40)].map(|(x, run_count): (f64, usize)| {
            let sample = |factor: &f64| x.powf(0.6) * (factor + 0.1 * rng.normal());
            (x, RunStatistic::mean(factors[..run_count].iter().map(sample)))
        });
        let ratio = (&points[1].1 / &points[0].1).estimate();
        ratio_count += u32::from((ratio.mean - 4f64.powf(0.6)).abs() < ratio.margin);
        let exponent = RunStatistic::fit_exponent(points).estimate();
        exponent_count += u32::from((exponent.mean - 0.6).abs() < exponent.margin);
    }
    for count in [ratio_count, exponent_count] {
        assert!((f64::from(count) / 4000.0 - 0.95).abs() < 0.015, "{count}");
    }
}

#[test]
fn search_finds_a_distant_coupled_minimum_and_reports_a_bound() {
    // The regret per step of a window τ and a dither variance s is least at τ = 10⁴, s = 10⁻².
    let regret =
        |x: &[f64]| Ok::<_, lqr_core::ProblemError>(x[1] + 1.0 / (x[0] * x[1]) + x[0] / 1e6);
    let parameter = |initial, max| SearchParameter { initial, range: 1e-9..=max };
    let steps = SearchSteps { size_count: 3, has_diagonals: false };
    let result =
        search_parameters(&[parameter(3.0, 1e9), parameter(50.0, 1e9)], steps, regret).unwrap();
    assert!(result.is_interior && regret(&result.values).unwrap() < 1.02 * 0.03, "{result:?}");
    let result =
        search_parameters(&[parameter(3.0, 100.0), parameter(50.0, 1e9)], steps, regret).unwrap();
    assert!(!result.is_interior && result.values[0] == 100.0);
}

#[test]
fn diagonal_steps_follow_a_valley_in_which_coordinate_search_stalls() {
    let objective = |x: &[f64]| {
        let (a, b) = (x[0].log2(), x[1].log2());
        Ok::<_, lqr_core::ProblemError>(1.0 + 50.0 * (a - b).powi(2) + (a + b - 8.0).powi(2))
    };
    let parameters = [1.0; 2].map(|initial| SearchParameter { initial, range: 1e-9..=1e9 });
    let search = |has_diagonals| {
        let steps = SearchSteps { size_count: 2, has_diagonals };
        search_parameters(&parameters, steps, objective).unwrap().values
    };
    assert_eq!([search(false), search(true)], [[1.0; 2], [16.0; 2]]);
}
