//! `run`: sweeps, reports, resuming and shards.

use crate::support::Sandbox;

const JOB: &str = r#"
name = "<script>alert(1)</script>"
plant.instance = { kind = "flips", variation = 2 }
run = { steps = { sweep = [2000, 8000] }, runs = 40, tuning_runs = 20 }
controllers = [
    { kind = "fixed-gain", name = '=1+1 <b>&\input{x}' },
    { kind = "restart", window = 300, sigma = { sweep = [3, 0.2, 10] } },
]
"#;

#[test]
fn sweeps_tune_on_other_seeds_and_fit_exponents() {
    let sandbox = Sandbox::with_file("job.toml", JOB);
    let answer = sandbox.run_json("run job.toml --out out");
    let (tuned, exponent) =
        (&answer["controllers"][3], &answer["exponents"][0]["exponent"]["mean"]);
    assert_eq!(
        (&tuned["setting"]["run.steps"], &tuned["tuned"]["sigma"]),
        (&8000.0.into(), &0.2.into())
    );
    assert!((exponent.as_f64().unwrap() - 1.0).abs() < 0.02);
    // The score is that of the chosen value alone, and is not the figure that chose it.
    sandbox.write(
        "one.toml",
        JOB.replace("{ sweep = [3, 0.2, 10] }", "0.2").replace("runs = 40", "runs = 20"),
    );
    sandbox.write("same.toml", JOB.replace("{ sweep = [3, 0.2, 10] }", "0.2"));
    assert_eq!(sandbox.run_json("run same.toml")["controllers"][3]["regret"], tuned["regret"]);
    let on_scoring_seeds = sandbox.run_json("run one.toml")["controllers"][3]["regret"].to_string();
    assert!(!sandbox.read("out/tables/setting-2-tuning-2.csv").contains(&on_scoring_seeds[..8]));
}

#[test]
fn names_stay_text() {
    let sandbox = Sandbox::with_file("job.toml", JOB);
    sandbox.run("run job.toml --out out");
    let (page, plot) = (sandbox.read("out/report.html"), sandbox.read("out/plots/sweep.svg"));
    assert!(!page.contains("<script") && !page.contains("<b>") && page.contains("&lt;script&gt;"));
    assert!(!plot.contains("<b>") && plot.contains("&lt;b&gt;&amp;"));
    assert!(sandbox.read("out/tables/sweep.csv").contains("\n'=1+1"));
    assert!(sandbox.read("out/tables/sweep.tex").contains(r"\&$\backslash$input\{x\}"));
}

#[test]
fn shards_merge_to_one_machines_bytes_and_faults_are_named() {
    let sandbox = Sandbox::with_file("job.toml", JOB);
    let shard = |index| sandbox.run(&format!("run job.toml --shard {index}/3 --out parts"));
    shard(2);
    shard(0);
    sandbox.assert_refused("merge parts", &["shard 1 is missing"]);
    shard(1);
    for format in ["", "--json"] {
        assert_eq!(
            sandbox.run(&format!("merge parts {format}")),
            sandbox.run(&format!("run job.toml --threads 1 --out whole {format}"))
        );
    }
    assert_eq!(sandbox.read("parts/report.html"), sandbox.read("whole/report.html"));

    let journal = std::fs::read(sandbox.path("parts/shard-1-of-3.journal")).unwrap();
    sandbox.write("parts/copy.journal", &journal);
    sandbox.assert_refused("merge parts", &["shard 1 is duplicated", "copy.journal"]);
    sandbox.write("other.toml", JOB.replace("runs = 40", "runs = 41"));
    sandbox.run("run other.toml --shard 1/3 --out other");
    std::fs::rename(sandbox.path("other/shard-1-of-3.journal"), sandbox.path("parts/copy.journal"))
        .unwrap();
    sandbox.write("parts/shard-1-of-3.journal", &journal[..journal.len() - 100]);
    sandbox.assert_refused("merge parts", &["copy.journal is foreign", "shard 1 is unfinished"]);
    sandbox.assert_refused("run job.toml --shard 3/3 --out parts", &["I/N"]);
}

#[test]
fn a_job_resumes_from_a_journal_truncated_anywhere() {
    let sandbox = Sandbox::with_file("job.toml", JOB);
    let expected = sandbox.run("run job.toml --out out --json");
    let name = "out/shard-0-of-1.journal";
    let complete = std::fs::read(sandbox.path(name)).unwrap();
    for length in [complete.len() / 7, complete.len() / 2, complete.len() - 30] {
        sandbox.write(name, &complete[..length]);
        assert_eq!(sandbox.run("run job.toml --out out --json"), expected);
        // No stored result was computed again.
        assert_eq!(std::fs::read(sandbox.path(name)).unwrap().len(), complete.len());
    }
}

#[test]
fn another_jobs_directory_is_refused_and_left_unchanged() {
    let sandbox = Sandbox::with_file("job.toml", JOB);
    sandbox.run("run job.toml --out out");
    let page = sandbox.read("out/report.html");
    sandbox.write("job.toml", JOB.replace("300", "301"));
    sandbox.assert_refused("run job.toml --out out", &["another job"]);
    sandbox.assert_refused("reproduce --small cassel --out out", &["another job"]);
    std::fs::remove_file(sandbox.path("out/shard-0-of-1.journal")).unwrap();
    sandbox.assert_refused("run job.toml --out out", &["another job"]);
    assert_eq!(sandbox.read("out/report.html"), page);
}

#[test]
fn every_listed_kind_runs_within_limits_under_every_noise() {
    let sandbox = Sandbox::new();
    let list = sandbox.run_json("list");
    let names = |key: &str| {
        list[key].as_array().unwrap().iter().map(|item| item["name"].clone()).collect::<Vec<_>>()
    };
    for instance in names("instances") {
        sandbox.write(
            "job.toml",
            format!("plant.instance = {instance}\nrun.steps = 300\ncontrollers = ['fixed-gain']"),
        );
        assert_eq!(sandbox.run_json("run job.toml")["controllers"][0]["diverged"], 0, "{instance}");
    }
    let job = serde_json::json!({
        "plant": {
            "a": [[0.8, 0.2], [0, 0.7]], "b": [0.5, 1], "noise": 0.1, "student_t": 4, "outliers": { "probability": 0.01, "size": 5 },
            "noise_levels": [{ "t": 100, "factor": 2 }], "affine": 0.1, "sinusoids": [{ "amplitude": 0.2, "period": 30 }],
            "disturbances": [[1, 0], [0, 1]],
        },
        "cost": { "q": 1, "r": 1 },
        "known": { "gain": [0.1, 0.1] },
        "limits": { "u_min": -0.5, "u_max": 0.3 },
        "run": { "steps": 200, "runs": 2 },
        "controllers": names("controllers"),
    });
    sandbox.write("job.json", job.to_string());
    for row in sandbox.run_json("run job.json")["controllers"].as_array().unwrap() {
        assert!(row["regret"].is_f64() && row["diverged"] == 0 && row["violation"] == 0.0, "{row}");
    }
}

#[test]
fn the_excess_of_a_state_over_its_limit_is_summed() {
    // With no feedback the states are 4, 2, 1, .., and the limit is 1.5.
    let job = "plant = { a = 0.5, b = 1, x0 = 8 }\ncost = { q = 1, r = 1 }\nlimits.x_max = 1.5\n\
        run = { steps = 9, runs = 1 }\ncontrollers = ['fixed-gain']";
    let row = &Sandbox::with_file("job.toml", job).run_json("run job.toml")["controllers"][0];
    assert_eq!((&row["violation"], &row["state_violation"]), (&0.0.into(), &3.0.into()));
}

#[test]
fn a_known_model_in_continuous_time_is_sampled_like_the_plant() {
    let job = "plant = { a = -1, b = 2, dt = 0.5, x0 = 1 }\nknown = { a = -1, b = 2 }\n\
        cost = { q = 1, r = 1 }\nrun = { steps = 40, runs = 1 }\n\
        controllers = [{ kind = 'gradient-perturbation' }]";
    let row = &Sandbox::with_file("job.toml", job).run_json("run job.toml")["controllers"][0];
    assert!(row["regret"].as_f64().unwrap() < 1e-12, "{row}");
}

#[test]
fn the_comparator_plans_to_the_end_of_an_episode() {
    let job = "plant = { a = 1, b = 0.01, x0 = 1 }\ncost = { q = 1, r = 1 }\nepisodes.count = 1\n\
        run = { steps = 300, runs = 1 }\ncontrollers = ['fixed-gain']";
    let regret =
        Sandbox::with_file("job.toml", job).run_json("run job.toml")["controllers"][0]["regret"]
            .clone();
    // With no feedback each step costs 1; the optimum follows the scalar Riccati recursion.
    let optimal_cost = (0..300).fold(0.0, |p, _| 1.0 + p / (1.0 + 1e-4 * p));
    assert!((regret.as_f64().unwrap() - (300.0 - optimal_cost)).abs() < 1e-8, "{regret}");
}

#[test]
fn a_comparator_that_diverges_is_named_and_duplicate_kinds_are_numbered() {
    let job = "plant = { a = 1.2, b = 1, noise = 1 }\ncost = { q = 1, r = 1 }\n\
        limits = { u_min = -0.1, u_max = 0.1 }\nrun = { steps = 600, runs = 2 }\n\
        controllers = ['fixed-gain', 'fixed-gain']";
    let text = Sandbox::with_file("job.toml", job).run("run job.toml");
    assert!(text.contains("DIVERGED in 2 runs") && text.contains("fixed-gain (2)"), "{text}");
}
