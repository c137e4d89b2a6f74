//! Accuracy and coverage over random plants. `LOG_COUNT=200` and `--nocapture` print the figures in
//! the manual.

use crate::plants::{Experiment, FAMILIES, Family};

#[test]
fn gains_are_accurate_and_their_intervals_calibrated() {
    let log_count = std::env::var("LOG_COUNT").map_or(12, |count| count.parse().unwrap());
    let mut total_covered = 0;
    for family in FAMILIES {
        let (mut gain_errors, mut step_errors, mut covered, mut dead_times_covered) =
            (Vec::new(), Vec::new(), 0, 0);
        // The method was developed on seeds below 1,000.
        for seed in 1000..1000 + log_count as u64 {
            let experiment = Experiment::generate(family, seed);
            let result = experiment.identify();
            let channel = result.channels[0][0];
            let is_right_kind = channel.is_integrating == (family == Family::Integrator);
            let error =
                if is_right_kind { (channel.gain.value - 1.0).abs() } else { f64::INFINITY };
            covered += usize::from(error <= channel.gain.margin());
            dead_times_covered += usize::from(
                (channel.dead_time.value - experiment.delay as f64).abs()
                    <= channel.dead_time.margin() + 0.5,
            );
            gain_errors.push(error);
            step_errors.push(experiment.measure_step_error(&result.model));
        }
        let [gain_error, step_error] = [gain_errors, step_errors].map(|mut errors| {
            errors.sort_by(f64::total_cmp);
            100.0 * errors[log_count / 2]
        });
        println!(
            "{family:?}: median errors {gain_error:.1}% (gain), {step_error:.1}% (step); of {log_count}, {covered} gains and {dead_times_covered} dead times covered"
        );
        assert!(gain_error < 6.0 && step_error < 8.0, "{family:?}");
        total_covered += covered;
    }
    let coverage = total_covered as f64 / (FAMILIES.len() * log_count) as f64;
    assert!((0.90..=0.99).contains(&coverage), "coverage {coverage}");
}
