//! The commands that clear residue.

use jiff::Timestamp;
use serde_json::{Value, json};
use unmoor_api::ObjectRef;
use unmoor_engine::text::{self, quoted};

use super::{WILDCARD, finalizer_names};

/// Prefixes of the finalizers that Kubernetes removes itself once that is safe. Removing one by hand loses something.
const KUBERNETES_OWN: [&str; 5] =
    ["kubernetes.io/", "service.kubernetes.io/", "customresourcecleanup.", "foregroundDeletion", "orphan"];

/// The JSON patch that removes these finalizers, and fails if they have changed. `None` if one is Kubernetes' own.
pub fn strip(finalizers: &[String]) -> Option<Value> {
    let is_kubernetes_own = |name: &String| KUBERNETES_OWN.iter().any(|own| name.starts_with(own));
    (!finalizers.iter().any(is_kubernetes_own)).then(|| {
        json!([
            { "op": "test", "path": "/metadata/finalizers", "value": finalizers },
            { "op": "remove", "path": "/metadata/finalizers" },
        ])
    })
}

/// The kubectl command that applies `verb` to the object.
pub(crate) fn kubectl(verb: &str, ObjectRef { api_group, kind, namespace, name }: &ObjectRef) -> String {
    let namespace = if namespace.is_empty() { String::new() } else { format!(" -n {}", quoted(namespace)) };
    let resource = format!("{}.{api_group}", kind.to_lowercase());
    let name = if name == WILDCARD { String::new() } else { format!("/{name}") };
    format!("kubectl{namespace} {verb} {}", quoted(&format!("{}{name}", resource.trim_end_matches('.'))))
}

/// A phrase that ends in the command which deletes the object, and removes `finalizers` if a person safely can.
pub fn clear(object: &ObjectRef, finalizers: &[String], suspend_first: bool) -> String {
    let patch = kubectl("patch", object);
    let suspend = format!(r#"{patch} --type=merge -p '{{"spec":{{"suspend":true}}}}' && "#);
    let delete = format!("{}{}", if suspend_first { &suspend } else { "" }, kubectl("delete", object));
    // Finalizers that are too many or too long for a report's `heldBy` are left out of the remedy too.
    if finalizers.is_empty() || finalizer_names(finalizers) != finalizers {
        return format!("run: {delete}");
    }
    let names = text::tidy(&finalizers.join(", "), 200);
    let Some(operations) = strip(finalizers) else {
        return format!("mend whatever keeps Kubernetes from taking off {names}, and run: {delete}");
    };
    format!(
        "mend the controller behind {names}, or skip its clean-up with: {delete} --wait=false && {patch} --type=json -p {}",
        quoted(&operations.to_string())
    )
}

/// The same for a Pod that only its kubelet holds. A forced deletion stops no container, so it comes second.
pub(crate) fn clear_terminating_pod(pod: &ObjectRef, grace_ends: Timestamp) -> String {
    let delete = kubectl("delete", pod);
    format!(
        "it has until {grace_ends} to stop. After that, bring its node back, or if that is off for good, run: {delete} --force"
    )
}
