//! Builds the two files that go into targets: the agent, and the hooks that `retake cc` links.
//!
//! The agent is compiled by a direct call of rustc. As a crate of its own it would need a Cargo.toml in a
//! subfolder, which `cargo package` leaves out.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let rustc = env::var_os("RUSTC").expect("cargo sets RUSTC");

    // Under `cargo clippy` the wrapper is clippy-driver, so the agent is linted with everything else.
    let mut agent = match env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty()) {
        Some(wrapper) => {
            let mut command = Command::new(wrapper);
            command.arg(rustc);
            command
        }
        None => Command::new(rustc),
    };
    agent.args(["src/inside/mod.rs", "--crate-name=retake_agent", "--crate-type=cdylib", "--edition=2024"]);
    agent.arg("--cfg=inside");
    agent.args(["-Copt-level=3", "-Cpanic=abort", "-Clto", "-Cforce-unwind-tables", "-Cstrip=debuginfo"]);
    // Starting first lets the agent catch calls from other libraries' constructors.
    agent.args(["-Clink-arg=-Wl,-z,initfirst,-z,now,-z,defs,-Bsymbolic", "-lgcc_s", "-lc"]);
    run(agent.arg("-o").arg(out.join("agent.so")));

    run(Command::new("cc").args(["-c", "src/hooks.s", "-o"]).arg(out.join("hooks.o")));
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}
