//! Times the MPC step in closed loop.

use std::time::{Duration, Instant};

use anyhow::Result;
use lqr_core::{Cost, Limits, Matrix, Plant, Polytope, Rng, zero_order_hold};
use mpc::{Mpc, SmoothCost};
use problem_io::Document;
use problem_io::mpc::{Job, simulate};
use serde_json::{Value, json};

use super::{Bench, Timings};

const STEPS: usize = 60;
const WRONG_ESTIMATE: &str = "offset-free, from a wrong estimate";
const NEW_MODEL: &str = "new model at each step";

pub fn time_file(document: &Document) -> Result<Timings> {
    let (mean, worst, riccati) = time_job(&Job::read(document)?, Duration::from_millis(500))?;
    Ok(vec![("mean_us", mean), ("worst_us", worst), ("riccati_us", riccati)])
}

/// The mean step, the worst step and the mean Riccati solve, in microseconds. A step's time is its
/// best over up to 21 runs, each with a fresh controller, less that of reading the clock.
fn time_job(job: &Job, timeout: Duration) -> Result<(f64, f64, f64)> {
    let clock = (0..100).map(|_| Instant::now().elapsed()).min().unwrap_or_default();
    let (start, mut best) = (Instant::now(), simulate(job, None)?.times);
    for _ in (0..20).take_while(|_| start.elapsed() < timeout) {
        for (best, again) in best.iter_mut().zip(simulate(job, None)?.times) {
            *best = [best[0].min(again[0]), best[1].min(again[1])];
        }
    }
    let to_microseconds = |part: usize| {
        best.iter().map(move |times| 1e6 * times[part].saturating_sub(clock).as_secs_f64())
    };
    let mean = |part| to_microseconds(part).sum::<f64>() / best.len() as f64;
    Ok((mean(0), to_microseconds(0).fold(0.0, f64::max), mean(1)))
}

/// A chain of masses and springs with a force on every other mass, in continuous time.
fn build_chain(masses: usize) -> Result<Plant> {
    let a = Matrix::from_fn(2 * masses, 2 * masses, |i, j| match i.checked_sub(masses) {
        None => f64::from(j == i + masses),
        Some(mass) if j < masses => f64::from(mass.abs_diff(j) == 1) - 2.0 * f64::from(mass == j),
        Some(_) => -0.05 * f64::from(i == j),
    });
    Ok(Plant::new(
        a,
        Matrix::from_fn(2 * masses, masses.div_ceil(2), |i, j| f64::from(i == masses + 2 * j)),
    )?)
}

/// The chain with an initial displacement and process noise, with bounds on forces and positions.
fn build_problem(masses: usize, horizon: usize) -> Result<Value> {
    let plant = build_chain(masses)?;
    let positions = |value: Value, rest: Value| [vec![value; masses], vec![rest; masses]].concat();
    Ok(json!({
        "plant": { "a": plant.a(), "b": plant.b(), "dt": 0.3, "x0": positions(json!(1.5), json!(0)), "noise": 0.002 },
        "cost": { "q": 1, "r": 0.1 },
        "limits": { "u_min": -0.5, "u_max": 0.5, "x_max": positions(json!(3), Value::Null) },
        "mpc": { "horizon": horizon, "steps": STEPS },
    }))
}

/// Each feature as the keys that it adds.
fn list_features(masses: usize) -> Result<Vec<(&'static str, Value)>> {
    let (plant, inputs) = (build_chain(masses)?, masses.div_ceil(2));
    let drift = json!({ "kind": "linear", "a": plant.a() * 1e-3 });
    let sensors = Matrix::from_fn(inputs, 2 * masses, |i, j| f64::from(j == 2 * i));
    let first = sensors.to_rows().swap_remove(0);
    let changes =
        json!([{ "t": 20, "x_ref": 0.2, "limits": { "u_max": 0.3 } }, { "t": 40, "x_ref": 0 }]);
    let wave = json!([{ "amplitude": 0.05, "period": 15 }]);
    let observer = json!({ "disturbances": "inputs" });
    let initial_state = [vec![1.5; masses], vec![0.0; masses]].concat();
    let informed_observer = json!({ "disturbances": "inputs", "x0": initial_state });
    Ok(vec![
        ("fixed model", json!({})),
        (NEW_MODEL, json!({ "plant": { "drift": drift } })),
        (
            "new model, fixed terminal weight",
            json!({ "plant": { "drift": drift }, "cost": { "terminal": 5 } }),
        ),
        (
            "violated soft constraints",
            json!({ "limits": { "x_min": -0.5 }, "mpc": { "soft": true } }),
        ),
        (
            "bounds and weights on moves",
            json!({ "limits": { "du_min": -0.1, "du_max": 0.1 }, "cost": { "r_rate": 1 } }),
        ),
        (
            "mixed constraint",
            json!({ "mpc": { "constraints": [{ "x": first, "u": 5, "max": 1 }] } }),
        ),
        (
            "terminal constraint",
            json!({ "mpc": { "constraints": [{ "x": first, "min": -0.1, "max": 0.1, "terminal": true, "soft": true }] } }),
        ),
        (
            "previewed targets and constraints",
            json!({ "mpc": { "changes": changes, "preview": ["changes"] } }),
        ),
        (
            "previewed models",
            json!({ "plant": { "drift": drift }, "mpc": { "preview": ["models"] } }),
        ),
        (
            "previewed disturbance",
            json!({ "plant": { "sinusoids": wave }, "mpc": { "preview": ["disturbances"] } }),
        ),
        ("operating point", json!({ "mpc": { "x_op": 0.1, "u_op": 0.1 } })),
        ("dead time of 3 steps", json!({ "mpc": { "dead_time": 3 } })),
        (
            WRONG_ESTIMATE,
            json!({ "mpc": { "outputs": sensors, "y_ref": 0.1, "observer": observer, "soft": true } }),
        ),
        (
            "offset-free, from the true state",
            json!({ "mpc": { "outputs": sensors, "y_ref": 0.1, "observer": informed_observer, "soft": true } }),
        ),
        ("budget of 5 iterations", json!({ "mpc": { "budget": 5, "soft": true } })),
        ("control horizon of 5", json!({ "mpc": { "control_horizon": 5 } })),
        (
            "new model, control horizon of 5",
            json!({ "plant": { "drift": drift }, "mpc": { "control_horizon": 5 } }),
        ),
        ("absolute-value term", json!({ "mpc": { "terms": [{ "u": 1, "weight": 1 }] } })),
        ("Huber term", json!({ "mpc": { "terms": [{ "x": first, "weight": 1, "width": 0.3 }] } })),
    ])
}

fn merge_keys(base: &mut Value, extra: &Value) {
    match extra.as_object() {
        Some(table) => table.iter().for_each(|(key, value)| merge_keys(&mut base[key], value)),
        None => *base = extra.clone(),
    }
}

pub fn time_features(bench: &mut Bench) -> Result<()> {
    let mut time_feature = |feature: &str, masses: usize, horizon, keys: &Value| -> Result<()> {
        let mut value = build_problem(masses, horizon)?;
        merge_keys(&mut value, keys);
        let (mean, worst, riccati) =
            time_job(&Job::read(&Document::from_value(&value)?)?, Duration::from_millis(150))?;
        bench.record(&format!("MPC step: {feature}"), format_size(masses, horizon), mean);
        if feature == WRONG_ESTIMATE {
            bench.record(
                &format!("MPC step: {feature}, worst step"),
                format_size(masses, horizon),
                worst,
            );
        } else if feature == NEW_MODEL {
            let name = format!("MPC step: {feature}, with its Riccati solve");
            bench.record(&name, format_size(masses, horizon), mean + riccati);
        }
        Ok(())
    };
    for (masses, horizon) in [(2, 20), (10, 40)] {
        list_features(masses)?
            .iter()
            .try_for_each(|(feature, keys)| time_feature(feature, masses, horizon, keys))?;
    }
    // An unreachable target holds the input on its bound over the whole horizon.
    let saturated =
        json!({ "cost": { "x_ref": [2, 1, 0, 0], "u_ref": 3 }, "mpc": { "soft": true } });
    let mut blocked = saturated.clone();
    merge_keys(&mut blocked, &json!({ "mpc": { "move_blocks": [1, 1, 2, 4] } }));
    let saturated = [("saturated throughout", saturated), ("saturated, 5 move blocks", blocked)];
    for (feature, keys) in list_features(2)?.into_iter().take(2).chain(saturated) {
        [10, 100, 1000]
            .into_iter()
            .try_for_each(|horizon| time_feature(feature, 2, horizon, &keys))?;
    }
    [(2, 20), (10, 40)]
        .into_iter()
        .try_for_each(|(masses, horizon)| time_library_features(bench, masses, horizon))
}

fn format_size(masses: usize, horizon: usize) -> String {
    format!("{}×{}, horizon {horizon}", 2 * masses, masses.div_ceil(2))
}

/// `cosh x₁`.
struct CoshCost;

impl SmoothCost for CoshCost {
    fn value(&self, _: usize, state: &[f64], _: &[f64]) -> f64 {
        state[0].cosh()
    }

    fn derivatives(
        &self,
        _: usize,
        state: &[f64],
        _: &[f64],
        gradient: &mut [f64],
        hessian: &mut Matrix,
    ) {
        (gradient[0], hessian[(0, 0)]) = (state[0].sinh(), state[0].cosh());
    }
}

/// The features that only the library offers at every step.
fn time_library_features(bench: &mut Bench, masses: usize, horizon: usize) -> Result<()> {
    let (continuous, size) = (build_chain(masses)?, format_size(masses, horizon));
    let (plant, n, m) =
        (zero_order_hold(&continuous, 0.3)?, continuous.states(), continuous.inputs());
    let limits = Limits::free(n, m).with_inputs(Polytope::boxed(&vec![-0.5..=0.5; m])?)?;
    let builder = Mpc::builder(&plant, &Cost::identity(n, m)).horizon(horizon).limits(&limits);
    bench.time("zero-order hold", format!("{n}×{m}"), 1, || {
        Ok(zero_order_hold(&continuous, 0.3)?)
    })?;
    bench.time("MPC set-up", &size, 1, || Ok(builder.clone().build()?))?;
    for (feature, builder) in
        [("with its prediction", builder.clone()), ("smooth cost", builder.smooth_cost(CoshCost))]
    {
        let (mut mpc, mut rng, mut state) = (builder.build()?, Rng::new(1), vec![0.0; n]);
        bench.time(&format!("MPC step: {feature}"), &size, 1, || {
            if let Some(plan) = mpc.step(&state)?.prediction() {
                state
                    .iter_mut()
                    .zip(plan.state(1))
                    .for_each(|(entry, next)| *entry = next + 0.2 * rng.normal());
            }
            Ok(())
        })?;
    }
    Ok(())
}
