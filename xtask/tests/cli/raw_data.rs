//! `run`: raw data, priming and suboptimality.

use crate::support::{Sandbox, get_docs_directory};

/// With the gain 0.3 the closed loop is `x' = 0.6x + w`, and `J = 1.09/0.64`.
const JOB: &str = r#"
plant = { a = 0.9, b = 1, noise = 1, x0 = 2 }
cost = { q = 1, r = 1 }
known.gain = 0.3
run = { steps = 50, runs = 12, record = ["curves", "trajectories", "suboptimality"] }
controllers = [{ kind = "fixed-gain", name = '=a,"b"' }]
"#;

/// The numeric fields of each row, after the controller's name.
fn read_rows(sandbox: &Sandbox, name: &str, header: &str) -> Vec<Vec<f64>> {
    let text = sandbox.read(&format!("out/data/{name}.csv"));
    assert_eq!(text.lines().next(), Some(header));
    let parse_row = |line: &str| {
        let fields = line.strip_prefix(r#""'=a,""b""","#).unwrap().split(',');
        fields.map(|field| field.parse().unwrap()).collect()
    };
    text.lines().skip(1).map(parse_row).collect()
}

#[test]
fn raw_data_agree_with_the_summary_and_with_closed_forms() {
    let sandbox = Sandbox::with_file("job.toml", JOB);
    let summary = sandbox.run_json("run job.toml --out out")["controllers"][0].clone();
    let runs =
        read_rows(&sandbox, "runs", "controller,run,regret,violation,state_violation,diverged");
    let mean_regret = runs.iter().map(|row| row[1]).sum::<f64>() / 12.0;
    assert!((mean_regret / summary["regret"].as_f64().unwrap() - 1.0).abs() < 1e-12);

    let p = (0.81 + (0.81f64.powi(2) + 4.0).sqrt()) / 2.0;
    let steps = read_rows(&sandbox, "trajectories", "controller,run,episode,step,x1,u1");
    assert_eq!((steps.len(), &steps[50][..4]), (600, &[1.0, 0.0, 0.0, 2.0][..]));
    let compute_regret =
        |row: &Vec<f64>| (1.0 + p) * (row[4] + 0.9 * p / (1.0 + p) * row[3]).powi(2);
    assert!(
        (steps[550..].iter().map(compute_regret).sum::<f64>() / runs[11][1] - 1.0).abs() < 1e-9
    );

    let curves = read_rows(&sandbox, "curves", "controller,run,step,regret,suboptimality");
    assert!((curves[599][2] / runs[11][1] - 1.0).abs() < 1e-6);
    for actual in [curves[0][3], summary["suboptimality"]["p90"].as_f64().unwrap()] {
        assert!((actual - (1.09 / 0.64 / p - 1.0)).abs() < 1e-6);
    }
}

#[test]
fn merged_shards_and_episodes_have_raw_data() {
    let job = JOB.replace(r#", "suboptimality"]"#, "]") + "episodes.count = 3";
    let sandbox = Sandbox::with_file("job.toml", &job);
    for shard in 0..2 {
        sandbox.run(&format!("run job.toml --shard {shard}/2 --out out"));
    }
    sandbox.run("merge out");
    let header =
        "controller,run,episode,regret,violation,state_violation,estimation_error,diverged";
    assert_eq!(read_rows(&sandbox, "episodes", header).len(), 36);
    let steps = read_rows(&sandbox, "trajectories", "controller,run,episode,step,x1,u1");
    assert_eq!((steps.len(), &steps[100][..4]), (1800, &[0.0, 2.0, 0.0, 2.0][..]));
}

#[test]
fn unsupported_recordings_and_priming_are_refused() {
    let primed = JOB.replace("runs = 12", "runs = 12, priming.steps = 5");
    for (job, words) in [
        (JOB.replace("steps = 50", "steps = 1000000000000"), ["run.record", "recorded values"]),
        (JOB.replace("noise = 1", "noise = 0"), ["run.record", "plant.noise"]),
        (JOB.replace("\"curves\"", "\"curve\""), ["run.record", "curves"]),
        (primed.replace("steps = 5,", "steps = 0,"), ["run.priming.steps", "0"]),
        (primed + "limits.u_max = 1", ["run.priming", "limits"]),
    ] {
        Sandbox::with_file("job.toml", &job).assert_refused("run job.toml", &words);
    }
}

#[test]
fn sweep_over_seeds_fits_no_exponent() {
    let sandbox =
        Sandbox::with_file("job.toml", &JOB.replace("runs = 12", "seed = { sweep = [1, 2, 3] }"));
    assert_eq!(sandbox.run_json("run job.toml --out out")["exponents"], serde_json::json!([]));
    assert_eq!(sandbox.read("out/tables/sweep.csv").matches("exponent").count(), 0);
    assert!(sandbox.read("out/data/runs.csv").starts_with("run.seed,controller,run,"));
}

#[test]
fn priming_gives_every_learner_a_nearly_optimal_gain_on_the_laplacian_plant() {
    let job =
        std::fs::read_to_string(get_docs_directory().join("examples/dean-laplacian.toml")).unwrap();
    let job = job.replace("steps = 1000", "steps = 20").replace("runs = 100", "runs = 16");
    let results = Sandbox::with_file("job.toml", &job).run_json("run job.toml");
    for controller in results["controllers"].as_array().unwrap() {
        // The known gain has J/J* − 1 = 12.7.
        assert!(controller["suboptimality"]["median"].as_f64().unwrap() < 0.5, "{controller}");
    }
}
