//! Files that release `aa68a23` wrote open, and their contents are in use.
//!
//! The plant behind the state files, the log and the model is `y' = 0.9 y + 3 − 0.025 u`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Copies the fixtures, since commands write beside and into them.
fn copy_fixtures() -> TempDir {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/aa68a23");
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("shards")).unwrap();
    for subdirectory in ["", "shards"] {
        for entry in std::fs::read_dir(source.join(subdirectory)).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                let copy = directory.path().join(subdirectory).join(entry.file_name());
                std::fs::copy(entry.path(), copy).unwrap();
            }
        }
    }
    directory
}

fn run_command(directory: &TempDir, arguments: &str, stdin: &str) -> Output {
    let mut child = Command::new(env!("CARGO_BIN_EXE_trimtab"))
        .args(arguments.split_whitespace())
        .current_dir(directory)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn run_json(directory: &TempDir, arguments: &str, stdin: &str) -> Value {
    let output = run_command(directory, arguments, stdin);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!((actual.as_f64().unwrap() - expected).abs() <= tolerance, "{actual} != {expected}");
}

/// Asserts that the first move from the equilibrium `(u, y) = (40, 20)` opposes the target's.
#[track_caller]
fn assert_negative_gain(arguments: &str) {
    for target in [18.0, 22.0] {
        let line = format!("{{\"y\": [20], \"r\": [{target}], \"u\": [40]}}\n");
        let reply = run_json(&copy_fixtures(), arguments, &line);
        assert!((reply["u"][0].as_f64().unwrap() - 40.0) * (20.0 - target) > 1.0, "{reply}");
    }
}

#[test]
fn learned_state_keeps_its_target_and_input() {
    let directory = copy_fixtures();
    // The second pass reads the state as the first one saved it.
    for _ in 0..2 {
        let reply =
            run_json(&directory, "control cooler.toml --state learned.state", "{\"y\": [20]}\n");
        assert_eq!(reply["status"], "ok");
        assert_near(&reply["u"][0], 40.0, 0.5);
    }
}

#[test]
fn learned_state_keeps_its_model() {
    assert_negative_gain("control cooler.toml --state learned.state");
    assert_negative_gain("control cooler.toml --prior learned.state");
}

#[test]
fn state_keeps_its_signal_names() {
    let directory = copy_fixtures();
    let path = directory.path().join("cooler.toml");
    let renamed = std::fs::read_to_string(&path).unwrap().replace("valve", "pump");
    std::fs::write(path, renamed).unwrap();
    let output = run_command(&directory, "control cooler.toml --state learned.state", "");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("valve"));
}

#[test]
fn probing_state_resumes_from_its_input() {
    let arguments = "control cooler.toml --state probing.state";
    let reply = run_json(&copy_fixtures(), arguments, "{\"y\": [28.645]}\n");
    assert_eq!(reply["status"], "probing");
    assert_near(&reply["u"][0], 20.0, 10.0);
}

#[test]
fn identified_model_serves_every_command() {
    let directory = copy_fixtures();
    assert_near(&run_json(&directory, "lqr model.toml --json", "")["k"][0][0], -12.106663, 1e-6);
    assert_near(&run_json(&directory, "mpc model.toml --json", "")["u"][3][0], 46.24, 0.1);
    assert_eq!(run_json(&directory, "run model.toml --json", "")["controllers"][1]["runs"], 8);
    assert_negative_gain("control model.toml");
}

#[test]
fn control_log_is_appended_to_and_identified() {
    let directory = copy_fixtures();
    let identify = "identify control-log.csv --input valve --output coolant --lags 1 --json";
    let result = run_json(&directory, identify, "");
    assert_eq!(result["rows"], 300);
    assert_near(&result["gains"][0][0], -0.249452346, 1e-8);

    let read_log = || std::fs::read_to_string(directory.path().join("control-log.csv")).unwrap();
    let before = read_log();
    run_json(&directory, "control cooler.toml --log control-log.csv", "{\"y\": 20, \"r\": 20}\n");
    assert!(read_log().strip_prefix(&before).is_some_and(|appended| appended.contains("20")));
}

#[test]
fn shards_merge_to_the_same_figures() {
    let actual = run_json(&copy_fixtures(), "merge shards --json", "");
    let expected: Value = serde_json::from_str(include_str!("aa68a23/merged.json")).unwrap();
    assert_eq!(actual["controllers"].as_array().unwrap().len(), 3);
    for (index, expected) in expected["controllers"].as_array().unwrap().iter().enumerate() {
        let actual = &actual["controllers"][index];
        for key in ["kind", "regret", "stderr", "median", "p99", "runs", "diverged", "tuned"] {
            assert_eq!(actual[key], expected[key], "controller {index}: {key}");
        }
    }
}
