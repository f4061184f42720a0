//! Where a server keeps a kind.

use serde_json::Value;
use unmoor_core::{GroupKind, Resource};

use crate::request::{Failure, JSON, Server, api_root};

/// `None` means that the server confirms that it serves the kind in no version.
pub(crate) async fn discover(server: &Server, wanted: &GroupKind) -> Result<Option<Resource>, Failure> {
    let list = async |path: String, field: &str| match server.get(&path, JSON).await?[field].take() {
        Value::Array(items) => Ok(items),
        _ => Err(Failure::Garbled),
    };
    let GroupKind { group, kind } = wanted.clone();
    // A 404 for the group itself could come from a proxy, so the list of groups is asked. It puts the
    // preferred version first.
    let versions: Vec<String> = if group.is_empty() {
        vec!["v1".to_owned()]
    } else {
        let groups = list("/apis".to_owned(), "groups").await?;
        let served =
            groups.iter().filter(|served| served["name"] == group).filter_map(|g| g["versions"].as_array());
        served.flatten().filter_map(|version| version["version"].as_str().map(str::to_owned)).collect()
    };
    for version in versions {
        for resource in list(api_root(&group, &version), "resources").await? {
            if let Some(plural) =
                resource["name"].as_str().filter(|name| resource["kind"] == kind && !name.contains('/'))
            {
                let namespaced = resource["namespaced"] == true;
                return Ok(Some(Resource { group, version, kind, plural: plural.to_owned(), namespaced }));
            }
        }
    }
    Ok(None)
}
