//! The process of `control`: its state file, lock, signals, log and plot.

use std::io::Write;
use std::time::Duration;

use lqr_core::Rng;
use serde_json::json;

use crate::control::{ControlProcess, ROOM, Room};
use crate::support::Sandbox;

fn list_files(sandbox: &Sandbox) -> Vec<String> {
    let entries = std::fs::read_dir(sandbox.path("")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The target that a restart uses for a line without `r`, as its log shows.
fn read_resumed_target(sandbox: &Sandbox) -> f64 {
    let mut live = ControlProcess::start(sandbox, "room.toml --state state --log resumed.csv");
    live.send_request(r#"{"y": 20}"#);
    assert!(live.wait_for_exit().status.success());
    let log = sandbox.read("resumed.csv");
    log.lines().last().unwrap().split(',').nth(2).unwrap().parse().unwrap()
}

#[test]
fn resumes_from_its_state_and_logs_what_identify_reads() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let arguments = "room.toml --state state --log log.csv";
    let (live, mut room) = ControlProcess::start_settled(&sandbox, arguments);
    assert!(live.wait_for_exit().status.success());
    let mut live = ControlProcess::start(&sandbox, arguments);
    for _ in 0..50 {
        assert_eq!(live.step(&mut room, 22.0), "ok");
        assert!((room.temperature - 22.0).abs() < 0.01);
    }
    assert!(live.wait_for_exit().status.success());
    let fit = sandbox.run_json("identify log.csv --input heater --output temperature --lags 2");
    assert_eq!((&fit["rows"], &fit["gaps"]), (&json!(251), &json!(1)));
    assert!((fit["gains"][0][0].as_f64().unwrap() - 0.2).abs() < 1e-6);
    let mut similar_plant = ControlProcess::start(&sandbox, "room.toml --prior state");
    assert_eq!(similar_plant.step(&mut Room::default(), 20.0), "ok");
}

#[test]
fn killed_at_random_moments_it_always_resumes() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let arguments = "room.toml --state state --save-every 1 --log log.csv";
    ControlProcess::start_settled(&sandbox, "room.toml --state state --log log.csv")
        .0
        .wait_for_exit();
    let mut rng = Rng::new(1);
    for _ in 0..30 {
        // Only a controller that has its model answers `ok`.
        let mut live = ControlProcess::start(&sandbox, arguments);
        assert_eq!(live.send_request(r#"{"y": 22}"#)["status"], "ok");
        live.send(&[r#"{"y": 22}"#; 500].join("\n"));
        std::thread::sleep(Duration::from_micros(rng.uniform_index(15_000) as u64));
        live.child.kill().unwrap();
        live.wait_for_exit();
    }
    sandbox.run(&format!("control {arguments}"));
    assert_eq!(list_files(&sandbox), ["log.csv", "room.toml", "state"]);
    sandbox.run("identify log.csv --input heater --output temperature --lags 2");
}

#[test]
fn a_damaged_or_mismatched_file_is_refused_and_left_unchanged() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    ControlProcess::start_settled(&sandbox, "room.toml --state state").0.wait_for_exit();
    let saved = std::fs::read(sandbox.path("state")).unwrap();
    let (mut flipped, mut newer) = (saved.clone(), saved.clone());
    flipped[saved.len() / 2] ^= 1;
    newer[saved.iter().position(|&byte| byte == b'2').unwrap()] = b'9';
    sandbox.write("other.toml", ROOM.replace("\"heater\"", "\"fan\""));
    for (arguments, bytes, cause) in [
        ("room.toml --state", &flipped[..], "checksum"),
        ("room.toml --state", &saved[..saved.len() - 1], "checksum"),
        ("room.toml --state", &newer, "version 9"),
        ("room.toml --prior", b"", "damaged"),
        ("other.toml --state", &saved, "other signals"),
        ("room.toml --log", b"a,b\n1,2\n", "not a log of these signals"),
    ] {
        sandbox.write("given", bytes);
        sandbox.assert_refused(&format!("control {arguments} given"), &["given", cause]);
        assert_eq!(std::fs::read(sandbox.path("given")).unwrap(), bytes);
    }
    sandbox.assert_refused("control room.toml --state room.toml", &["two purposes"]);
    sandbox.assert_refused("control room.toml --state absent/state", &["absent/state"]);
}

#[test]
fn a_closed_pipe_ends_it_with_a_message_and_a_saved_state() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let (ControlProcess { mut child, replies }, _) =
        ControlProcess::start_settled(&sandbox, "room.toml --state state --save-every 1000");
    drop(replies);
    // A test that is starting a program may hold the pipe open for a moment longer.
    while writeln!(child.stdin.as_mut().unwrap(), r#"{{"y": 22}}"#).is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
    let mut live = ControlProcess::start(&sandbox, "room.toml --state state");
    assert_eq!(live.send_request(r#"{"y": 22}"#)["status"], "ok");
}

#[test]
fn control_continues_when_the_state_becomes_unwritable() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    std::fs::create_dir(sandbox.path("disk")).unwrap();
    let (mut live, mut room) =
        ControlProcess::start_settled(&sandbox, "room.toml --state disk/state");
    std::fs::rename(sandbox.path("disk"), sandbox.path("gone")).unwrap();
    assert!((0..50).all(|_| live.step(&mut room, 23.0) == "ok"));
    let output = live.wait_for_exit();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("control continues"));
}

#[test]
fn the_later_of_a_sent_target_and_an_edited_x_ref_applies_after_a_restart() {
    let with_target = |target: u32| ROOM.replace("[cost]", &format!("[cost]\nx_ref = {target}"));
    let sandbox = Sandbox::with_file("room.toml", &with_target(22));
    assert_eq!(read_resumed_target(&sandbox), 22.0);
    let mut live = ControlProcess::start(&sandbox, "room.toml --state state");
    live.send_request(r#"{"y": 20, "r": 25}"#);
    live.wait_for_exit();
    assert_eq!(read_resumed_target(&sandbox), 25.0);
    sandbox.write("room.toml", with_target(18));
    assert_eq!(read_resumed_target(&sandbox), 18.0);
    sandbox.write("room.toml", ROOM);
    assert_eq!(read_resumed_target(&sandbox), 18.0);
}

#[test]
fn a_state_file_in_use_is_refused_but_serves_as_a_prior() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let mut live = ControlProcess::start(&sandbox, "room.toml --state state --save-every 1");
    (0..5).for_each(|_| drop(live.send_request(r#"{"y": 20}"#)));
    for _ in 0..2 {
        sandbox.assert_refused("control room.toml --state ./state", &["state is locked"]);
    }
    sandbox.run("control room.toml --prior state");
    assert!(live.wait_for_exit().status.success());
    sandbox.run("control room.toml --state state");
}

#[test]
fn a_partial_last_row_is_replaced_by_a_gap() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let complete = "heater,temperature,temperature target\n1.0,15.0,22.0\n";
    sandbox.write("log.csv", format!("{complete}2.0,15.1,2"));
    let mut live = ControlProcess::start(&sandbox, "room.toml --log log.csv");
    let input = live.send_request(r#"{"y": 16, "r": 21}"#)["u"][0].as_f64().unwrap();
    live.wait_for_exit();
    assert_eq!(sandbox.read("log.csv"), format!("{complete}NaN,NaN,NaN\n{input:?},16.0,21.0\n"));
}

#[test]
fn the_plot_of_a_run_equals_that_of_its_log() {
    let problem = ROOM.replace("\"heater\"", "\"<b>heater\"") + "y_max = 30\n";
    let sandbox = Sandbox::with_file("room.toml", &problem);
    let mut live = ControlProcess::start(&sandbox, "room.toml --log log.csv --plot run.svg");
    let mut room = Room::default();
    (0..50).for_each(|_| drop(live.step(&mut room, 22.0)));
    assert!(live.wait_for_exit().status.success());
    sandbox.run("plot room.toml log.csv --out log.svg");
    let plot = sandbox.read("run.svg");
    assert_eq!(plot, sandbox.read("log.svg"));
    assert_eq!(plot.matches("upper bound").count(), 2);
    assert!(plot.contains("target") && plot.contains("&lt;b&gt;heater") && !plot.contains("<b>"));
    sandbox.assert_refused("control room.toml --plot absent/run.svg", &["absent/run.svg"]);
    sandbox.assert_refused("plot room.toml log.csv --out log.csv", &["two purposes"]);
}

#[test]
fn the_plot_of_a_long_log_is_small_and_keeps_a_single_spike() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let rows = (0..100_000).map(|index| if index == 54_321 { "5,7100,22\n" } else { "5,20,22\n" });
    let log = "heater,temperature,temperature target\n".to_owned() + &rows.collect::<String>();
    sandbox.write("log.csv", log);
    sandbox.run("plot room.toml log.csv --out log.svg");
    let plot = sandbox.read("log.svg");
    assert!(plot.len() < 200_000 && plot.contains("\n7000\n"), "{} bytes", plot.len());
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn sigterm_and_sigint_save_the_state_and_complete_the_log() {
        for signal in ["-TERM", "-INT"] {
            let sandbox = Sandbox::with_file("room.toml", ROOM);
            let mut live = ControlProcess::start(&sandbox, "room.toml --state state --log log.csv");
            live.send_request(r#"{"y": 20, "r": 24}"#);
            // Standard input stays open, so only the signal can end the process.
            let _stdin = live.child.stdin.take();
            let kill = format!("kill {signal} {}", live.child.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            assert!(live.wait_for_exit().status.success());
            assert!(sandbox.read("log.csv").ends_with(",20.0,24.0\n"));
            assert_eq!(list_files(&sandbox), ["log.csv", "room.toml", "state"]);
            assert_eq!(read_resumed_target(&sandbox), 24.0);
        }
    }

    #[test]
    fn a_repeated_signal_terminates_a_blocked_shutdown() {
        let sandbox = Sandbox::with_file("room.toml", ROOM);
        assert!(Command::new("mkfifo").arg(sandbox.path("fifo")).status().unwrap().success());
        let mut live = ControlProcess::start(&sandbox, "room.toml --state state --plot fifo");
        live.send_request(r#"{"y": 20, "r": 24}"#);
        drop(live.child.stdin.take());
        let kill = format!("kill -TERM {}", live.child.id());
        let status = (0..600).find_map(|_| {
            // The lock file is removed after the last save; the plot then waits for a reader.
            if !sandbox.path(".state.lock").exists() {
                assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            }
            std::thread::sleep(Duration::from_millis(100));
            live.child.try_wait().unwrap()
        });
        live.child.kill().unwrap();
        assert_eq!(status.and_then(|status| status.signal()), Some(signal_hook::consts::SIGTERM));
        assert_eq!(read_resumed_target(&sandbox), 24.0);
    }

    #[test]
    fn a_state_file_keeps_its_link_and_mode_and_is_locked_under_either_name() {
        let sandbox = Sandbox::with_file("room.toml", ROOM);
        symlink("state", sandbox.path("link")).unwrap();
        sandbox.run("control room.toml --state link");
        std::fs::set_permissions(sandbox.path("state"), PermissionsExt::from_mode(0o640)).unwrap();
        let mut live = ControlProcess::start(&sandbox, "room.toml --state link --log log.csv");
        live.send_request(r#"{"y": 20, "r": 24}"#);
        sandbox.assert_refused("control room.toml --state state", &["state is locked"]);
        sandbox.assert_refused("control room.toml --log log.csv", &["log.csv is locked"]);
        assert!(live.wait_for_exit().status.success());
        assert!(sandbox.path("link").is_symlink());
        assert_eq!(sandbox.path("state").metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert_eq!(read_resumed_target(&sandbox), 24.0);
        sandbox.assert_refused("control room.toml --state link --log state", &["two purposes"]);
        sandbox.assert_refused("control room.toml --state .", &["not a regular file"]);
    }

    #[test]
    fn a_write_that_fails_within_a_row_leaves_complete_rows_and_control_continues() {
        let sandbox = Sandbox::with_file("room.toml", ROOM);
        sandbox.write("lines", "{\"y\": 20.123456, \"r\": 22}\n".repeat(200));
        let script = "ulimit -f 1; exec \"$0\" control room.toml --log log.csv < lines";
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_trimtab")]).current_dir(sandbox.path(""));
        let output = shell.stdin(Stdio::null()).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 200);
        let log = sandbox.read("log.csv");
        assert!(log.ends_with(",22.0\n") && log.lines().count() < 100, "{log}");
        assert!(log.lines().all(|row| row.split(',').count() == 3), "{log}");
    }

    #[test]
    fn replies_do_not_wait_for_a_stalled_log() {
        let sandbox = Sandbox::with_file("room.toml", ROOM);
        assert!(Command::new("mkfifo").arg(sandbox.path("fifo")).status().unwrap().success());
        let mut live = ControlProcess::start(&sandbox, "room.toml --log fifo");
        let fifo = std::fs::File::open(sandbox.path("fifo")).unwrap();
        // These rows exceed the capacity of a pipe, which is not read until all are answered.
        (0..2500).for_each(|_| {
            drop(live.send_request(r#"{"y": 20.123456789012, "r": 22.123456789012}"#))
        });
        drop(live.child.stdin.take());
        assert_eq!(std::io::read_to_string(fifo).unwrap().lines().count(), 2501);
        assert!(live.wait_for_exit().status.success());
    }
}
