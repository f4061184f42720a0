//! `unmoor add`, which registers a cluster from a kubeconfig file.

use serde_json::json;
use unmoor_api::Mode;
use unmoor_controllers::Kind::{Cluster, Secret};
use unmoor_ops::add::{self, Login, NewCluster};

use crate::model::expect::State::Ready;
use crate::model::expect::assert_has;
use crate::model::{KUBECONFIG, NAMESPACE, World, key};

fn login(kubeconfig: &str, context: Option<&str>) -> Result<Login, String> {
    Login::new(kubeconfig.as_bytes(), context, |path| {
        if path == "/missing" { Err("it is missing".into()) } else { Ok(b"from-file\n".to_vec()) }
    })
}

fn new_cluster(name: &str, label: &str, value: &str) -> Result<NewCluster, String> {
    NewCluster::new(key(Cluster, name), [(label.to_owned(), value.to_owned())].into(), Mode::Offboard)
}

#[test]
fn the_files_that_a_kubeconfig_names_are_read_and_what_the_controller_cannot_use_is_refused() {
    let found =
        |token: Option<&str>, authority_bytes: Option<usize>| json!({ "Ok": [token, authority_bytes] });
    let refused = |message: &str| json!({ "Err": message });
    #[rustfmt::skip]
    let cases = [
        ("token: hunter2", "tokenFile: /token, extensions: [a]", None, found(Some("from-file"), None)),
        ("token: hunter2", "token: inline, tokenFile: /missing, client-key: ''", None, found(Some("inline"), None)),
        ("server:", "certificate-authority-data: '', certificate-authority: /ca, server:", Some("edge"), found(Some("hunter2"), Some(10))),
        ("current-context: edge", "current-context: ''", None, found(Some("hunter2"), None)),
        ("https", "http", None, found(None, None)),
        ("token: hunter2", "tokenFile: /missing", None, refused("it is missing")),
        ("token: hunter2", "exec: {command: aws}", None, refused("it uses exec...add --service-account...")),
        ("", "", Some("other"), refused("it has no such context; give --from-context one of: edge")),
        ("users: [", "users: [[", None, refused("line 5 is not valid YAML")),
    ];
    for (from, to, context, expected) in cases {
        let credentials =
            login(&KUBECONFIG.replacen(from, to, 1), context).and_then(|login| login.credentials());
        assert_has(credentials.map(|it| (it.token, it.authority.map(|bytes| bytes.len()))), expected);
    }
}

#[test]
fn a_bad_name_or_label_is_refused() {
    for (name, label, value, refusal) in [
        ("New", "a", "b", r#""New" cannot be the name of a cluster..."#),
        ("new", "a b", "b", r#""a b" with the value "b" cannot be a label"#),
        ("new", "a", "-b", "...cannot be a label"),
        ("new", "a", &"b".repeat(64), "...cannot be a label"),
    ] {
        assert_has(new_cluster(name, label, value).err(), json!(refusal));
    }
}

#[test]
fn a_cluster_is_added_once_and_its_secret_is_never_replaced() {
    let (new, login) = (new_cluster("new", "env", "prod").unwrap(), login(KUBECONFIG, None).unwrap());
    let cluster = json!({
        "kind": "WorkloadCluster",
        "metadata": { "name": "new", "namespace": NAMESPACE, "labels": { "env": "prod" }, "annotations": { "unmoor.dev/identity": "first-new" } },
        "spec": { "deletionPolicy": "Offboard", "kubeConfig": { "secretRef": { "name": "new-kubeconfig" } } },
    });
    let secret =
        json!({ "kind": "Secret", "metadata": { "name": "new-kubeconfig", "namespace": NAMESPACE } });
    assert_has(new.objects(&login, "first-new"), json!([secret, cluster]));

    let mut w = World::empty();
    w.ask(|cx| add::ensure_name_is_free(cx, &new)).unwrap();
    w.when(|w| w.ask(|cx| add::create(cx, &new, &login, "first-new")).unwrap());
    w.expect(Cluster, "new").has(cluster).is(Ready, "Connected", "The API server answers");
    assert_has(
        w.ask(|cx| add::ensure_name_is_free(cx, &new)).err(),
        json!("cluster fleet/new exists already; choose another name"),
    );
    let again = w.ask(|cx| add::create(cx, &new, &login.with_token("other"), "first"));
    assert_has(again.err(), json!("Secret fleet/new-kubeconfig exists and holds something else..."));

    // The Secret outlives its cluster, and the error's advice is to delete it.
    w.when_deleted(Cluster, "new").expect(Cluster, "new").is_gone();
    let add_again =
        |w: &mut World| w.ask(|cx| add::create(cx, &new, &login.with_token("other"), "first-new"));
    assert_has(add_again(&mut w).err(), json!("Secret ...or delete it if nothing uses it"));
    w.when_deleted(Secret, "new-kubeconfig").when(|w| add_again(w).unwrap());
    w.expect(Cluster, "new").is(Ready, "Connected", "The API server answers");
}
