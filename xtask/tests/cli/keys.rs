//! Each command honours a key, notes it, or refuses it.

use serde_json::{Value, json};

use crate::support::Sandbox;

const COMMANDS: [&str; 5] = ["lqr", "mpc", "run", "signal", "control"];

/// A file that every command accepts, with `value` at the key `table.name`.
fn create_sandbox(key: &str, value: &Value) -> Sandbox {
    let mut file = json!({
        "signals": { "inputs": ["u"], "outputs": ["y"] },
        "plant": { "a": 0.5, "b": 1, "x0": 1 },
        "cost": { "q": 1, "r": 1 },
        "limits": { "u_min": -1, "u_max": 1 },
        "mpc": { "horizon": 5, "steps": 5 },
        "run": { "steps": 10, "runs": 1 },
        "controllers": ["fixed-gain"],
    });
    let (table, name) = key.split_once('.').unwrap();
    file[table][name] = value.clone();
    Sandbox::with_file("p.json", &format!("{file:#}"))
}

#[test]
fn a_key_is_refused_by_exactly_the_commands_that_cannot_honour_it() {
    for (key, value, refusing_commands) in [
        ("mpc.constraints", json!([{ "u": 1, "max": 0.5 }]), "run signal control"),
        ("mpc.terms", json!([{ "u": 1, "weight": 1 }]), "run signal control"),
        ("mpc.changes", json!([{ "t": 2, "limits": { "u_max": 0.5 } }]), "run signal control"),
        ("mpc.y_ref", json!(0.5), "run control"),
        ("mpc.dead_time", json!([1]), "lqr run"),
        ("mpc.x_op", json!(1), "run"),
        ("cost.r_rate", json!(1), "run"),
        ("cost.s", json!(0.1), "control"),
        ("limits.du_max", json!(0.5), "run"),
        ("limits.x_max", json!(5), "control"),
        ("limits.y_max", json!(5), "run"),
        ("mpc.constraints", json!([]), ""),
        ("mpc.dead_time", json!([0]), ""),
        ("limits.x_max", json!([null]), ""),
        ("mpc.budget", json!(50), ""),
    ] {
        let sandbox = create_sandbox(key, &value);
        for command in COMMANDS {
            if refusing_commands.contains(command) {
                sandbox
                    .assert_refused(&format!("{command} p.json"), &["line", key, "cannot honour"]);
            } else {
                sandbox.run(&format!("{command} p.json"));
            }
        }
    }
}

#[test]
fn lqr_notes_what_it_omits_and_keeps_its_gain() {
    let expected = create_sandbox("mpc.seed", &json!(1)).run_json("lqr p.json");
    assert_eq!(expected["notes"].as_array().unwrap().len(), 1);
    for (key, value) in [
        ("mpc.constraints", json!([{ "u": 1, "max": 0.5 }])),
        ("mpc.terms", json!([{ "u": 1, "weight": 1 }])),
    ] {
        let sandbox = create_sandbox(key, &value);
        let actual = sandbox.run_json("lqr p.json");
        assert_eq!(actual["k"], expected["k"]);
        assert!(
            actual["notes"].to_string().contains(key) && sandbox.run("lqr p.json").contains(key)
        );
    }
}

#[test]
fn signal_notes_output_constraints_on_standard_error() {
    let output =
        create_sandbox("limits.y_max", &json!(5)).command("signal p.json").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("open-loop"));
    assert!(output.stdout.starts_with(b"u\n"));
}
