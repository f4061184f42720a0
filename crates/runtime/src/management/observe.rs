//! Live reads of the management cluster.

use unmoor_api::keys;
use unmoor_core::{Key, Kind, Object, Read, Scope};

use super::{Management, collection, path};
use crate::request::{Failure, JSON, METADATA, encode};

impl Management {
    pub async fn get(&self, kind: Kind, key: &Key) -> Read<Object> {
        let accept = if matches!(kind, Kind::Namespace | Kind::Crd) { METADATA } else { JSON };
        match self.server.get(&path(kind, key), accept).await {
            Ok(json) => match Object::decode(kind, json) {
                object if object.key() == *key => Read::Present(object),
                _ => Read::Unknown("the answer is about another object".to_owned()),
            },
            Err(failure) if failure.is_absence_of(&key.name) || self.is_unserved(kind, &failure).await => {
                Read::Absent
            }
            Err(failure) => Read::Unknown(failure.to_string()),
        }
    }

    pub async fn list(&self, kind: Kind, scope: &Scope) -> Result<Vec<Object>, String> {
        let selector = match (scope, kind) {
            (Scope::Namespace(_), _) => "labelSelector=".to_owned(),
            (Scope::Cluster(cluster), Kind::Plugin) => {
                format!("fieldSelector={}", encode(&format!("spec.clusterName={}", cluster.name)))
            }
            (Scope::Cluster(cluster), _) => {
                format!("labelSelector={}", encode(&format!("{}={}", keys::CLUSTER, cluster.name)))
            }
        };
        let (path, mut items) = (format!("{}?{selector}", collection(kind, scope.namespace())), Vec::new());
        match self.server.list(&path, JSON, |json| items.push(Object::decode(kind, json))).await {
            Ok(()) => Ok(items),
            Err(failure) if self.is_unserved(kind, &failure).await => Ok(Vec::new()),
            Err(failure) => Err(failure.to_string()),
        }
    }

    /// A bare 404 means that there are no such objects only if their CRD is confirmed absent.
    async fn is_unserved(&self, kind: Kind, failure: &Failure) -> bool {
        let Some(crd) = kind.crd().filter(|_| failure.code() == Some(404)) else { return false };
        self.server
            .get(&path(Kind::Crd, &crd), METADATA)
            .await
            .is_err_and(|failure| failure.is_absence_of(&crd.name))
    }
}
