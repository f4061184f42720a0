//! Where a server keeps a kind.

use serde_json::Value;
use unmoor_core::{Catalog, GroupKind, Resource};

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

pub(crate) async fn catalog(server: &Server) -> Result<Catalog, Failure> {
    let groups = server.get("/apis", JSON).await?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let versions = groups["groups"].as_array().ok_or(Failure::Garbled)?.iter().flat_map(|group| {
        group["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|version| (text(&group["name"]), text(&version["version"])))
    });
    let apis = [(String::new(), "v1".to_owned())].into_iter().chain(versions);
    let ask = async |(group, version): (String, String)| {
        (server.get(&api_root(&group, &version), JSON).await, group, version)
    };
    let mut catalog = Catalog::default();
    for (answer, group, version) in futures::future::join_all(apis.map(ask)).await {
        let served = answer
            .map_err(|failure| catalog.failed.push((format!("{group}/{version}"), failure.to_string())));
        for found in served.iter().filter_map(|served| served["resources"].as_array()).flatten() {
            let resource =
                Resource::namespaced(&group, &version, &text(&found["kind"]), &text(&found["name"]));
            // The namespace controller passes over what it cannot delete.
            let allows =
                |verb| found["verbs"].as_array().is_some_and(|verbs| verbs.iter().any(|known| known == verb));
            let is_known = catalog
                .resources
                .iter()
                .any(|known| (&known.group, &known.plural) == (&group, &resource.plural));
            if found["namespaced"] == true && allows("list") && allows("delete") && !is_known {
                catalog.resources.push(resource);
            }
        }
    }
    Ok(catalog)
}
