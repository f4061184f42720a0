//! One item of a live list. Decoding is most of a list's cost, and the cache has nearly every item decoded already.

use serde::Deserialize;
use unmoor_controllers::{CacheView, Kind, Meta, Object};
use unmoor_engine::Key;

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    metadata: Version<'a>,
}

/// What names one state of one object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
    resource_version: &'a str,
}

/// Returns the cached object if that has the item's UID and resourceVersion, and otherwise decodes the item.
pub(super) fn decode(kind: Kind, item: &str, cache: Option<&impl CacheView>) -> serde_json::Result<Object> {
    // These kinds have long lists, and are listed in the version in which they are watched.
    let cache = cache.filter(|_| matches!(kind, Kind::Cluster | Kind::Plugin | Kind::HelmRelease));
    match cache.and_then(|cache| cached(kind, item, cache)) {
        Some(object) => Ok(object),
        None => serde_json::from_str(item).map(|json| Object::decode(kind, json)),
    }
}

fn cached(kind: Kind, item: &str, cache: &impl CacheView) -> Option<Object> {
    let Version { namespace, name, uid, resource_version } =
        serde_json::from_str::<Item>(item).ok()?.metadata;
    let key = Key::new(namespace, name);
    // `get` may decode, so an object that has changed is ruled out before it. The watch may write between the two.
    cache.revision(kind, &key).filter(|cached| resource_version.parse() == Ok(*cached))?;
    cache
        .get(kind, &key)
        .filter(|it| it.uid() == uid && it.metadata().resource_version.as_deref() == Some(resource_version))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_same_state_of_the_same_object_is_taken_from_the_cache() {
        let plugin = |name, uid, version, from| {
            let labels = json!({ "from": from });
            json!({ "metadata": { "namespace": "fleet", "name": name, "uid": uid, "resourceVersion": version, "labels": labels } })
        };
        let known = Object::decode(Kind::Plugin, plugin("a", "1", "7", "cache"));
        let cache = BTreeMap::from([((Kind::Plugin, known.key()), known)]);
        for (name, uid, version, from) in [
            ("a", "1", "7", "cache"),
            ("a", "1", "8", "list"),
            ("a", "1", "6", "list"),
            ("a", "2", "7", "list"),
            ("b", "1", "7", "list"),
        ] {
            let item = plugin(name, uid, version, "list").to_string();
            let object = decode(Kind::Plugin, &item, Some(&cache)).unwrap();
            assert_eq!(object.label("from"), Some(from), "{item}");
        }
    }
}
