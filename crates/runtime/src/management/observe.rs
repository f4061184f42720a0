//! Live reads of the management cluster.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde_json::json;
use unmoor_controllers::{Answer, Kind, Object, Observed, Query, RemoteQuery, Viewpoint};
use unmoor_engine::{GroupKind, Key, Read, RequestError, Resource, Selection};

use super::list::Source;
use super::{AT_ONCE, Management};
use crate::client::discovery::{api_resources, discover_all};
use crate::client::inspect::inspect;
use crate::client::{ApiError, Detail};

impl Management {
    pub async fn observe(&self, queries: Vec<Query>, observed: &mut Observed) {
        // The reads as one ServiceAccount go together, so that they share their discovery and their lists.
        let mut by_account = BTreeMap::<Key, Vec<RemoteQuery>>::new();
        for query in &queries {
            if let Query::InspectAs(account, query) = query {
                by_account.entry(account.clone()).or_default().push(query.clone());
            }
        }
        for (account, queries) in by_account {
            let learn = |query, answer| {
                observed.workload.inspected(Viewpoint::Account(account.clone()), query, answer)
            };
            Box::pin(inspect(&self.server.as_account(&account), &queries, learn)).await;
        }
        // A conflict may mean that the cache is wrong, as after a restore of etcd, so only the server answers from then on.
        let source = if observed.has_conflicted() { Source::Server } else { Source::ServerOrBarrier };
        let mut answers =
            stream::iter(queries).map(|query| self.answer(query, source)).buffer_unordered(AT_ONCE);
        while let Some(answer) = answers.next().await {
            answer.into_iter().for_each(|answer| observed.learn(answer));
        }
    }

    async fn answer(&self, query: Query, source: Source) -> Option<Answer> {
        Some(match query {
            Query::Get(kind, key) => Answer::Get(kind, key.clone(), self.get(kind, &key).await),
            Query::CachedGet(kind, key) => Answer::CachedGet(kind, key.clone(), self.get(kind, &key).await),
            Query::List(kind, scope) => {
                Answer::List(kind, scope.clone(), self.list(kind, &scope, source).await)
            }
            Query::CachedList(kind, scope) => {
                Answer::CachedList(kind, scope.clone(), self.list(kind, &scope, Source::ServersCache).await)
            }
            Query::ApiResources => {
                Answer::ApiResources(api_resources(&self.server).await.map_err(RequestError::from))
            }
            Query::Discover(kind) => {
                let found = discover_all(&self.server, std::iter::once(&kind)).await.remove(&kind);
                Answer::Discover(
                    kind,
                    found.map_or(Read::Absent, |found| found.map_or_else(Read::Unknown, Read::Present)),
                )
            }
            Query::Select(selection) => {
                Answer::Select(selection.clone(), self.select(&selection).await.map_err(RequestError::from))
            }
            Query::Input(kind, key) => {
                let found = async { self.get_input(&self.locate_input(&kind).await?, &key).await }.await;
                let read = found.into();
                Answer::Input(kind, key, read)
            }
            Query::MayUse(resource, verb) => {
                Answer::MayUse(resource.clone(), verb, self.may_use(&resource, verb).await)
            }
            // Only the controller queues teardowns, and it answers this itself.
            Query::TeardownTurn(_) => Answer::TeardownTurn(Some(crate::clock::now())),
            Query::InspectAs(..) => return None,
        })
    }

    async fn get(&self, kind: Kind, key: &Key) -> Read<Object> {
        let request = self.get_alone(kind, key);
        let found = match kind {
            Kind::Crd | Kind::Namespace => self.objects.read((kind, key.clone()), request).await,
            _ => request.await,
        };
        found.into()
    }

    /// `None` means that the object is confirmed absent.
    async fn get_alone(&self, kind: Kind, key: &Key) -> Result<Option<Object>, RequestError> {
        let only_metadata = matches!(
            kind,
            Kind::ServiceAccount | Kind::Namespace | Kind::Crd | Kind::Machine | Kind::Manifests
        );
        let Some(resource) = self.resource(kind).await? else { return Ok(None) };
        match self.server.get(&resource, key, Detail::whole_if(!only_metadata)).await {
            Ok(json) => match Object::decode(kind, json) {
                object if object.key() == *key => Ok(Some(object)),
                _ => Err("the answer is about another object".into()),
            },
            Err(failure) if failure.is_absence_of(&key.name) || self.is_unserved(kind, &failure).await => {
                Ok(None)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// A bare 404 means that there are no such objects only if their CRD is confirmed absent.
    pub(super) async fn is_unserved(&self, kind: Kind, failure: &ApiError) -> bool {
        let Some(crd) = kind.crd().filter(|_| failure.code() == Some(404)) else { return false };
        self.forget_version(kind);
        let found = self.server.get(&Kind::Crd.resource(), &crd, Detail::Metadata).await;
        found.is_err_and(|failure| failure.is_absence_of(&crd.name))
    }

    /// Where the objects of an input's kind are. Only a namespaced kind can be an input.
    pub async fn locate_input(&self, kind: &GroupKind) -> Result<Resource, RequestError> {
        if kind.group.is_empty() {
            return Ok(Resource::namespaced("", "v1", &kind.kind, &format!("{}s", kind.kind.to_lowercase())));
        }
        let found = discover_all(&self.server, std::iter::once(kind)).await.remove(kind).transpose()?;
        found.filter(|it| it.namespaced).ok_or_else(|| format!("{kind} is not served in namespaces").into())
    }

    /// `None` means that the object is confirmed absent.
    pub async fn get_input(&self, resource: &Resource, key: &Key) -> Result<Option<Object>, RequestError> {
        let selection =
            Selection { name: Some(key.name.clone()), ..Selection::all(resource.clone(), &key.namespace) };
        Ok(self.select(&selection).await?.pop())
    }

    async fn select(&self, selection: &Selection) -> Result<Vec<Object>, ApiError> {
        let Selection { resource, namespace, name, labels, whole, fields } = selection;
        let mut items = Vec::new();
        let mut keep = |json| items.push(Object::decode(Kind::Other, json));
        if let Some(name) = name {
            match self.server.get(resource, &Key::new(namespace, name), Detail::whole_if(*whole)).await {
                Ok(json) if json["metadata"]["name"] == **name => keep(json),
                Ok(_) => return Err(ApiError::Undecodable),
                Err(failure) if failure.is_absence_of(name) => {}
                Err(failure) => return Err(failure),
            }
        } else {
            let params = ListParams::default().labels(labels).fields(fields);
            self.server.list(resource, namespace, params, Detail::whole_if(*whole), keep).await?;
        }
        Ok(items)
    }

    async fn may_use(&self, resource: &Resource, verb: &str) -> Result<bool, RequestError> {
        let attributes = json!({ "group": resource.group, "resource": resource.plural, "verb": verb });
        let review = json!({ "spec": { "resourceAttributes": attributes } });
        let reviews = Resource::cluster_scoped(
            "authorization.k8s.io",
            "v1",
            "SelfSubjectAccessReview",
            "selfsubjectaccessreviews",
        );
        Ok(self.server.create(&reviews, "", &review).await?["status"]["allowed"] == true)
    }
}
