//! Problem files: shorthand, errors and size limits.

use crate::support::Sandbox;

const CLEAN: &str = r#"{"plant": {"a": [[1.0, 0.5], [0.0, 1.0]], "b": [[0.0], [1.0]]}, "cost": {"q": [[2.0, 0.0], [0.0, 3.0]], "r": [[1.0]]}}"#;
const SHORTHAND: &str = "[plant]\na = [[1, 0.5], [0, 1]]\nb = [0, 1]\n[cost]\nq = [2, 3]\nr = 1\n";
const RUN: &str = "[run]\nsteps = 100\n[[controllers]]\nkind = 'restart'\n";

#[test]
fn shorthand_and_windows_files_mean_the_same() {
    let expected = Sandbox::with_file("p.json", CLEAN).run("lqr p.json --json");
    for (name, text) in [("p.toml", SHORTHAND), ("P.JSON", CLEAN)] {
        let saved = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        assert_eq!(Sandbox::with_file(name, &saved).run(&format!("lqr {name} --json")), expected);
    }
}

#[test]
fn the_scalar_solution_is_the_golden_ratio() {
    let solution =
        Sandbox::with_file("p.toml", "plant = { a = 1, b = 1 }\ncost = { q = 1, r = 1 }")
            .run_json("lqr p.toml");
    assert!((solution["p"][0][0].as_f64().unwrap() - 1.618_033_988_749_895).abs() < 1e-14);
    assert!((solution["poles"][0][0].as_f64().unwrap() - 0.381_966_011_250_105).abs() < 1e-14);
}

#[test]
fn an_error_names_its_key_and_line() {
    let cases: [(&str, &str, &[&str]); 23] = [
        ("b = [0, 1]", "b = [0, 1, 2]", &["line 3", "plant.b", "shape"]),
        ("b = [0, 1]", "b = []", &["line 3", "plant.b", "empty"]),
        ("[0, 1]]", "[0]]", &["line 2", "plant.a", "row 2"]),
        ("0.5", "nan", &["line 2", "plant.a", "NaN"]),
        ("0.5", "1e300", &["line 2", "plant.a", "1e100"]),
        ("0.5", "'x'", &["line 2", "plant.a", "not a number"]),
        ("q = [2, 3]", "q = [2, -3]", &["line 5", "cost.q", "semidefinite"]),
        ("q = [2, 3]", "q = [[2, 1], [0, 3]]", &["line 5", "cost.q", "symmetric"]),
        ("q = [2, 3]", "", &["cost.q", "missing"]),
        ("r = 1", "r = inf", &["line 6", "cost.r", "finite"]),
        ("r = 1", "rr = 1", &["line 6", "unknown field `rr`"]),
        (
            "r = 1",
            "r = 1\n[limits]\nu_min = 2\nu_max = 1",
            &["line 8", "limits.u_min", "infeasible"],
        ),
        ("r = 1", "r = 1\n[limits]\nu_max = nan", &["line 8", "limits.u_max", "NaN"]),
        ("r = 1", "r = 1\n[limits]\ndu_max = 1", &["line 8", "limits.du_max", "`run`"]),
        ("b = [0, 1]", "b = [0, 1]\nstudent_t = 3", &["plant.noise", "covariance"]),
        ("'restart'", "'restart'\nwindow = [1, 2]", &["line 11", "window", "sweep"]),
        ("r = 1", "r = 1\n[mpc]\nhorizon = 9\ndead_time = 2", &["line 9", "mpc.dead_time"]),
        ("steps = 100", "steps = 1e13", &["line 8", "run.steps", "limit"]),
        ("steps = 100", "steps = 100\nruns = 0", &["line 9", "run.runs", "at least 1"]),
        ("steps = 100", "steps = { sweep = [] }", &["line 8", "run.steps", "sweep"]),
        ("'restart'", "'restrat'", &["line 10", "controllers[0].kind", "adaptive-restart"]),
        ("'restart'", "'restart'\nsigma = -1", &["line 11", "controllers[0].sigma"]),
        ("[plant]", "version = 2\n[plant]", &["version 2"]),
    ];
    for (from, to, expected) in cases {
        let sandbox =
            Sandbox::with_file("p.toml", &format!("{SHORTHAND}{RUN}").replacen(from, to, 1));
        sandbox.assert_refused("run p.toml --out out", expected);
        assert!(!sandbox.path("out").exists());
    }
    let json = CLEAN.replace(", \"cost", ",\n\"cost");
    Sandbox::with_file("p.json", &json.replace("3.0", "-3.0"))
        .assert_refused("lqr p.json", &["p.json, line 2", "cost.q"]);
    Sandbox::with_file("p.json", &json.replace("\"r\"", "\"q\""))
        .assert_refused("lqr p.json", &["duplicate key `q`", "line 2"]);
    Sandbox::new().assert_refused("lqr none.toml", &["cannot read none.toml"]);
}

#[test]
fn a_syntax_error_names_its_position_and_shows_the_text() {
    let cases: [(&str, String, &[&str]); 5] = [
        (
            "p.json",
            CLEAN.replace("0.5", "\n Infinity"),
            &["line 2, column 2", "\"Infinity]", "null"],
        ),
        ("p.json", CLEAN.replace("1.0]]}}", "1.0]],\r\n}}"), &["line 2", "trailing comma"]),
        ("p.json", String::new(), &["line 1", "EOF"]),
        ("p.toml", SHORTHAND.replace("r = 1", "r =\u{a0}1"), &["line 6", r"r =\u{a0}1"]),
        ("p.toml", format!("{SHORTHAND}[mpc]\nhorizon = '9'"), &["line 8", "without quotes"]),
    ];
    for (name, text, expected) in cases {
        Sandbox::with_file(name, &text).assert_refused(&format!("lqr {name}"), expected);
    }
}

#[test]
fn files_past_a_limit_are_refused() {
    let rows = format!("{{\"plant\": {{\"b\": [{}[0]]}}}}", "[0],".repeat(1_000_000));
    Sandbox::with_file("p.json", &rows).assert_refused("lqr p.json", &["limit", "entries"]);
    Sandbox::with_file("p.json", "[]").assert_refused("lqr p.json", &["table of keys"]);
    let sweep = format!("{{ sweep = [{}] }}", "9,".repeat(5000));
    let large = format!(
        "plant.instance = {{ kind = 'random', states = 100 }}\nrun.steps = 9\n\
         controllers = [{{ kind = 'restart', window = {sweep} }}]"
    );
    Sandbox::with_file("p.toml", &large).assert_refused("run p.toml", &["limit", "controllers"]);
    let recorded = format!("plant.disturbances = [{}]\nrun.steps = {sweep}", "1,".repeat(5000));
    Sandbox::with_file("p.toml", &recorded).assert_refused("run p.toml", &["limit", "values"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_ends_with_a_message() {
    let sandbox = Sandbox::with_file("p.toml", SHORTHAND);
    let output = sandbox
        .command("lqr p.toml")
        .stdout(std::fs::File::create("/dev/full").unwrap())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
}
