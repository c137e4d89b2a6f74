//! The experiments at their small scale.

use serde_json::Value;

use crate::support::Sandbox;

/// The beginnings of the names of the claims that the small scale decides, all of which hold.
const HOLDING_CLAIMS: [&str; 15] = [
    "stationary:",
    "suboptimality:",
    "cassel:",
    "lower-bound:",
    "adaptive-restart: exponent in T of adaptive restart, flips",
    "decomposition:",
    "ols-bias:",
    "excitation: least λ_min / c_p of alternating",
    "episode: exponent in T of prediction regret",
    "episode: exponent in T of regret",
    "episode: exponent in T of violation",
    "episode: violation",
    "meta: exponent in T",
    "meta: exponent in i of episode i's excess estimation error",
    "rivals: exponent in T of regret, certainty-equivalence",
];
/// Eq. 90 of Muthirayan and Khargonekar is false.
const FAILING_CLAIM: &str = "excitation: least λ_min / c_p of the published rule";

fn assert_verdicts(claims: &[Value], prefix: &str, expected: &str) {
    let mut matches = claims
        .iter()
        .filter(|claim| claim["name"].as_str().unwrap().starts_with(prefix))
        .peekable();
    assert!(matches.peek().is_some(), "no claim's name starts with {prefix:?}");
    for claim in matches {
        assert!(
            claim["verdict"] == expected && claim["holds"] == (expected == "holds"),
            "{claim:#}"
        );
    }
}

#[test]
fn claims_have_their_verdicts_and_every_negative_control_fails() {
    let sandbox = Sandbox::new();
    let results = sandbox.run_json("reproduce --small --out out");
    let claims = results["claims"].as_array().unwrap();
    HOLDING_CLAIMS.iter().for_each(|prefix| assert_verdicts(claims, prefix, "holds"));
    assert_verdicts(claims, FAILING_CLAIM, "fails");
    let passing_controls: Vec<_> =
        claims.iter().filter(|claim| claim["control"]["verdict"] != "fails").collect();
    assert!(
        passing_controls.is_empty(),
        "these negative controls do not fail: {passing_controls:#?}"
    );

    let page = sandbox.read("out/report.html");
    let (overviews, _) = page.split_once("<h2>Contents</h2>").unwrap();
    assert_eq!([overviews.matches("<h2>").count(), overviews.matches("<svg").count()], [4, 4]);
}

/// `untuned` has searches, and the others have episodes and plain measurements.
#[test]
fn report_is_the_same_for_any_threads_and_shards() {
    let (sandbox, command) =
        (Sandbox::new(), "reproduce cassel decomposition episode untuned --small");
    let text = sandbox.run(&format!("{command} --threads 3 --out whole"));
    for shard in 0..2 {
        sandbox.run(&format!("{command} --threads 1 --shard {shard}/2 --out parts"));
    }
    assert_eq!(sandbox.run("merge parts"), text);
    assert_eq!(sandbox.read("parts/report.html"), sandbox.read("whole/report.html"));
}
