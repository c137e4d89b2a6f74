//! `signal` and `identify`, and the file that `identify` writes.

use std::fmt::Write;

use lqr_core::Rng;

use crate::control::{ControlProcess, ROOM, Room};
use crate::support::Sandbox;

const IDENTIFY: &str = "identify log.csv --input heater --output temperature";

/// A directory with the log of a test signal, in which the room's gain halves at row `fault`.
fn record_log(fault: usize) -> Sandbox {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let (mut room, mut rng) = (Room::default(), Rng::new(1));
    let mut log = "time,heater,temperature,unused\n".to_owned();
    for (row, power) in (1..).zip(sandbox.run("signal room.toml").lines().skip(1)) {
        let power: f64 = power.parse().unwrap();
        assert!(power == 25.0 || power == 75.0);
        writeln!(log, "{row},{power},{},1", room.temperature).unwrap();
        room.heat(if row < fault { power } else { 0.5 * power } + rng.normal());
    }
    sandbox.write("log.csv", log);
    sandbox
}

#[test]
fn finds_the_order_the_gain_and_the_poles() {
    let sandbox = record_log(usize::MAX);
    let report = sandbox.run_json(&format!("{IDENTIFY} --plot fit.svg"));
    let number = |pointer: &str| report.pointer(pointer).unwrap().as_f64().unwrap();
    assert_eq!(report["lags"], 2);
    assert!((number("/gains/0/0") - 0.2).abs() < 4.0 * number("/gain_standard_errors/0/0"));
    assert!((number("/poles/0/0") - 0.95).abs() < 0.005);
    assert!(number("/simulation_fit_percent/0") > 95.0);
    assert_eq!(report["warnings"], serde_json::json!([]));
    assert!(sandbox.read("fit.svg").contains("simulated"));
}

#[test]
fn reports_a_change_a_gap_and_a_constant_input() {
    let sandbox = record_log(600);
    sandbox.write("log.csv", sandbox.read("log.csv") + "1001,25,error,1\n");
    let line = format!("{IDENTIFY} --input unused --lags 2");
    let change = sandbox.run_json(&line)["changes"][0].as_u64().unwrap();
    assert!((598..=605).contains(&change), "{change}");
    let text = sandbox.run(&line);
    assert!(text.contains("line 1002") && text.contains("\"unused\" did not excite"), "{text}");
}

#[test]
fn an_outlier_is_left_out_or_with_lags_blocks_the_file() {
    let sandbox = record_log(usize::MAX);
    let log = sandbox.read("log.csv");
    let mut lines: Vec<_> = log.lines().collect();
    lines[300] = "300,25,-9999,1";
    lines[1..].reverse();
    sandbox.write("log.csv", lines.join("\n"));
    let report = sandbox.run_json(&format!("{IDENTIFY} --write model.toml"));
    assert_eq!(
        (&report["outliers"][0]["row"], &report["outliers"][0]["value"]),
        (&701.into(), &(-9999.0).into())
    );
    assert!((report["gains"][0][0].as_f64().unwrap() - 0.2).abs() < 0.005);
    sandbox.assert_refused(&format!("{IDENTIFY} --lags 2 --write arx.toml"), &["row 701"]);
}

/// Minutes, valve, outdoor temperature and room temperature. The gains are 0.1 and 0.5, the time
/// constant is 20 minutes, and the valve's dead time is 5.
fn simulate_minutes(row_count: usize, seed: u64) -> Vec<(usize, f64, f64, f64)> {
    let (mut rng, pole) = (Rng::new(seed), (-0.05_f64).exp());
    let (mut valves, mut outdoor, mut room) = (vec![20.0; 6], 0.0, 2.0);
    let step = |t: usize| {
        let valve = if rng.uniform_index(90) == 0 { 100.0 - valves[t + 5] } else { valves[t + 5] };
        valves.push(valve);
        outdoor = if rng.uniform_index(200) == 0 { rng.normal().round() } else { outdoor };
        let row = (t, valve, outdoor, room);
        room = pole * room + (1.0 - pole) * (0.1 * valves[t + 1] + 0.5 * outdoor);
        row
    };
    (0..row_count).map(step).collect()
}

#[test]
fn every_kind_of_time_column_gives_the_same_plant() {
    let (rows, mut rng) = (simulate_minutes(2400, 1), Rng::new(2));
    let noisy: Vec<_> =
        rows.iter().map(|&(t, u, d, y)| (t, u, d, y + 0.02 * rng.normal())).collect();
    let quantized: Vec<_> =
        rows.iter().map(|&(t, u, d, y)| (t, u, d, (10.0 * y).round() / 10.0)).collect();
    let format_clock = |t: usize| format!("{:02}:{:02}:00", t / 60 % 24, t % 60);
    let format_iso = |t: usize| format!("2024-02-0{}T{}Z", 1 + t / 1440, format_clock(t));
    let tabulate = |header: &str,
                    rows: &[(usize, f64, f64, f64)],
                    format_time: &dyn Fn(usize) -> String| {
        let lines = rows.iter().map(|(t, u, d, y)| format!("{},{u},{d},{y}\n", format_time(*t)));
        format!("{header},valve,outdoor,room\n{}", lines.collect::<String>())
    };
    let mut changes = quantized.clone();
    changes.dedup_by_key(|row| (row.1, row.2, row.3));
    let mut long =
        "entity_id,state,last_changed\nsun.sun,above_horizon,2024-02-01T00:00:00Z\n".to_owned();
    for (k, name) in ["room", "outdoor", "valve"].into_iter().enumerate() {
        let mut events: Vec<_> =
            quantized.iter().map(|row| (row.0, [row.3, row.2, row.1][k])).collect();
        events.dedup_by_key(|event| event.1);
        events
            .iter()
            .for_each(|&(t, value)| writeln!(long, "{name},{value},{}", format_iso(t)).unwrap());
    }
    let with_missing: Vec<_> = noisy.iter().copied().filter(|_| rng.uniform() < 0.7).collect();
    let reversed: Vec<_> = noisy.iter().rev().copied().collect();
    let restarted = [&noisy[1200..], &noisy[..1200]].concat();
    // The name, the text, the sample time, and a word of the notes.
    let cases = [
        ("iso", tabulate("stamp", &noisy, &format_iso), 60.0, ""),
        (
            "day first",
            tabulate("when", &noisy, &|t| format!("0{}/02/2024 {}", 1 + t / 1440, format_clock(t))),
            60.0,
            "",
        ),
        (
            "month first",
            tabulate("Date,Time", &noisy, &|t| {
                format!("2/{}/2024,{}", 1 + t / 1440, format_clock(t))
            }),
            60.0,
            "",
        ),
        ("clock", tabulate("Time", &noisy, &format_clock), 60.0, ""),
        (
            "jitter",
            tabulate("Time (min)", &noisy, &|t| (t as f64 + 0.02 * (t as f64).sin()).to_string()),
            1.0,
            "",
        ),
        (
            "missing rows",
            tabulate("time_s", &with_missing, &|t| (60 * t).to_string()),
            60.0,
            "unevenly",
        ),
        ("reversed", tabulate("t", &reversed, &|t| t.to_string()), 1.0, "reversed"),
        ("restarted", tabulate("t", &restarted, &|t| t.to_string()), 1.0, "2 recordings"),
        ("row per change", tabulate("time", &changes, &format_iso), 60.0, "each change"),
        ("long", long, 60.0, "each signal"),
    ];
    for (name, text, sample_time, note) in cases {
        let sandbox = Sandbox::with_file("log.csv", &text);
        let report =
            sandbox.run_json("identify log.csv --input valve --disturbance outdoor --output room");
        let get_number = |pointer: &str| report.pointer(pointer).unwrap().as_f64().unwrap();
        let expectations = [
            ("/sample_time", sample_time, 0.001),
            ("/gains/0/0", 0.1, 0.02),
            ("/gains/0/1", 0.5, 0.1),
            ("/time_constants/0/0", 20.0 * sample_time, 0.05),
            ("/dead_times/0/0", 5.0 * sample_time, 0.2),
        ];
        for (pointer, expected, tolerance) in expectations {
            assert!(
                (get_number(pointer) / expected - 1.0).abs() < tolerance,
                "{name}: {pointer} is {}",
                get_number(pointer)
            );
        }
        let notes = report["notes"].to_string();
        assert!(notes.contains(note) && (notes == "[]") == note.is_empty(), "{name}: {notes}");
    }
}

#[test]
fn several_files_resampling_validation_disturbances_and_the_page() {
    let (sandbox, mut rng) = (Sandbox::new(), Rng::new(3));
    for (name, seed) in [("a.csv", 4), ("b.csv", 5), ("c.csv", 6)] {
        let rows = simulate_minutes(900, seed);
        let lines =
            rows.iter().map(|(t, u, d, y)| format!("{t},{u},{d},{}\n", y + 0.02 * rng.normal()));
        sandbox.write(name, format!("minutes,valve,outdoor,<room>\n{}", lines.collect::<String>()));
    }
    let line = "identify a.csv b.csv --input valve --disturbance outdoor --output <room>";
    let report =
        sandbox.run_json(&format!("{line} --dt 3 --validate c.csv --out page --write model.json"));
    assert_eq!(
        (&report["rows"], &report["samples"], &report["time_unit"]),
        (&1800.into(), &600.into(), &"min".into())
    );
    assert!((report["time_constants"][0][0].as_f64().unwrap() - 20.0).abs() < 1.0);
    assert!(report["validation_fit_percent"][0].as_f64().unwrap() > 95.0);
    let page = sandbox.read("page/identification.html");
    assert!(
        page.contains("validation log")
            && page.contains("&lt;room&gt;")
            && !page.contains("<room>")
    );

    let file: serde_json::Value = serde_json::from_str(&sandbox.read("model.json")).unwrap();
    assert_eq!(file["signals"]["disturbances"], serde_json::json!(["outdoor"]));
    assert_eq!(file["plant"]["b"][0].as_array().unwrap().len(), 1);
    sandbox.assert_refused(&format!("{line} --dt 1e-9"), &["dt", "period"]);
    sandbox.assert_refused(&format!("{line} --time valve"), &["time column"]);
    sandbox.assert_refused(&format!("{line} --validate absent.csv"), &["absent.csv"]);
}

#[test]
fn lqr_mpc_run_and_control_take_the_written_file_as_it_is() {
    let sandbox = record_log(usize::MAX);
    for file in ["model.toml", "model.json"] {
        sandbox.run(&format!("{IDENTIFY} --write {file}"));
        assert!(sandbox.run_json(&format!("lqr {file}"))["k"][0][0].as_f64().unwrap() > 0.0);
        let planned = sandbox.run_json(&format!("mpc {file}"));
        let last = planned["x"].as_array().unwrap().last().unwrap()[0].as_f64().unwrap();
        assert!((last - 25.0).abs() < 1.0, "{last}");
        let compared = sandbox.run_json(&format!("run {file}"));
        assert!(compared["controllers"][1]["regret"].as_f64().unwrap().is_finite());
        let (mut live, mut room) = (ControlProcess::start(&sandbox, file), Room::default());
        assert!((0..100).all(|_| live.step(&mut room, 24.0) == "ok"));
        assert!((room.temperature - 24.0).abs() < 0.02, "{}", room.temperature);
    }
}

#[test]
fn refusals_name_the_cause_and_write_nothing() {
    let sandbox = record_log(usize::MAX);
    sandbox.assert_refused("identify log.csv --input fan --output 3", &["\"fan\"", "heater"]);
    sandbox.assert_refused("identify absent.csv --input 1 --output 2", &["absent.csv"]);
    sandbox.assert_refused(&format!("{IDENTIFY} --lags 0"), &["lags"]);
    sandbox.assert_refused(&format!("{IDENTIFY} --lags 1000000000"), &["lags", "500"]);
    sandbox.assert_refused(&format!("{IDENTIFY} --lags 400"), &["600 steps"]);
    sandbox.assert_refused(&format!("{IDENTIFY} --plot log.csv"), &["two purposes"]);
    sandbox.assert_refused(&format!("{IDENTIFY} --plot a.toml --write a.toml"), &["two purposes"]);
    sandbox.assert_refused(&format!("{IDENTIFY} --plot fit.svg --write model.txt"), &[".toml"]);
    assert!(!sandbox.path("fit.svg").exists());
    sandbox.assert_refused("signal room.toml --amplitude 2", &["amplitude"]);
    sandbox.assert_refused("signal room.toml --hold NaN", &["hold"]);
    sandbox.assert_refused("signal room.toml --steps 99999999999", &["steps"]);
}

#[test]
fn logs_in_different_time_units_are_refused() {
    let sandbox = Sandbox::new();
    for unit in ["s", "min"] {
        let rows: String =
            (0..200).map(|t| format!("{t},{},{}\n", t / 7 % 2, (t + 13) / 7 % 2)).collect();
        sandbox.write(&format!("{unit}.csv"), format!("Time ({unit}),u,y\n{rows}"));
    }
    for files in ["s.csv min.csv", "s.csv --validate min.csv"] {
        sandbox.assert_refused(
            &format!("identify {files} --input u --output y"),
            &["min.csv", "time unit"],
        );
    }
}
