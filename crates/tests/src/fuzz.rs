//! Damaged input for everything that is parsed or rendered, under a cap on memory. `PROPTEST_CASES` says how much.

use jiff::Timestamp;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use unmoor_api::flux::InventoryEntry;
use unmoor_controllers::flux::placement::ReleaseId;
use unmoor_controllers::template::{TemplateEngine, variable};
use unmoor_controllers::workload::kubeconfig;
use unmoor_controllers::{Kind, parse_selector, residue};
use unmoor_ops::add::Login;
use unmoor_ops::plan::Files;
use unmoor_ops::sweep::{Sweep, SweepTarget};

use crate::model::policy_file;
use crate::model::{CLUSTER, KUBECONFIG, World, items};
use crate::teardown::steps::refusal;
use crate::{capped, seeded};

/// Fragments that mean something to one of the parsers.
const SPLINTERS: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ":",
    ": ",
    ",",
    "- ",
    "\n",
    "\r\n",
    "\n---\n",
    "  ",
    "\t",
    "#",
    "'",
    "\"",
    "\\",
    "&a ",
    "*a",
    "<<: ",
    "!!binary ",
    "? ",
    "|",
    ">",
    "~",
    "null",
    "true",
    "-1",
    "1e999",
    "99999999999999999999",
    "\0",
    "\u{1b}[2J",
    "\u{feff}",
    "é",
    "\u{1f4a5}",
    "{{",
    "}}",
    "{%",
    "%}",
    "{#",
    ".",
    "..",
    "/",
    "_",
    "__",
    "%",
    "=",
    "!=",
    " in ",
    " if ",
    " else ",
    " // 0",
    " % 0",
    "[::-1]",
    "[-9:]",
    "+",
    "*",
    "['",
    "']",
];

/// One of the samples, with up to five pieces cut out, put in, repeated or flipped.
fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = Vec<u8>> {
    (select(samples), vec((any::<Index>(), 0..12usize, 0..8u8, select(SPLINTERS), any::<u8>()), 0..6))
        .prop_map(|(sample, wounds)| {
            let mut bytes = sample.as_bytes().to_vec();
            for (at, length, manner, splinter, byte) in wounds {
                let start = at.index(bytes.len() + 1);
                let cut = start..(start + length).min(bytes.len());
                match manner {
                    0 => drop(bytes.drain(cut)),
                    1 => drop(bytes.splice(start..start, [byte])),
                    2 => drop(bytes.splice(start..start, bytes[cut].repeat(usize::from(byte) / 8))),
                    3 => drop(bytes.splice(start..start, splinter.repeat(byte.into()).into_bytes())),
                    4 => drop(bytes.splice(cut, splinter.bytes())),
                    _ => drop(bytes.splice(start..start, splinter.bytes())),
                }
            }
            bytes
        })
}

fn damaged_text(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    damaged(samples).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn fuzz<S: Strategy>(name: &str, cases: u32, input: S, check: impl Fn(S::Value)) {
    capped(&format!("fuzz::{name}"), || {
        // A wider search keeps the proportions, since a case of one target costs a hundred of another.
        let scale =
            std::env::var("PROPTEST_CASES").map_or(1, |wanted| wanted.parse::<u32>().unwrap().div_ceil(500));
        let config = proptest::test_runner::Config { cases: cases * scale, ..seeded(cases) };
        let passes = |input| {
            check(input);
            Ok(())
        };
        TestRunner::new(config).run(&input, passes).unwrap();
    });
}

#[track_caller]
fn is_one_line(message: &str) {
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

#[test]
fn kubeconfigs() {
    fuzz("kubeconfigs", 500, damaged(&[KUBECONFIG]), |bytes| {
        let parsed = kubeconfig::parse(&bytes);
        if let Some(plain) = parsed.as_ref().ok().filter(|it| it.server.scheme_str() != Some("https")) {
            assert!(plain.token.is_none() && plain.basic.is_none() && plain.certificate.is_none());
        }
        let said = parsed.map_or_else(|error| error.to_string(), |credentials| format!("{credentials:?}"));
        assert!(!said.contains("hunter2") && !said.contains("example.org"), "{said}");
        is_one_line(&said);
        _ = Login::new(&bytes, None, |_| Err("unread".to_owned())).map(|login| login.credentials());
    });
}

const POLICY: &str = r#"
apiVersion: unmoor.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: p}
spec:
  steps:
    - name: one
      match: {kind: Widget, namePattern: "{{ cluster.name }}-[0-9]+", fields: {"spec.rules[0].host": a}}
      requireAbsent:
        - {kind: Widget, selector: {matchLabels: {app: "{{ cluster.name }}"}}}
      timeout: 1m30s
      afterTimeout: {removeFinalizers: [example.org/slow]}
"#;

#[test]
fn policy_files() {
    fuzz("policy_files", 500, damaged(&[POLICY]), |bytes| {
        refusal(&bytes).iter().for_each(|said| is_one_line(said))
    });
}

const PRESET: &str = r#"
apiVersion: unmoor.dev/v1alpha1
kind: PluginPreset
metadata: {name: dns, labels: {a: b}}
spec:
  clusterSelector: {matchLabels: {env: prod}}
  template:
    spec: {targetNamespace: dns, values: {a: [1]}}
"#;

#[test]
fn manifests() {
    fuzz("manifests", 100, damaged(&[PRESET]), |bytes| {
        assert!(
            Files::default().add("file", &bytes, "fleet").err().is_none_or(|said| said.starts_with("file"))
        );
    });
}

#[test]
fn templates() {
    const SAMPLES: &[&str] = &[
        "{{ cluster.name | upper | replace('E', 'ee') }}-{{ cluster['labels'].env | default('none') }}",
        "{% if cluster.size + 1 > 2 and 'e' in cluster.name %}{{ cluster.name[1:3] ~ cluster.list[0] }}{% else %}b{% endif %}",
        "{% raw %}{{ $a }}{% endraw %}{# note #}{{ cluster.size / 2 - 1 }}",
    ];
    let variables = variable(
        &json!({ "cluster": { "name": "edge", "size": 3, "list": ["a"], "labels": { "env": "hunter2" } } }),
    );
    fuzz("templates", 500, damaged_text(SAMPLES), |source| {
        match TemplateEngine::new(Some).compile(&source).and_then(|compiled| compiled.render(&variables)) {
            Ok(text) => assert!(text.len() <= 16 << 10),
            Err(fault) => assert!(!fault.to_string().contains("hunter2")),
        }
    });
}

#[test]
fn selectors() {
    fuzz("selectors", 500, damaged_text(&["env=prod,tier!=edge,zone in (a,b),a.b/gpu,!legacy"]), |text| {
        match parse_selector(&text) {
            Ok(selector) => {
                assert!(selector.match_expressions.iter().all(|wanted| text.contains(&wanted.key)))
            }
            Err(said) => is_one_line(&said),
        }
    });
}

#[test]
fn field_paths() {
    let start = World::empty();
    let target = SweepTarget {
        namespace: "fleet".into(),
        cluster: CLUSTER.into(),
        kubeconfig_secret: None,
        vars: Default::default(),
    };
    let segments = vec("[a-z~/.\\[ é0-9-]{1,6}", 1..4);
    fuzz(
        "field_paths",
        200,
        (segments, damaged_text(&["spec.rules[0].host", "metadata.annotations['a.b/c']"])),
        |(segments, junk)| {
            let policy = |path: &str| {
                policy_file(vec![
                    json!({ "name": "a", "match": { "kind": "Widget", "fields": { path: "it" } } }),
                ])
            };
            refusal(policy(&junk).as_bytes()).iter().for_each(|said| is_one_line(said));
            // Any keys at all can be written down, and the path then finds the object that has them.
            let (mut world, path) = (
                start.clone(),
                format!("spec{}", segments.iter().map(|it| format!("['{it}']")).collect::<String>()),
            );
            world.create(
                Kind::Other,
                "meant",
                json!({ "spec": segments.iter().rfold(json!("it"), |inner, key| json!({ key: inner })) }),
            );
            world.create(Kind::Other, "other", json!({ "spec": { "": "it" } }));
            let sweep = Sweep::new(policy(&path).as_bytes(), &target, Timestamp::MAX).unwrap();
            assert_eq!(world.ask(|cx| sweep.preview(cx)).unwrap()[0].matches, ["Widget/meant"]);
        },
    );
}

#[test]
fn inventories() {
    let release = ReleaseId { storage_namespace: "dns".into(), name: "dns".into(), service_account: None };
    fuzz(
        "inventories",
        500,
        damaged_text(&["dns_a_apps_Deployment", "_system__dns_rbac.authorization.k8s.io_ClusterRole"]),
        |id| {
            // An entry that is not understood is still residue, and its remedy is safe to paste.
            let suspects = residue::release::expected_gone(
                &release,
                &[],
                Some(&[InventoryEntry { id, v: "v1".into() }]),
                "it is left",
            );
            assert_eq!(suspects.len(), 2);
            is_one_line(&suspects[1].remedy);
        },
    );
}

/// Every place in a value, as a JSON pointer.
fn pointers(value: &Value, at: String) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(name, field)| (name.clone(), field));
    let children =
        fields.chain(items(value).iter().enumerate().map(|(index, item)| (index.to_string(), item)));
    children.flat_map(|(name, child)| pointers(child, format!("{at}/{name}"))).chain([at.clone()]).collect()
}

#[test]
fn flux_statuses() {
    let start = World::dns(json!({}));
    let odd = prop_oneof![
        select(vec![
            json!(null),
            json!([]),
            json!({}),
            json!([null]),
            json!(true),
            json!(-1),
            json!(i64::MAX),
            json!(u64::MAX),
            json!(0.5)
        ]),
        damaged_text(&["True", "UninstallFailed", "addons_dns__ConfigMap", "9999-12-31T23:59:59Z"])
            .prop_map(Value::from),
    ];
    fuzz("flux_statuses", 25, vec((any::<Index>(), odd), 1..4), |changes| {
        let (mut world, mut status) = (start.clone(), start.at(Kind::HelmRelease, "dns")["status"].clone());
        for (place, value) in changes {
            let pointer = place.get(&pointers(&status, String::new())).clone();
            *status.pointer_mut(&pointer).unwrap() = value;
        }
        world.flux_runs = false;
        world.edit(Kind::HelmRelease, "dns", json!({ "status": null }));
        world.edit(Kind::HelmRelease, "dns", json!({ "status": status }));
        world.settle();
        world.delete(Kind::Plugin, "dns");
        world.settle();
        assert!(world.get(Kind::Plugin, "dns").is_some());
        // Flux removes its finalizer without an uninstall. Whatever its status said, the verdict is never Clean.
        world.hold(Kind::HelmRelease, "dns", &[]);
        world.wait(300);
        assert!(!["Uninstalled", "NeverInstalled"].contains(&&*world.outcome("dns")), "{status}");
        is_one_line(world.published.last().map_or("none", |(_, event)| &event.note));
    });
}
