//! The files of `plan -f`.

use serde_json::{Value, json};
use unmoor_ops::plan::Files;

use crate::model::merge;

fn refusal(text: &str) -> String {
    Files::default().add("f", text.as_bytes(), "fleet").err().unwrap_or_default()
}

fn manifest(kind: &str, spec: Value) -> String {
    json!({ "apiVersion": "unmoor.dev/v1alpha1", "kind": kind, "metadata": { "name": "a" }, "spec": spec })
        .to_string()
}

#[test]
fn a_value_of_the_wrong_type_is_named() {
    for (patch, words) in [
        (json!({ "kubeConfig": "a" }), "spec.kubeConfig must be of the type object"),
        (json!({ "drain": "Volumes" }), "spec.drain must be of the type array"),
        (json!({ "drain": ["Disks"] }), "spec.drain must be one of"),
        (json!({ "probeInterval": 60 }), "spec.probeInterval must be of the type string"),
    ] {
        let mut spec = json!({ "kubeConfig": { "secretRef": { "name": "a" } } });
        merge(&mut spec, patch);
        let said = refusal(&manifest("WorkloadCluster", spec));
        assert!(said.contains(words), "{said}");
    }
    let said = refusal(&manifest("PluginPreset", json!({ "removal": { "maxUnapproved": "5" } })));
    assert!(said.contains("spec.removal.maxUnapproved must be of the type integer"), "{said}");
}

#[test]
fn a_document_has_its_own_lines_and_namespace() {
    let cluster = |namespace: &str| {
        format!(
            "apiVersion: unmoor.dev/v1alpha1\nkind: WorkloadCluster\nmetadata: {{name: a, namespace: '{namespace}'}}\n"
        )
    };
    let text = [cluster("other"), cluster(""), cluster("fleet")].join("--- # next\n");
    assert_eq!(refusal(&text), "f:10: WorkloadCluster fleet/a is also at f:6");
}

#[test]
fn a_name_is_limited_as_a_whole_and_not_in_its_parts() {
    for (name, is_refused) in [("a".repeat(253), false), ("a".repeat(254), true), ("a..b".to_owned(), true)] {
        let text =
            format!("apiVersion: unmoor.dev/v1alpha1\nkind: WorkloadCluster\nmetadata: {{name: {name}}}\n");
        assert_eq!(refusal(&text).contains("at most 253 characters"), is_refused, "{name}");
    }
}
