//! The Kalman filter, against closed forms.

use lqr_core::{Cost, Plant, solve_dare};
use sysid::{Disturbances, KalmanFilter};

fn build_random_walk() -> Plant {
    Plant::new([[1.0]], [[1.0]]).unwrap()
}

#[test]
fn a_random_walk_has_the_golden_gain() {
    let mut filter = KalmanFilter::builder(&build_random_walk(), [[1.0]]).build().unwrap();
    let (gain, mut expected) = ((5_f64.sqrt() - 1.0) / 2.0, 0.0);
    let allocations = allocation_counter::measure(|| {
        for output in [1.0, -2.0, 0.5, 4.0] {
            filter.correct(&[output]).unwrap();
            expected += gain * (output - expected);
            assert!((filter.state()[0] - expected).abs() < 1e-12);
            filter.predict(&[0.5], &[0.25]).unwrap();
            expected += 0.75;
        }
    });
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn a_missing_output_is_ignored() {
    let builder = KalmanFilter::builder(&build_random_walk(), [[1.0], [2.0]]);
    let mut filter = builder.sensor_noise([[1.0, 0.5], [0.5, 3.0]]).build().unwrap();
    let dual = Plant::new([[1.0]], [[1.0, 2.0]]).unwrap();
    let steady = solve_dare(&dual, &Cost::new([[1.0]], [[1.0, 0.5], [0.5, 3.0]]).unwrap()).unwrap();
    let variance = steady.cost_to_go()[(0, 0)];
    filter.correct(&[f64::NAN, 1.0]).unwrap();
    assert!((filter.state()[0] - 2.0 * variance / (4.0 * variance + 3.0)).abs() < 1e-12);
}

#[test]
fn the_steady_state_shortcut_equals_the_full_recursion() {
    let cart = |damping| Plant::new([[1.0, 0.1], [0.0, damping]], [[0.0], [0.1]]).unwrap();
    for event in 0..4 {
        let mut filters =
            [0; 2].map(|_| KalmanFilter::builder(&cart(1.0), [[1.0, 0.0]]).build().unwrap());
        // A change of the model and its reversal end the shortcut.
        filters[1].set_model(&cart(0.5)).unwrap();
        filters[1].set_model(&cart(1.0)).unwrap();
        for filter in &mut filters {
            for time in 0..10 {
                let is_missing = (time, event) == (5, 0);
                filter.correct(&[if is_missing { f64::NAN } else { f64::from(time) }]).unwrap();
                match (time, event) {
                    (5, 1) => filter.set_model(&cart(0.5)).unwrap(),
                    (5, 2) => filter.correct(&[4.0]).unwrap(),
                    (5, 3) => filter.predict(&[0.0], &[0.0; 2]).unwrap(),
                    _ => {}
                }
                filter.predict(&[1.0], &[0.0; 2]).unwrap();
            }
        }
        assert!(lqr_core::vector::distance(filters[0].state(), filters[1].state()) < 1e-10);
    }
}

#[test]
fn a_load_is_estimated_and_an_undetectable_one_is_an_error() {
    let build_filter = |on_state: f64| {
        let [on_state, on_output, noise] =
            [on_state, 1.0 - on_state, 0.1].map(|entry| [[entry]].into());
        let builder = KalmanFilter::builder(&build_random_walk(), [[1.0]]);
        builder.disturbances(Disturbances { on_state, on_output, noise }).build()
    };
    let mut filter = build_filter(1.0).unwrap();
    for step in 0..200 {
        filter.correct(&[0.7 * f64::from(step)]).unwrap();
        filter.predict(&[0.2], &[0.0]).unwrap();
    }
    assert!((filter.disturbances()[0] - 0.5).abs() < 1e-9);
    assert_eq!(build_filter(0.0).unwrap_err().name(), Some("outputs"));
}
