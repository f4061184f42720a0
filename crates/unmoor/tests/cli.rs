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
        ["--shard", "East!"],
        ["--leader-election-lease-duration", "1s"],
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

fn unmoor(line: &str) -> std::io::Result<(Option<i32>, String, String)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unmoor"));
    let output = command.env_clear().env("KUBECONFIG", "missing.yaml").args(line.split(' ')).output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok((output.status.code(), text(&output.stdout), text(&output.stderr)))
}

#[test]
fn bad_usage_is_named_before_any_connection() {
    for (line, words) in [
        ("delete cluster", "a name is missing"),
        ("delete edge-1", "is not a kind"),
        ("delete namespace fleet", "is not a kind"),
        ("delete cluster edge -l env=prod", "no name"),
        ("delete cluster -l ", "it is empty"),
        ("delete cluster edge -A", "--selector"),
        ("delete cluster ..", "cannot be a name"),
        ("delete plugin dns --policy Destroy", "Uninstall, Purge, Retain"),
        ("drain --yes", "never assumes the current context"),
        ("-n fleet drain --context edge", "takes no namespace"),
        ("why plugin a b", "one object"),
        ("plan -f a.yaml -o mermaid", "draws a deletion"),
        ("-n fleet disengage", "takes no namespace"),
        ("-n fleet controller", "flags of their own"),
        ("add cluster edge --from-kubeconfig missing.yaml", "cannot read missing.yaml"),
    ] {
        let (code, _, said) = unmoor(line).unwrap();
        assert!(code == Some(2) && said.contains(words), "{line}: {said}");
    }
    let (code, _, said) = unmoor("status").unwrap();
    assert!(code == Some(1) && said.contains("missing.yaml") && said.lines().count() == 1, "{said}");
}

#[test]
fn what_needs_no_cluster_is_printed_without_one() {
    let crds: Vec<serde_json::Value> = serde_saphyr::from_multiple(&unmoor("crds").unwrap().1).unwrap();
    assert_eq!(crds, unmoor_api::crds());
    assert_eq!(unmoor("--version").unwrap().1, format!("unmoor {}\n", env!("CARGO_PKG_VERSION")));
    let ask = "COMP_WORDS=(unmoor dis); COMP_CWORD=1; _unmoor unmoor dis unmoor; echo $COMPREPLY";
    let completed = Command::new("bash")
        .args(["-c", &format!("{}\n{ask}", unmoor("completion bash").unwrap().1)])
        .output();
    assert_eq!(completed.unwrap().stdout, b"disengage\n");
}
