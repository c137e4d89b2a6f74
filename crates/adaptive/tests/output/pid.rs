//! PID loops tuned in hindsight, on the run that they are scored on.

use lqr_core::Rng;

use crate::rig::Rig;

/// For each loop, the logarithms of the three gains and of the filter's time constant.
type Tuning = [[f64; 4]; 2];

/// Each loop differentiates its filtered measurement, and stops integrating while the input saturates.
fn compute_cost(rig: &Rig, seed: u64, tuning: &Tuning) -> f64 {
    let gains = tuning.map(|logs| logs.map(f64::exp));
    let sign = if rig.is_reverse_acting { -1.0 } else { 1.0 };
    let (mut integrals, mut filtered) = ([rig.initial_input(); 2], [None; 2]);
    let total = rig.simulate_cost(seed, |outputs, targets, inputs| {
        for i in 0..inputs.len() {
            let [proportional, integral, derivative, time_constant] = gains[i];
            let filtered_output = filtered[i].get_or_insert(outputs[i]);
            let slope = (outputs[i] - *filtered_output) / (1.0 + time_constant);
            *filtered_output += slope;
            let error = sign * (targets[i] - outputs[i]);
            let unclamped = proportional * error + integrals[i] - derivative * sign * slope;
            inputs[i] = unclamped.max(rig.input_limits[0]).min(rig.input_limits[1]);
            if (unclamped - inputs[i]) * error <= 0.0 {
                integrals[i] += integral * error;
            }
        }
    });
    if total.is_nan() { f64::INFINITY } else { total }
}

/// The lowest cost of a global random search, refined by a local one with a shrinking step.
pub fn find_best_cost(rig: &Rig, seed: u64) -> f64 {
    let (global_trial_count, local_trial_count) = (100, 300 * rig.loop_count());
    let get_span = |range: [f64; 2]| range[1] - range[0];
    let scale = (get_span(rig.input_limits) / get_span(rig.target_ranges[0])).ln();
    let mut rng = Rng::new(seed);
    let mut best = (f64::INFINITY, [[0.0; 4]; 2]);
    for trial in 0..global_trial_count + local_trial_count {
        let tuning = if trial < global_trial_count {
            let gain = scale + rng.between(-5.0, 2.0);
            [[
                gain,
                gain + rng.between(-6.0, 1.0),
                gain + rng.between(-2.0, 4.0),
                rng.between(-2.0, 2.0),
            ]; 2]
        } else {
            let step =
                0.8 * 0.05_f64.powf((trial - global_trial_count) as f64 / local_trial_count as f64);
            best.1.map(|logs| logs.map(|log| log + step * rng.normal()))
        };
        let cost = compute_cost(rig, seed, &tuning);
        if cost < best.0 {
            best = (cost, tuning);
        }
    }
    best.0
}
