//! `control`, over its pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Output, Stdio};

use serde_json::{Value, json};

use crate::support::{Sandbox, get_docs_directory};

pub const ROOM: &str = include_str!("../../../docs/tutorial/room.toml");

pub struct Room {
    pub temperature: f64,
    element: f64,
}

impl Default for Room {
    fn default() -> Self {
        Self { temperature: 15.0, element: 0.0 }
    }
}

impl Room {
    pub fn heat(&mut self, power: f64) {
        self.element += 0.3 * (power - self.element);
        self.temperature += 0.05 * (15.0 - self.temperature) + 0.01 * self.element;
    }
}

/// A running `control`.
pub struct ControlProcess {
    pub child: Child,
    pub replies: BufReader<ChildStdout>,
}

impl ControlProcess {
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let mut command = sandbox.command(&format!("control {arguments}"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn send(&mut self, lines: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{lines}\n").as_bytes()).unwrap();
    }

    pub fn send_request(&mut self, line: &str) -> Value {
        self.send(line);
        let mut reply = String::new();
        self.replies.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).unwrap()
    }

    /// One step of the loop. Returns its status.
    pub fn step(&mut self, room: &mut Room, target: f64) -> Value {
        let mut reply =
            self.send_request(&json!({"y": [room.temperature], "r": [target]}).to_string());
        room.heat(reply["u"][0].as_f64().unwrap());
        reply["status"].take()
    }

    /// A loop that has brought a room to 22 degrees.
    pub fn start_settled(sandbox: &Sandbox, arguments: &str) -> (Self, Room) {
        let (mut live, mut room) = (Self::start(sandbox, arguments), Room::default());
        assert_eq!(live.step(&mut room, 22.0), "probing");
        (0..199).for_each(|_| drop(live.step(&mut room, 22.0)));
        assert!((room.temperature - 22.0).abs() < 0.01, "{}", room.temperature);
        (live, room)
    }

    pub fn wait_for_exit(self) -> Output {
        self.child.wait_with_output().unwrap()
    }
}

#[test]
fn every_line_gets_a_safe_input_and_the_reason() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let (mut live, mut room) = ControlProcess::start_settled(&sandbox, "room.toml");
    for (line, status) in [
        (r#"{"y": 22, "time": "noon"}"#, "ok"),
        ("\u{feff}{\"y\": [22], \"r\": [22]}\r", "ok"),
        (r#"{"y": [NaN], "r": [22]}"#, "missing-measurement"),
        (r#"{"y": [null]}"#, "missing-measurement"),
        (r#"{"r": [22]}"#, "missing-measurement"),
        (r#"{"y": [22], "r": [-Infinity]}"#, "bad-target"),
        (r#"{"y": [-9999]}"#, "outlier"),
        (r#"{"y": [22, 22]}"#, "malformed-line"),
        (r#"{"y": ["22,0"]}"#, "malformed-line"),
        (r#"{"y": [22], "u": [null]}"#, "malformed-line"),
        (r#"{"y": [22"#, "malformed-line"),
        ("", "malformed-line"),
        (&"[".repeat(1 << 20), "malformed-line"),
    ] {
        let reply = live.send_request(line);
        assert_eq!(reply["status"], status, "{line:.40}");
        assert_eq!(reply["error"].is_string(), status == "malformed-line");
        assert!((reply["u"][0].as_f64().unwrap() - 35.0).abs() < 1.0, "{reply}");
        assert_eq!(live.step(&mut room, 22.0), "ok");
    }
    let manual = live.send_request(r#"{"y": [22.165], "u": [90]}"#)["u"][0].as_f64().unwrap();
    assert!((83.0..90.0).contains(&manual), "{manual}");
    assert!(live.wait_for_exit().status.success());
}

#[test]
fn a_bad_problem_is_refused_with_its_key_and_line() {
    for (old, new, words) in [
        ("u_max = 100", "", ["limits.u_max", "line 9"]),
        ("u_max = 100", "u_max = -1", ["u_min", "line 10"]),
        ("u_max = 100", "u_max = 100\nx_max = 30", ["x_max", "line 12"]),
        ("u_max = 100", "u_max = 100\ndu_min = 1", ["du_min", "line 12"]),
        ("q = 1 ", "q = -1 ", ["cost.q", "line 6"]),
        ("q = 1 ", "q = [1, 2] ", ["cost.q", "line 6"]),
        ("\"temperature\"", "\"heater\"", ["two signals", "line 3"]),
    ] {
        Sandbox::with_file("room.toml", &ROOM.replace(old, new))
            .assert_refused("control room.toml", &words);
    }
}

#[test]
fn the_tutorial_shows_the_files_that_it_runs() {
    let read = |name: &str| std::fs::read_to_string(get_docs_directory().join(name)).unwrap();
    let (page, client) = (read("tutorial.md"), read("tutorial/client.py"));
    assert!(page.contains(ROOM) && page.contains(&client));
}

#[test]
fn a_line_carries_the_operators_commands() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let (mut live, _) = ControlProcess::start_settled(&sandbox, "room.toml");
    let report =
        live.send_request(r#"{"y": 22, "report": true, "learn": false, "r_preview": [22, 22]}"#);
    assert!((report["gains"][0][0].as_f64().unwrap() - 0.2).abs() < 0.01, "{report}");
    assert!((report["y_predicted"][99][0].as_f64().unwrap() - 22.0).abs() < 0.01, "{report}");
    assert_eq!(live.send_request(r#"{"y": 22, "u": 65535}"#)["status"], "bad-applied-input");
    assert_eq!(live.send_request(r#"{"y": 22, "u_manual": 34}"#)["u"][0], 34.0);
    assert_eq!(live.send_request(r#"{"y": 22, "limits": {"u_max": 33}}"#)["u"][0], 33.0);
    for limits in [r#"{"u_max": 200}"#, r#"{"u_max": 10, "du_min": 1}"#, r#"{"x_max": 1}"#] {
        let reply =
            live.send_request(&format!(r#"{{"y": 22, "u_manual": 5, "limits": {limits}}}"#));
        assert_eq!((&reply["status"], &reply["u"][0]), (&json!("malformed-line"), &json!(33.0)));
    }
    assert!(live.wait_for_exit().status.success());
}

#[test]
fn disturbances_and_hardware_are_read_from_the_file() {
    let text = ROOM.replace("[cost]", "disturbances = [\"outside\"]\n[cost]");
    let sandbox =
        Sandbox::with_file("room.toml", &format!("{text}u_step = 25\ny_valid_max = 50\n"));
    let mut live = ControlProcess::start(&sandbox, "room.toml --log log.csv");
    let reply = live.send_request(r#"{"y": 15, "r": 22, "d": 3.5, "u_baseline": 60}"#);
    assert_eq!(
        (&reply["status"], reply["u"][0].as_f64().unwrap() % 25.0),
        (&json!("baseline"), 0.0)
    );
    assert_eq!(live.send_request(r#"{"y": 15}"#)["status"], "missing-measurement");
    assert_eq!(live.send_request(r#"{"y": 51, "d": 3.5}"#)["status"], "out-of-range");
    assert!(live.wait_for_exit().status.success());
    let log = std::fs::read_to_string(sandbox.path("log.csv")).unwrap();
    assert!(log.contains("temperature target,outside") && log.contains(",15.0,22.0,3.5"), "{log}");
}

#[test]
fn a_null_releases_the_inputs_that_are_in_manual() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let (mut live, mut room) = ControlProcess::start_settled(&sandbox, "room.toml");
    assert_eq!(live.send_request(r#"{"y": 22, "u_manual": 70}"#)["u"][0], 70.0);
    live.send_request(r#"{"y": 22.001, "u_manual": null}"#);
    (0..200).for_each(|_| drop(live.step(&mut room, 22.0)));
    assert!((room.temperature - 22.0).abs() < 0.1, "{}", room.temperature);
}
