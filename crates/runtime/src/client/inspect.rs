//! Reads the cluster that a Helm release is on. Of most objects only the metadata is asked for, so the only Secrets
//! whose data arrives are Helm's records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde_json::Value;
use tokio::sync::Semaphore;
use unmoor_api::ObjectRef;
use unmoor_controllers::{Kind, Listing, LiveObject, Meta, Object, RemoteAnswer, RemoteQuery, Revision};
use unmoor_engine::{GroupKind, Key, RequestError, Resource};

use super::discovery::{api_resources, discover_all};
use super::error::ApiError;
use super::server::{Detail, Server};

const AT_ONCE: usize = 8;
/// For this many objects of one kind and namespace, one list is cheaper than a read of each.
const WORTH_A_LIST: usize = 8;
/// A CRD can be a megabyte, so a page of whole objects holds few.
const PAGE_OF_WHOLE_OBJECTS: u32 = 20;
/// A bound on what is kept of one list, because the server is not trusted to end it.
const MOST_SELECTED_BYTES: usize = 16 << 20;

/// Decoding one of Helm's records takes a core and many megabytes, so the whole process decodes two at a time.
static DECODERS: Semaphore = Semaphore::const_new(2);

type Answers = Vec<(RemoteQuery, RemoteAnswer)>;

/// One request, or one list of several pages.
enum Job {
    Get(Arc<Resource>, ObjectRef),
    /// Objects of one namespace, to pick from its list.
    Pick(Arc<Resource>, String, Vec<ObjectRef>),
    List(Resource, String, String),
    Select(GroupKind, String, bool),
    Revision(Key),
    ApiResources,
}

/// Hands each answer over as it comes, so that none is lost if the rest are given up.
pub(crate) async fn inspect(
    server: &Server,
    queries: &[RemoteQuery],
    mut found: impl FnMut(RemoteQuery, RemoteAnswer),
) {
    let jobs = plan(server, queries, &mut found).await;
    let inspector = Inspector { server, timeouts: AtomicUsize::new(0) };
    let mut answers = stream::iter(jobs).map(|job| inspector.run(job)).buffer_unordered(AT_ONCE);
    while let Some(answers) = answers.next().await {
        answers.into_iter().for_each(|(query, answer)| found(query, answer));
    }
}

/// Answers what discovery alone can, and groups the rest.
async fn plan(
    server: &Server,
    queries: &[RemoteQuery],
    found: &mut impl FnMut(RemoteQuery, RemoteAnswer),
) -> Vec<Job> {
    let (mut jobs, mut by_kind) = (Vec::new(), BTreeMap::<GroupKind, Vec<ObjectRef>>::new());
    for query in queries.iter().collect::<BTreeSet<_>>() {
        match query {
            RemoteQuery::Get(object) => {
                let kind = GroupKind { group: object.api_group.clone(), kind: object.kind.clone() };
                by_kind.entry(kind).or_default().push(object.clone());
            }
            RemoteQuery::List { resource, namespace, labels } => {
                jobs.push(Job::List(resource.clone(), namespace.clone(), labels.clone()))
            }
            RemoteQuery::Select { kind, labels, whole } => {
                jobs.push(Job::Select(kind.clone(), labels.clone(), *whole))
            }
            RemoteQuery::Revision(secret) => jobs.push(Job::Revision(secret.clone())),
            RemoteQuery::ApiResources => jobs.push(Job::ApiResources),
        }
    }
    let mut resources = discover_all(server, by_kind.keys()).await;
    for (kind, objects) in by_kind {
        let answer = match resources.remove(&kind) {
            Some(Ok(resource)) => {
                jobs.extend(jobs_for(&Arc::new(resource), objects));
                continue;
            }
            Some(Err(cause)) => RemoteAnswer::Failed(cause.context(format!("discovery of {kind} failed"))),
            None => RemoteAnswer::Object(None),
        };
        objects.into_iter().for_each(|object| found(RemoteQuery::Get(object), answer.clone()));
    }
    jobs
}

fn jobs_for(resource: &Arc<Resource>, objects: Vec<ObjectRef>) -> Vec<Job> {
    let mut by_namespace = BTreeMap::<String, Vec<ObjectRef>>::new();
    for object in objects {
        let namespace = if resource.namespaced { object.namespace.clone() } else { String::new() };
        by_namespace.entry(namespace).or_default().push(object);
    }
    let mut jobs = Vec::new();
    for (namespace, objects) in by_namespace {
        let has_namespace = !(resource.namespaced && namespace.is_empty());
        if objects.len() >= WORTH_A_LIST && has_namespace && !is_read_whole(resource) {
            jobs.push(Job::Pick(Arc::clone(resource), namespace, objects));
        } else {
            jobs.extend(objects.into_iter().map(|object| Job::Get(Arc::clone(resource), object)));
        }
    }
    jobs
}

fn is_read_whole(resource: &Resource) -> bool {
    LiveObject::needs_spec(resource) || LiveObject::needs_status(resource)
}

struct Inspector<'s> {
    server: &'s Server,
    /// How many requests in a row have had no answer. A cluster that has died is not asked for the rest.
    timeouts: AtomicUsize,
}

impl Inspector<'_> {
    async fn run(&self, job: Job) -> Answers {
        vec![match job {
            Job::Get(resource, object) => self.get(&resource, object).await,
            Job::Pick(resource, namespace, objects) => {
                return self.pick(&resource, &namespace, objects).await;
            }
            Job::List(resource, namespace, labels) => {
                let mut listing = Listing::default();
                let answer = match self
                    .list(&Arc::new(resource.clone()), &namespace, &labels, |it| listing.add(it))
                    .await
                {
                    Ok(()) => RemoteAnswer::Listing(listing),
                    Err(failure) => failed("list", &resource, &failure),
                };
                (RemoteQuery::List { resource, namespace, labels }, answer)
            }
            Job::Select(kind, labels, whole) => {
                let answer = self.select(&kind, &labels, whole).await;
                (RemoteQuery::Select { kind, labels, whole }, answer)
            }
            Job::Revision(secret) => (RemoteQuery::Revision(secret.clone()), self.revision(&secret).await),
            Job::ApiResources => match api_resources(self.server).await {
                Ok(api_resources) => (RemoteQuery::ApiResources, RemoteAnswer::ApiResources(api_resources)),
                Err(failure) => (
                    RemoteQuery::ApiResources,
                    RemoteAnswer::Failed(
                        RequestError::new(failure.kind(), failure.redacted()).context("discovery failed"),
                    ),
                ),
            },
        }]
    }

    async fn unless_dead<T>(
        &self,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        if self.timeouts.load(Ordering::Relaxed) >= AT_ONCE {
            return Err(ApiError::Timeout);
        }
        let result = request.await;
        match result {
            Err(ApiError::Timeout) => _ = self.timeouts.fetch_add(1, Ordering::Relaxed),
            _ => self.timeouts.store(0, Ordering::Relaxed),
        }
        result
    }

    async fn get(&self, resource: &Arc<Resource>, object: ObjectRef) -> (RemoteQuery, RemoteAnswer) {
        if resource.namespaced && object.namespace.is_empty() {
            return (
                RemoteQuery::Get(object),
                RemoteAnswer::Failed("the inventory gives no namespace".into()),
            );
        }
        let key = Key::new(&object.namespace, &object.name);
        let detail = Detail::whole_if(is_read_whole(resource));
        let read = self.unless_dead(self.server.get(resource, &key, detail)).await;
        let answer =
            match read.and_then(|json| LiveObject::decode(resource, &json).ok_or(ApiError::Undecodable)) {
                Ok(live) => RemoteAnswer::Object(Some(Box::new(live))),
                Err(failure) if failure.is_absence_of(&object.name) => RemoteAnswer::Object(None),
                Err(failure) => failed("get", resource, &failure),
            };
        (RemoteQuery::Get(object), answer)
    }

    async fn pick(&self, resource: &Arc<Resource>, namespace: &str, objects: Vec<ObjectRef>) -> Answers {
        let mut wanted: BTreeMap<String, Option<Box<LiveObject>>> =
            objects.iter().map(|it| (it.name.clone(), None)).collect();
        let keep = |live: LiveObject| {
            if let Some(slot) = wanted.get_mut(live.name()) {
                *slot = Some(Box::new(live));
            }
        };
        let failure = match self.list(resource, namespace, "", keep).await {
            // The credentials may still get what they may not list.
            Err(failure) if failure.code() == Some(403) => {
                return stream::iter(objects)
                    .map(|it| self.get(resource, it))
                    .buffer_unordered(AT_ONCE)
                    .collect()
                    .await;
            }
            listed => listed.err().map(|failure| failed("list", resource, &failure)),
        };
        let answer = |object: ObjectRef| {
            let found = || RemoteAnswer::Object(wanted.get(&object.name).cloned().flatten());
            let answer = failure.clone().unwrap_or_else(found);
            (RemoteQuery::Get(object), answer)
        };
        objects.into_iter().map(answer).collect()
    }

    async fn list(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        labels: &str,
        mut take: impl FnMut(LiveObject),
    ) -> Result<(), ApiError> {
        let (needs_spec, mut is_whole) = (LiveObject::needs_spec(resource), true);
        let mut params = ListParams::default().labels(labels);
        params.limit = needs_spec.then_some(PAGE_OF_WHOLE_OBJECTS);
        let decode = |json: Value| match LiveObject::decode(resource, &json) {
            Some(live) => take(live),
            None => is_whole = false,
        };
        let detail = Detail::whole_if(needs_spec);
        self.unless_dead(self.server.list(resource, namespace, params, detail, decode)).await?;
        if is_whole { Ok(()) } else { Err(ApiError::Undecodable) }
    }

    async fn select(&self, kind: &GroupKind, labels: &str, whole: bool) -> RemoteAnswer {
        let resource = match discover_all(self.server, std::iter::once(kind)).await.remove(kind) {
            Some(Ok(resource)) => resource,
            Some(Err(cause)) => {
                return RemoteAnswer::Failed(cause.context(format!("discovery of {kind} failed")));
            }
            None => return RemoteAnswer::Selected(None),
        };
        let (mut objects, mut bytes) = (Vec::new(), 0);
        let keep = |json: Value| {
            bytes += json.to_string().len();
            objects.extend((bytes <= MOST_SELECTED_BYTES).then(|| Object::decode(Kind::Other, json)));
        };
        let (params, detail) = (ListParams::default().labels(labels), Detail::whole_if(whole));
        match self.unless_dead(self.server.list(&resource, "", params, detail, keep)).await.map(drop) {
            Ok(()) if bytes <= MOST_SELECTED_BYTES => RemoteAnswer::Selected(Some((resource, objects))),
            Ok(()) => RemoteAnswer::Failed(format!("there are too many {resource} to read").into()),
            Err(failure) => failed("list", &resource, &failure),
        }
    }

    async fn revision(&self, secret: &Key) -> RemoteAnswer {
        let resource = Kind::Secret.resource();
        let json = match self.unless_dead(self.server.get(&resource, secret, Detail::Whole)).await {
            Ok(json) => json,
            Err(failure) => return failed("get", &resource, &failure),
        };
        let _slot = DECODERS.acquire().await;
        let decoded = tokio::task::spawn_blocking(move || Revision::decode(&json)).await;
        RemoteAnswer::Revision(decoded.unwrap_or(Err("it does not decode")))
    }
}

fn failed(verb: &str, resource: &Resource, failure: &ApiError) -> RemoteAnswer {
    let message = match failure.code() {
        Some(403) => format!("the credentials may not {verb} {resource}"),
        _ => format!("{verb} {resource}: {}", failure.redacted()),
    };
    RemoteAnswer::Failed(RequestError::new(failure.kind(), message))
}
