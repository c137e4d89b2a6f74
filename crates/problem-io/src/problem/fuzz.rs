//! Mutated problem files give a result or an error, and never a panic.

use bench_suite::simulate_batch;
use serde_json::Value;

use crate::mutation::{mutate, read_round_count};
use crate::{Document, Result, lqr, run};

const SAMPLE: &str = r#"
name = "sample"
controllers = ["fixed-gain", { kind = "restart", window = 9, sigma = { sweep = [0.1, 2] } }, { kind = "adaptive-restart", first_phase = 2 }, "adaptive"]
known = { gain = [0.2, 0.1], gains = [{ t = 5, gain = [0.3, 0.0] }] }
run = { steps = 30, runs = 2, seed = 3, horizon = 4 }
cost = { q = [2, 1], r = 1, s = [0.1, 0], terminal = 3, x_ref = [1, 0], u_ref = 0.5 }
limits = { u_min = -2, u_max = 3, f_u = [1], b_u = 2.5, x_max = [9, 8] }
[plant]
a = [[0.9, 0.5], [0, 0.8]]
b = [0.1, 1]
x0 = [1, 2]
noise = [[1, 0.5], [0.5, 1]]
student_t = 3
outliers = { probability = 0.1, size = 4 }
sinusoids = [{ amplitude = 1, period = 7 }]
drift = { kind = "keyframes", between = "linear", frames = [{ t = 10, b = [0.2, 2] }] }
"#;

/// Runs `lqr`, and `run` if the job is small.
fn run_commands(document: &Document) -> Result<()> {
    let lqr::LqrProblem { plant, cost, .. } = lqr::LqrProblem::read(document)?;
    let _ = lqr_core::solve_dare(&plant, &cost);
    for trial in
        run::Plan::read(document)?.trials.iter().filter(|trial| trial.scenario.steps() < 100)
    {
        let outcomes = simulate_batch(&trial.scenario, &trial.candidates[0], 0..1, trial.seed)?;
        assert!(outcomes[0].regret.is_finite(), "{}", document.text());
    }
    Ok(())
}

#[test]
fn mutated_files_never_panic() {
    let (directory, mut rng) = (tempfile::tempdir().unwrap(), lqr_core::Rng::new(1));
    let json = toml::from_str::<Value>(SAMPLE).unwrap().to_string();
    for (name, sample) in [("p.toml", SAMPLE), ("p.json", &json)] {
        let path = directory.path().join(name);
        let try_file = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            let result = std::panic::catch_unwind(|| run_commands(&Document::read(&path)?));
            result.unwrap_or_else(|_| panic!("on {}", String::from_utf8_lossy(bytes)))
        };
        try_file(sample.as_bytes()).unwrap();
        let refused = (0..read_round_count(1500))
            .filter(|_| try_file(&mutate(sample.as_bytes(), &mut rng)).is_err());
        assert!(refused.count() < read_round_count(1500));
    }
}
