//! Start-up failures that need no cluster.

use std::net::TcpListener;
use std::process::Command;

/// The exit code and stderr of `unmoor controller` with these flags.
fn controller(flags: &[&str]) -> std::io::Result<(Option<i32>, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unmoor"));
    let ports = ["--health-addr", "--metrics-addr"].into_iter().filter(|flag| !flags.contains(flag));
    command.env_clear().arg("controller").args(ports.map(|flag| format!("{flag}=127.0.0.1:0")));
    let output = command.args(flags).output()?;
    Ok((output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned()))
}

#[test]
fn a_bad_flag_is_named() {
    for flags in [
        ["--concurrent", "0"],
        ["--log-level", "loud"],
        ["--report-ttl", "30d"],
        ["--health-addr", "9440"],
        ["--discover", "rancher"],
        ["--discover-selector", "env=a b"],
        ["--discover-selector", "env=prod"],
    ] {
        let (code, said) = controller(&flags).unwrap();
        assert!(code == Some(2) && said.contains(flags[0]), "{said}");
    }
}

#[test]
fn a_failure_to_start_is_one_line_with_its_remedy() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let broken = format!("{}/broken.kubeconfig", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&broken, "users: [{token: hunter2").unwrap();
    for (flags, words) in [
        (&[][..], "pass --kubeconfig or set KUBECONFIG"),
        (&["--kubeconfig", "missing.yaml"], "missing.yaml"),
        (&["--kubeconfig", &broken], "not a valid kubeconfig"),
        (&["--metrics-addr", &address], "choose another --metrics-addr"),
    ] {
        let (code, said) = controller(flags).unwrap();
        assert!(code == Some(1) && said.contains(words) && said.lines().count() == 1, "{said}");
        assert!(!said.contains("hunter2"));
    }
}
