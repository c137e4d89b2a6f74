//! Episodes, the meta-learning kind, the rivals and the physical plants in problem files.

use crate::support::{Sandbox, get_docs_directory};

fn read_example() -> String {
    let text =
        std::fs::read_to_string(get_docs_directory().join("examples/episodes.toml")).unwrap();
    text.replace("count = 32", "count = 8").replace("steps = 256", "steps = 128")
}

fn compute_regrets(file: &str) -> Vec<f64> {
    let json = Sandbox::with_file("a.toml", file).run_json("run a.toml");
    let controllers = json["controllers"].as_array().unwrap();
    assert!(controllers.iter().all(|row| row["diverged"] == 0 && row["violation"] == 0.0));
    controllers.iter().map(|row| row["regret"].as_f64().unwrap()).collect()
}

#[test]
fn prior_knowledge_lowers_regret() {
    let actual = compute_regrets(&read_example());
    assert!(actual.is_sorted_by(|a, b| *a > 1.5 * b) && actual[3] > 0.0, "{actual:?}");
}

/// Controllers see deviations from the targets, and the paper's model is linear in the true values.
#[test]
fn a_true_prior_with_no_perturbation_has_no_regret_around_any_target() {
    let file = r#"
        plant = { a = 0.8, b = 0.5, x0 = -1 }
        known = { a = 0.8, b = 0.5 }
        cost = { q = 1, r = 0.1, x_ref = 2, u_ref = 0.25 }
        limits = { u_min = -1, u_max = 1 }
        run = { steps = 50, runs = 1 }
        episodes = { count = 3 }
        controllers = [{ kind = "meta", amplitude = 0 }]
    "#;
    assert!(compute_regrets(file)[0].abs() < 1e-9);
}

#[test]
fn bad_episodes_and_settings_are_refused_by_their_keys() {
    for (from, to, key) in [
        ("count = 8", "count = 0", "episodes.count"),
        ("count = 8", "count = 99999999", "episodes.count"),
        ("spread = 0.005", "spread = -1", "episodes.spread"),
        ("[[0.25], [0.5]]", "[[0.25]]", "episodes.directions[1].b"),
        ("r = 0.1", "r = 0.1\nterminal = [1, 1]", "cost.terminal"),
        ("amplitude = 0.05", "amplitude = 50", "controllers[1].amplitude"),
        ("learn_prior = false", "prior = [1, 2]", "controllers[1].prior"),
        ("radius = 3", "radius = 3, min = 0", "controllers[2].set"),
        ("{ b = [[0.5], [1.0]] }", "{ a = [[2, 0], [0, 2]] }", "controllers[3].basis"),
    ] {
        Sandbox::with_file("a.toml", &read_example().replace(from, to))
            .assert_refused("run a.toml", &[key, "line"]);
    }
}

#[test]
fn every_rival_runs_on_every_physical_plant() {
    for kind in ["cart-pole", "dc-motor", "tanks", "quadrotor", "building", "car"] {
        let file = format!(
            r#"
            plant.instance = {{ kind = "{kind}", fault = 1, drift = 1 }}
            run = {{ steps = 2000, runs = 2 }}
            controllers = ["certainty-equivalence", "thompson", "optimism", "gradient-perturbation"]
            "#
        );
        assert!(compute_regrets(&file).iter().all(|&regret| regret > 0.0), "{kind}");
    }
}
