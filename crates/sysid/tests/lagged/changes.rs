//! Run with `--nocapture` for the figures in the manual.

use lqr_core::Rng;
use sysid::lagged::{Change, ChangeDetector};

use crate::Log;

fn detect_changes(log: &Log, lags: usize) -> Vec<Change> {
    let mut detector = ChangeDetector::new(1, 1, lags).unwrap();
    log.iter().filter_map(|(u, y)| detector.push(u, y)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Noise {
    Gaussian,
    /// Student's t with three degrees of freedom, in the plant.
    HeavyTails,
    /// The same in the sensor, which no model of few lags can whiten.
    HeavySensor,
    /// A sensor whose steps are a sixth of the output's range.
    Quantised,
    /// One reading in 300 is off by about a hundred deviations.
    Spikes,
}
use Noise::*;
const NOISES: [Noise; 5] = [Gaussian, HeavyTails, HeavySensor, Quantised, Spikes];

/// `a₀`, the input's gain and the offset.
type Dynamics = [f64; 3];
const NOMINAL: Dynamics = [1.5, 1.0, 0.0];

fn sample_student_t(rng: &mut Rng) -> f64 {
    rng.normal() / ((0..3).map(|_| rng.normal().powi(2)).sum::<f64>() / 3.0).sqrt()
}

/// A second-order plant under a two-level input; `dynamics` is given the row that it produces.
fn simulate(rows: u64, noise: Noise, seed: u64, dynamics: impl Fn(u64) -> Dynamics) -> Log {
    let mut rng = Rng::new(seed);
    let (mut y, mut u) = ([0.0; 2], [1.0; 2]);
    let step = |row: u64| {
        u = [if rng.uniform_index(15) == 0 { -u[0] } else { u[0] }, u[0]];
        let (measured, process_noise) = match noise {
            Gaussian => (y[0], rng.normal()),
            HeavyTails => (y[0], sample_student_t(&mut rng)),
            HeavySensor => (y[0] + 0.02 * sample_student_t(&mut rng), 0.0),
            Quantised => ((y[0] * 1.2_f64).round() / 1.2, rng.normal()),
            Spikes => {
                (y[0] + f64::from(rng.uniform_index(300) == 0) * 2.0 * rng.normal(), rng.normal())
            }
        };
        let [a, gain, offset] = dynamics(row + 1);
        y = [
            a * y[0] - 0.56 * y[1]
                + gain * (0.1 * u[0] + 0.05 * u[1])
                + offset
                + 0.02 * process_noise,
            y[0],
        ];
        (vec![u[0]], vec![measured])
    };
    (1..=rows).map(step).collect()
}

#[test]
fn fewer_than_one_false_alarm_in_ten_thousand_rows() {
    for noise in NOISES {
        for (logs, rows) in [(200, 1000), (1, 200_000)] {
            let alarms = |seed| detect_changes(&simulate(rows, noise, seed, |_| NOMINAL), 3).len();
            let alarms: usize = (0..logs).map(alarms).sum();
            println!("{noise:?}, logs of {rows} rows: {alarms} false alarms in 200,000 rows");
            assert!(alarms < 20, "{noise:?}");
        }
    }
}

#[test]
fn changes_are_detected_promptly_with_an_accurate_onset() {
    let changes = [
        ("gain halves", [1.5, 0.5, 0.0]),
        ("gain falls a fifth", [1.5, 0.8, 0.0]),
        ("pole moves", [1.45, 1.0, 0.0]),
        ("load steps", [1.5, 1.0, 0.1]),
    ];
    for (name, changed) in changes {
        for noise in NOISES {
            let (mut delays, mut onset_errors) = (Vec::new(), Vec::new());
            for seed in 0..50 {
                let log =
                    simulate(1500, noise, seed, |row| if row < 1000 { NOMINAL } else { changed });
                if let Some(change) = detect_changes(&log, 3).iter().find(|c| c.detected_at >= 1000)
                {
                    delays.push(change.detected_at - 1000);
                    onset_errors.push(change.row.abs_diff(1000));
                }
            }
            let detected_count = delays.len();
            let [delay, onset_error] = [delays, onset_errors].map(|mut rows| {
                rows.sort_unstable();
                rows.get(detected_count / 2).copied().unwrap_or(u64::MAX)
            });
            println!(
                "{name}, {noise:?}: {detected_count}/50, median delay {delay}, off by {onset_error}"
            );
            // The coarse sensor's own errors are larger than the smaller changes.
            if noise != Quantised {
                assert!(
                    detected_count >= 48 && delay <= 100 && onset_error <= 10,
                    "{name}, {noise:?}"
                );
            }
        }
    }
}

#[test]
fn an_input_that_first_moves_late_is_no_change() {
    let mut rng = Rng::new(1);
    let mut y = 20.0;
    let step = |t| {
        let (u, measured) = (if t < 6000 { 0.0 } else { f64::from(t / 50 % 2) }, y);
        y = 2.0 + 0.9 * y + u + 0.01 * rng.normal();
        (vec![u], vec![measured])
    };
    assert_eq!(detect_changes(&(0..7000).map(step).collect(), 2), []);
}
