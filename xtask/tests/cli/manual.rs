//! The commands of the README and the manual run as they stand.

use std::path::Path;
use std::process::Command;

use crate::support::{Sandbox, get_docs_directory};

/// Builds, timings and whole experiments take too long for a test.
fn is_slow(line: &str) -> bool {
    line.contains("cargo ")
        || line.contains("trimtab bench")
        || (line.contains("reproduce") && !line.contains("--small"))
}

#[test]
fn shell_blocks_run() {
    let pages = std::fs::read_dir(get_docs_directory()).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let programs = Path::new(env!("CARGO_BIN_EXE_trimtab")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for page in pages.chain([get_docs_directory().join("../README.md")]) {
        let (text, sandbox) = (std::fs::read_to_string(&page).unwrap(), Sandbox::new());
        std::os::unix::fs::symlink(get_docs_directory(), sandbox.path("docs")).unwrap();
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let lines: Vec<_> = blocks.flat_map(str::lines).filter(|line| !is_slow(line)).collect();
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-ec", &lines.join("\n")])
            .current_dir(sandbox.path(""))
            .env("PATH", &path)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}: {}",
            page.display(),
            String::from_utf8_lossy(&output.stderr)
        );
        commands += lines.len();
    }
    assert!(commands > 10);
}
