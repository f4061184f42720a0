//! What a drain reads of a workload cluster: the objects behind which a cloud bills for something.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::object::Meta;
use super::resource::Resource;
use super::write::Write;

/// A kind of the core group that a drain lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`CargoKind::resource` spells each one out")]
pub enum CargoKind {
    Service,
    Claim,
    Volume,
    Pod,
}

/// The little that is kept of one object.
#[derive(Clone, Debug)]
pub struct Cargo {
    pub(crate) metadata: ObjectMeta,
    pub(crate) detail: Detail,
}

#[derive(Clone, Debug)]
pub(crate) enum Detail {
    LoadBalancer { addresses: Vec<String> },
    Claim,
    Volume { claim_uid: String, handle: Option<String>, goes_with_claim: bool },
    Pod { claims: Vec<String> },
}

impl Meta for Cargo {
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Cargo {
    pub(crate) fn deletion(&self, kind: CargoKind) -> Write {
        Write::delete_from(&kind.resource(), self)
    }
}

impl CargoKind {
    /// Where its objects are kept.
    pub fn resource(self) -> Resource {
        let (kind, plural) = match self {
            Self::Service => ("Service", "services"),
            Self::Claim => ("PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Volume => ("PersistentVolume", "persistentvolumes"),
            Self::Pod => ("Pod", "pods"),
        };
        Resource { namespaced: self != Self::Volume, ..Resource::namespaced("", "v1", kind, plural) }
    }

    /// `None` for an object that is no concern of a drain.
    pub fn decode(self, object: &Value) -> Option<Cargo> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let each = |value: &'_ Value| value.as_array().cloned().unwrap_or_default().into_iter();
        let (spec, name) = (&object["spec"], object["metadata"]["name"].as_str()?);
        let detail = match self {
            Self::Service if spec["type"] != "LoadBalancer" => return None,
            Self::Service => {
                let ingress = each(&object["status"]["loadBalancer"]["ingress"]);
                Detail::LoadBalancer {
                    addresses: ingress.filter_map(|at| text(&at["hostname"]).or(text(&at["ip"]))).collect(),
                }
            }
            Self::Claim => Detail::Claim,
            Self::Volume => {
                let sources = || spec.as_object().into_iter().flat_map(|fields| fields.values());
                let fields = ["volumeHandle", "volumeID", "pdName", "diskURI", "volumePath", "path"];
                Detail::Volume {
                    claim_uid: text(&spec["claimRef"]["uid"])?,
                    handle: fields.iter().find_map(|field| sources().find_map(|source| text(&source[field]))),
                    goes_with_claim: spec["persistentVolumeReclaimPolicy"] == "Delete",
                }
            }
            Self::Pod => {
                let claim = |volume: Value| match volume.get("ephemeral") {
                    Some(_) => Some(format!("{name}-{}", volume["name"].as_str()?)),
                    None => text(&volume["persistentVolumeClaim"]["claimName"]),
                };
                let claims: Vec<String> = each(&spec["volumes"]).filter_map(claim).collect();
                // A Pod that has no node mounts nothing, and holds no claim.
                (!claims.is_empty() && spec["nodeName"].is_string()).then_some(Detail::Pod { claims })?
            }
        };
        let metadata = ObjectMeta::deserialize(&object["metadata"]).ok()?;
        Some(Cargo {
            metadata: ObjectMeta { labels: None, annotations: None, managed_fields: None, ..metadata },
            detail,
        })
    }
}
