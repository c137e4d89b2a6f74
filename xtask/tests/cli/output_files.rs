//! Output paths that are not plain files, and streamed output.

use crate::control::ROOM;
use crate::support::Sandbox;

#[test]
fn signal_streams_the_same_rows_as_json_and_as_csv() {
    let sandbox = Sandbox::with_file("room.toml", ROOM);
    let json = sandbox.run_json("signal room.toml --steps 50");
    let csv = sandbox.run("signal room.toml --steps 50");
    let rows: Vec<[f64; 1]> = csv.lines().skip(1).map(|row| [row.parse().unwrap()]).collect();
    assert_eq!(rows.len(), 50);
    assert_eq!(json, serde_json::json!({ "inputs": ["heater"], "u": rows }));
}

#[cfg(unix)]
mod unix {
    use std::fs;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    use super::*;

    const CART: &str = include_str!("../../../docs/examples/cart.toml");

    #[test]
    fn links_are_written_through_and_permissions_are_kept() {
        let sandbox = Sandbox::with_file("cart.toml", CART);
        fs::create_dir(sandbox.path("plots")).unwrap();
        symlink("target.svg", sandbox.path("plots/dangling.svg")).unwrap();
        symlink("plots/dangling.svg", sandbox.path("link.svg")).unwrap();
        sandbox.run("mpc cart.toml --plot link.svg");
        let (expected, target) =
            (sandbox.read("plots/target.svg"), sandbox.path("plots/target.svg"));
        assert!(expected.starts_with("<svg"));
        fs::set_permissions(&target, PermissionsExt::from_mode(0o600)).unwrap();
        for path in ["link.svg", "hard.svg"] {
            if path == "hard.svg" {
                fs::hard_link(&target, sandbox.path(path)).unwrap();
            }
            fs::write(&target, "stale").unwrap();
            sandbox.run(&format!("mpc cart.toml --plot {path}"));
            assert_eq!(sandbox.read("plots/target.svg"), expected);
            assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
        assert!(sandbox.path("link.svg").is_symlink());
        assert_eq!(fs::read_dir(sandbox.path("plots")).unwrap().count(), 2);
    }

    #[test]
    fn a_link_to_the_input_file_is_refused() {
        let sandbox = Sandbox::with_file("cart.toml", CART);
        symlink("cart.toml", sandbox.path("symbolic.svg")).unwrap();
        fs::hard_link(sandbox.path("cart.toml"), sandbox.path("hard.svg")).unwrap();
        symlink("loop.svg", sandbox.path("loop.svg")).unwrap();
        for path in ["symbolic.svg", "hard.svg", "loop.svg"] {
            sandbox.assert_refused(&format!("mpc cart.toml --plot {path}"), &[]);
        }
        assert_eq!(sandbox.read("cart.toml"), CART);
    }

    #[test]
    fn a_fifo_is_written_through() {
        let sandbox = Sandbox::with_file("cart.toml", CART);
        let fifo = sandbox.path("fifo.svg");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let reader = std::thread::spawn(move || fs::read_to_string(fifo).unwrap());
        sandbox.run("mpc cart.toml --plot fifo.svg");
        assert!(sandbox.path("fifo.svg").metadata().unwrap().file_type().is_fifo());
        assert!(reader.join().unwrap().ends_with("</svg>\n"));
    }
}
