//! `mpc`, feature by feature through problem files.

use serde_json::{Value, json};

use crate::support::{Sandbox, get_docs_directory};

type Rows = Vec<Vec<f64>>;

struct Loop {
    u: Vec<f64>,
    x: Rows,
    json: Value,
}

/// A cart far from its target, with the tables of `extra` merged in.
fn cart(extra: Value) -> Sandbox {
    let mut file = json!({
        "plant": { "a": [[1, 0.1], [0, 1]], "b": [0.005, 0.1], "x0": [5, 0] },
        "cost": { "q": [10, 1], "r": 0.1 },
        "limits": { "u_min": -1, "u_max": 1 },
        "mpc": { "horizon": 40, "steps": 100 },
    });
    for (table, keys) in extra.as_object().unwrap() {
        for (key, value) in keys.as_object().unwrap() {
            file[table][key] = value.clone();
        }
    }
    Sandbox::with_file("p.json", &format!("{file:#}"))
}

fn run(extra: Value) -> Loop {
    run_with(extra, "--plan 0")
}

fn run_with(extra: Value, options: &str) -> Loop {
    let json = cart(extra).run_json(&format!("mpc p.json {options}"));
    let rows = |key: &str| serde_json::from_value::<Rows>(json[key].clone()).unwrap();
    Loop { u: rows("u").concat(), x: rows("x"), json }
}

fn minimum(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-7, "{actual} is not {expected}");
}

#[track_caller]
fn assert_same(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    actual.iter().zip(expected).for_each(|(&a, &b)| assert_near(a, b));
}

#[test]
fn a_speed_limit_is_the_same_however_it_is_written() {
    let expected = run(json!({ "limits": { "x_min": [null, -1.5] } }));
    assert_near(minimum(expected.x.iter().map(|x| x[1])), -1.5);
    for keys in [
        json!({ "limits": { "x_min": [null, -1.5] }, "mpc": { "soft": true } }),
        json!({ "limits": { "y_min": -3 }, "mpc": { "outputs": [0, 2] } }),
        json!({ "mpc": { "constraints": [{ "x": [0, 1], "min": -1.5 }] } }),
        json!({ "mpc": { "constraints": [{ "x": [0, -1], "u": -0.1, "max": 1.5, "soft": 1e6 }] } }),
    ] {
        assert_same(&run(keys).u, &expected.u);
    }
}

#[test]
fn an_infeasible_hard_constraint_is_refused_and_a_soft_one_reported() {
    let keys = |soft| json!({ "plant": { "x0": [0, 2] }, "limits": { "x_max": [null, 1.5] }, "mpc": { "soft": soft } });
    let sandbox = cart(keys(false));
    sandbox.assert_refused("mpc p.json --plot p.svg", &["step 0", "infeasible"]);
    assert!(!sandbox.path("p.svg").exists());
    let json = run(keys(true)).json;
    assert_eq!((&json["status"][0], &json["status"][99]), (&json!("softened"), &json!("optimal")));
    assert_near(json["violation"][0].as_f64().unwrap(), 0.4);
}

#[test]
fn moves_are_bounded_and_weighted() {
    let u = run(json!({ "limits": { "du_min": -0.2, "du_max": 0.3 }, "mpc": { "u0": 0.5 } })).u;
    assert_same(&u[..3], &[0.3, 0.1, -0.1]);
    assert_near(minimum(u.windows(2).map(|u| u[0] - u[1])), -0.3);
    let keys = json!({ "plant": { "x0": [0.01, 0] }, "cost": { "r_rate": 5 } });
    let gain = cart(keys.clone()).run_json("lqr p.json")["k"][0][0].as_f64().unwrap();
    assert_near(run(keys).u[0], -0.01 * gain);
}

#[test]
fn a_terminal_constraint_reaches_the_origin_at_the_last_step() {
    let at_origin =
        [[1, 0], [0, 1]].map(|x| json!({ "x": x, "min": 0, "max": 0, "terminal": true }));
    let mpc = json!({ "horizon": 46, "steps": 46, "shrinking": true, "constraints": at_origin });
    let Loop { u, x, json } = run(json!({ "mpc": mpc }));
    assert_same(&x[46], &[0.0; 2]);
    assert_same(&serde_json::from_value::<Rows>(json["plan"]["u"].clone()).unwrap().concat(), &u);
    assert_eq!(json["plan"]["multipliers"][0]["limit"], "u1");
}

#[test]
fn with_full_preview_the_closed_loop_equals_the_first_plan() {
    let changes = json!([
        { "t": 10, "x_ref": [6, 0], "limits": { "u_min": -0.4 } },
        { "t": 20, "load": [0, 0.01], "limits": { "x_max": [null, 0.3] } },
    ]);
    let plant = json!({
        "drift": { "kind": "linear", "b": [0, 0.001] },
        "sinusoids": [{ "amplitude": [0, 0.02], "period": 9 }],
        "affine": [0.01, 0],
    });
    let gap = |preview: &[&str]| {
        let mpc = json!({ "steps": 40, "shrinking": true, "soft": 50, "changes": changes, "preview": preview });
        let Loop { u, json, .. } =
            run(json!({ "plant": plant, "cost": { "terminal": 3 }, "mpc": mpc }));
        let planned = serde_json::from_value::<Rows>(json["plan"]["u"].clone()).unwrap().concat();
        lqr_core::vector::distance(&u, &planned)
    };
    assert!(gap(&["models", "disturbances", "changes"]) < 1e-7);
    for partial in [["models", "disturbances"], ["models", "changes"], ["disturbances", "changes"]]
    {
        assert!(gap(&partial) > 1e-2);
    }
}

#[test]
fn other_ways_to_write_the_plant_give_the_same_loop() {
    let plain = run(json!({}));
    let sampled = run(json!({ "plant": { "a": [[0, 1], [0, 0]], "b": [0, 1], "dt": 0.1 } }));
    assert_same(&sampled.u, &plain.u);
    let shifted = run(json!({
        "plant": { "x0": [12, 3] },
        "limits": { "u_min": 9, "u_max": 11 },
        "mpc": { "x_op": [7, 3], "u_op": 10 },
    }));
    assert_same(&shifted.u, &plain.u.iter().map(|u| u + 10.0).collect::<Vec<_>>());
    let delayed = run(json!({ "mpc": { "dead_time": 4 } }));
    assert_same(&delayed.x[4..].concat(), &plain.x[..97].concat());
}

#[test]
fn an_absolute_value_keeps_the_input_at_zero_near_the_target() {
    let keys = |width| json!({ "plant": { "x0": [0.01, 0] }, "mpc": { "terms": [{ "u": 1, "weight": 50, "width": width }] } });
    assert_same(&run(keys(0)).u, &[0.0; 100]);
    assert!(run(keys(1)).u[0] < -1e-3);
}

#[test]
fn an_estimated_disturbance_leaves_no_offset() {
    let offset = |observer: Value| {
        let changes = json!([{ "t": 50, "load": [0.002, 0.04] }]);
        let mpc = json!({ "steps": 500, "outputs": [1, 0], "y_ref": 2, "observer": observer, "changes": changes });
        (run(json!({ "mpc": mpc })).x[500][0] - 2.0).abs()
    };
    assert!(offset(json!({})) > 1e-2);
    assert!(offset(json!({ "disturbances": "inputs" })) < 1e-8);
}

#[test]
fn a_step_at_the_iteration_limit_reports_it_and_satisfies_the_input_bounds() {
    let Loop { u, x, json } = run_with(json!({ "mpc": { "budget": 2, "steps": 300 } }), "");
    assert_eq!(json["status"][0], "out-of-budget");
    assert!(u.iter().all(|u| u.abs() <= 1.0) && x[300][0].abs() < 1e-3);
}

#[test]
fn redundant_inputs_reach_a_set_point_that_their_bounds_admit() {
    let keys = json!({
        "plant": { "a": 0.9, "b": [[0.1, 0.1]], "x0": 0 },
        "cost": { "q": 1, "r": 1 },
        "limits": { "u_max": [1, 10] },
        "mpc": { "steps": 300, "outputs": 1, "y_ref": 6 },
    });
    assert_near(run(keys).x[300][0], 6.0);
}

#[test]
fn the_reported_excess_is_relative_to_the_signal_in_any_units() {
    for unit in [1.0, 1e-9, 1e9] {
        let keys = json!({
            "plant": { "x0": [0, 2.1 * unit], "b": [0.005 * unit, 0.1 * unit] },
            "cost": { "q": 1.0 / (unit * unit) },
            "limits": { "x_max": [null, 1.58 * unit] },
            "mpc": { "soft": true, "steps": 10 },
        });
        let json = run(keys.clone()).json;
        assert_near(json["excess"].as_f64().unwrap() / unit, 0.42);
        assert_near(json["relative_excess"].as_f64().unwrap(), 0.2);
        let text = cart(keys).run("mpc p.json");
        assert!(
            text.contains("left its limits: x2") && text.contains("20% of its scale"),
            "{text}"
        );
    }
}

#[test]
fn the_planned_input_is_constant_over_each_move_block() {
    let get_moves = |mpc: Value| {
        let json = run(json!({ "plant": { "x0": [0.1, 0] }, "mpc": mpc })).json;
        let inputs = serde_json::from_value::<Rows>(json["plan"]["u"].clone()).unwrap().concat();
        (1..40).filter(|&stage| inputs[stage] != inputs[stage - 1]).collect::<Vec<_>>()
    };
    assert_eq!(get_moves(json!({ "move_blocks": [2, 3, 10] })), [2, 5, 15]);
    assert_eq!(get_moves(json!({ "control_horizon": 3 })), [1, 2]);
}

#[test]
fn a_change_after_the_last_step_is_noted_unless_it_is_previewed() {
    let keys = |t, preview: &[&str]| json!({ "mpc": { "changes": [{ "t": t, "x_ref": 1 }], "preview": preview } });
    for (t, preview, is_noted) in [
        (99, &[][..], false),
        (100, &[], true),
        (139, &["changes"], false),
        (140, &["changes"], true),
    ] {
        assert_eq!(
            cart(keys(t, preview)).run("mpc p.json").contains("`mpc.changes[0]` has no effect"),
            is_noted
        );
        assert_eq!(run(keys(t, preview)).json.get("notes").is_some(), is_noted);
    }
}

#[test]
fn the_plot_shows_limits_and_bench_times_the_step() {
    let example =
        std::fs::read_to_string(get_docs_directory().join("examples/cart-mpc.toml")).unwrap();
    let sandbox = Sandbox::with_file("p.toml", &example);
    assert!(sandbox.run("mpc p.toml --plot p.svg").contains("Cost: "));
    let plot = sandbox.read("p.svg");
    assert!(["upper limit", "target", "move Δu1"].iter().all(|label| plot.contains(label)));
    sandbox.assert_refused("mpc p.toml --plot p.toml", &["overwrite"]);
    let times = cart(json!({})).run_json("bench p.json");
    assert!(times["worst_us"].as_f64() > times["mean_us"].as_f64());
}

#[test]
fn invalid_and_ineffective_keys_are_refused_with_their_line() {
    let change = |keys: Value| json!({ "changes": [keys] });
    for (keys, key) in [
        (json!({ "horizon": 0 }), "mpc.horizon"),
        (json!({ "horizon": 1e9 }), "mpc.horizon"),
        (json!({ "steps": 1e9 }), "mpc.steps"),
        (json!({ "budget": 0 }), "mpc.budget"),
        (json!({ "move_blocks": [30, 11] }), "mpc.move_blocks"),
        (json!({ "move_blocks": [0] }), "mpc.move_blocks"),
        (json!({ "control_horizon": 41 }), "mpc.control_horizon"),
        (json!({ "soft": -1 }), "mpc.soft"),
        (json!({ "dead_time": 1.5 }), "mpc.dead_time"),
        (json!({ "dead_time": 1e9 }), "mpc.dead_time"),
        (json!({ "dead_time": 40, "constraints": [{ "x": 1, "max": 9 }] }), "mpc.horizon"),
        (json!({ "outputs": [1, 0, 0] }), "mpc.outputs"),
        (json!({ "constraints": [{ "x": [1, 0], "min": 2, "max": 1 }] }), "constraints[0].min"),
        (json!({ "constraints": [{ "x": [1, 0] }] }), "constraints[0]"),
        (json!({ "constraints": [{ "max": 1 }] }), "constraints[0]"),
        (json!({ "constraints": [{ "x": [1, 0], "max": 9 }], "soft": true }), "mpc.soft"),
        (json!({ "terms": [{ "weight": 1 }] }), "terms[0]"),
        (json!({ "outputs": [0, 1], "observer": {} }), "detectable"),
        (json!({ "outputs": [1, 0], "observer": { "disturbance_noise": 1 } }), "disturbance_noise"),
        (json!({ "outputs": [1, 0], "y_ref": 1, "changes": [{ "t": 5, "x_ref": 1 }] }), "x_ref"),
        (change(json!({ "t": 5, "limits": { "du_min": 0.1 } })), "changes[0].limits.du_min"),
        (change(json!({ "t": 5, "limits": { "f_u": 1, "b_u": 1 } })), "changes[0].limits.f_u"),
    ] {
        cart(json!({ "mpc": keys })).assert_refused("mpc p.json", &[key, "line"]);
    }
    let both = json!({ "cost": { "x_ref": 1 }, "mpc": { "outputs": [1, 0], "y_ref": 1 } });
    cart(both).assert_refused("mpc p.json", &["cost.x_ref", "line"]);
    cart(json!({ "mpc": { "dead_time": 2 } }))
        .assert_refused("lqr p.json", &["mpc.dead_time", "line"]);
    let drift = json!({ "plant": { "drift": { "kind": "linear", "b": [0, 0.01] } } });
    assert!(cart(drift).run("lqr p.json").contains("step 0"));
}
