//! `unmoor check`: whether everything that unmoor needs is there.

use serde::Serialize;
use unmoor_api::condition::PolicyReason;
use unmoor_controllers::crd::{lists_inventory, served_schema};
use unmoor_controllers::policy;
use unmoor_controllers::prelude::*;
use unmoor_engine::{Resource, Selection, json};

use crate::lease::{self, Controller, ControllerState, held_until};
use crate::state::{Severity, State};
use crate::unread::Unread;

/// One thing that was checked.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    /// Whether the check passed. It fails if its subject cannot be read.
    pub ok: bool,
    pub message: String,
    /// A pipeline that fixes the problem, as the arguments of each command.
    pub fix: Vec<Vec<String>>,
}

/// The message of a check that passed, or the message and the fix of one that failed.
type Found = Result<String, (String, Vec<Vec<String>>)>;

/// A failed check that no single command fixes.
fn problem(message: impl Into<String>) -> Found {
    Err((message.into(), Vec::new()))
}

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(str::to_owned).collect()
}

/// Checks the CRDs, Flux, the admission policy, the controller and each TeardownPolicy.
pub fn run(cx: &Context) -> Decision<Vec<Check>> {
    let mut checks = vec![
        ("CRDs".to_owned(), crds(cx)),
        ("Flux".to_owned(), flux(cx)),
        ("Flux's controllers".to_owned(), flux_controllers(cx)),
        ("Uninstall protection".to_owned(), uninstall_protection(cx)),
        ("Controller".to_owned(), controller(cx)),
    ];
    match catch(cx.observed.list(Kind::Policy, &Scope::Everywhere))? {
        Ok(policies) => {
            checks.extend(policies.iter().map(|it| (format!("Policy {}", it.name()), permissions(cx, it))))
        }
        Err(cause) => checks.push(("Policies".to_owned(), crate::error::fail(cause))),
    }
    let check = |(name, found): (String, Decision<Found>)| {
        let found = catch(found)?.unwrap_or_else(|cause| problem(cause.message));
        let ok = found.is_ok();
        let (message, fix) = found.map_or_else(|failed| failed, |message| (message, Vec::new()));
        Ok(Check { name, ok, message, fix })
    };
    Batch::all(checks.into_iter().map(check))
}

/// The CRD, and its schema for the version that unmoor uses.
fn served<'a>(cx: &Context<'a>, kind: Kind) -> Decision<Option<(&'a Object, &'a Value)>> {
    let selection =
        Selection { name: kind.crd().map(|key| key.name), ..Selection::all(Kind::Crd.resource(), "") };
    Ok(cx.observed.select(&selection)?.first().and_then(|crd| Some((crd, served_schema(crd.json(), kind)?))))
}

fn has_fields_of(installed: &Value, wanted: &Value) -> bool {
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    fields.all(|(name, field)| {
        installed["properties"].get(name).is_some_and(|found| has_fields_of(found, field))
    }) && wanted.get("items").is_none_or(|items| has_fields_of(&installed["items"], items))
}

fn crds(cx: &Context) -> Decision<Found> {
    let (ours, installed) = (unmoor_api::crds(), Batch::all(Kind::OURS.map(|kind| served(cx, kind)))?);
    let fault = |(kind, installed): (Kind, Option<(&Object, &Value)>)| {
        let wanted = ours
            .iter()
            .find(|crd| crd["spec"]["names"]["kind"] == kind.name())
            .and_then(|crd| served_schema(crd, kind))?;
        let fault = match installed {
            None => "is missing",
            Some((crd, _)) if crd.is_terminating() => "is being deleted",
            Some((_, schema)) if !has_fields_of(schema, wanted) => "is older than this command",
            Some(_) => return None,
        };
        Some(format!("{} {fault}", kind.name()))
    };
    let problems: Vec<String> = Kind::OURS.into_iter().zip(installed).filter_map(fault).collect();
    Ok(match problems.is_empty() {
        true => Ok(format!("All {} are current", Kind::OURS.len())),
        false => Err((
            problems.join(", "),
            vec![words("unmoor crds"), words("kubectl apply --server-side --force-conflicts -f -")],
        )),
    })
}

fn flux(cx: &Context) -> Decision<Found> {
    let install = vec![words("flux install")];
    let found =
        Batch::all([Kind::HelmRelease, Kind::HelmChart, Kind::HelmRepository].map(|kind| served(cx, kind)))?;
    let [Some((crd, schema)), Some(_), Some(_)] = found[..] else {
        return Ok(Err(("Its CRDs are missing; unmoor needs Flux 2.8 or later".to_owned(), install)));
    };
    let version = crd.label("app.kubernetes.io/version").unwrap_or("of an unknown version");
    Ok(match lists_inventory(schema) {
        true => Ok(format!("Its CRDs are {version}")),
        false => Err((format!("Its CRDs are {version}; unmoor needs Flux 2.8 or later"), install)),
    })
}

/// A controller runs if it holds its Lease or, since leader election can be turned off, if its Deployment has a Pod.
fn flux_controllers(cx: &Context) -> Decision<Found> {
    const CONTROLLERS: [&str; 2] = ["helm-controller", "source-controller"];
    const COMPONENT: &str = "app.kubernetes.io/component";
    let leases = cx.observed.select(&Selection::all(lease::resource(), ""))?;
    let labels = format!("{COMPONENT} in ({})", CONTROLLERS.join(","));
    let resource = Resource::namespaced("apps", "v1", "Deployment", "deployments");
    let deployments = catch(cx.observed.select(&Selection { labels, ..Selection::all(resource, "") }))?;
    let deployments_of = |name: &'static str| {
        deployments.iter().copied().flatten().filter(move |it| it.label(COMPONENT) == Some(name))
    };
    let read_at = cx.observed.began().unwrap_or(cx.now);
    let runs = |name: &&'static str| {
        let mut own = leases.iter().filter(|it| it.name().starts_with(&format!("{name}-leader-election")));
        own.any(|lease| held_until(lease).is_some_and(|end| read_at < end))
            || deployments_of(name).any(|it| it.json()["status"]["availableReplicas"].as_i64() > Some(0))
    };
    let stopped: Vec<&str> = CONTROLLERS.into_iter().filter(|name| !runs(name)).collect();
    if !stopped.is_empty() {
        let message =
            format!("Not running, so nothing is installed or uninstalled: {}", stopped.join(" and "));
        return Ok(Err((message, vec![words("flux check")])));
    }
    let arguments = deployments_of("helm-controller")
        .flat_map(|it| json::items(&it.json()["spec"]["template"]["spec"]["containers"]))
        .flat_map(|container| json::items(&container["args"]));
    let mut words = arguments.flat_map(|argument| json::text(argument).splitn(2, '='));
    let default_account = words.find(|word| *word == "--default-service-account").and_then(|_| words.next());
    let Some(account) = default_account.filter(|account| !account.is_empty()) else {
        let caveat = if deployments.is_err() { "; you may not read their flags" } else { "" };
        return Ok(Ok(format!("{} run{caveat}", CONTROLLERS.join(" and "))));
    };
    let lacks_an_account = |object: &&Object| {
        State::of(object).severity == Severity::Failing
            && object.as_plugin().is_some_and(|plugin| plugin.spec.service_account_name.is_none())
    };
    let plugins = cx.observed.list(Kind::Plugin, &Scope::Everywhere)?.into_iter().filter(lacks_an_account);
    let failing = text::some_of(plugins.map(|plugin| plugin.key().to_string()));
    let fact = format!(
        "helm-controller runs with --default-service-account, so a Plugin without spec.serviceAccountName is installed \
         with the rights of the ServiceAccount {account} on its workload cluster"
    );
    Ok(match failing.is_empty() {
        true => Ok(fact),
        false => problem(format!("{fact}. These name none, and are failing: {failing}")),
    })
}

fn uninstall_protection(cx: &Context) -> Decision<Found> {
    const NAME: &str = "unmoor-uninstall-protection";
    let kinds = [
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
        ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    ];
    let found = Batch::all(kinds.map(|(kind, plural)| {
        let resource = Resource::cluster_scoped("admissionregistration.k8s.io", "v1", kind, plural);
        cx.observed.select(&Selection { name: Some(NAME.to_owned()), ..Selection::all(resource, "") })
    }))?;
    let denies = |binding: &Object| {
        json::items(&binding.json()["spec"]["validationActions"]).iter().any(|it| it == "Deny")
    };
    Ok(match found[..] {
        [[_], [binding]] if denies(binding) => {
            Ok("Only unmoor can start the uninstall of one of its HelmReleases".to_owned())
        }
        _ => problem(format!(
            "The ValidatingAdmissionPolicy {NAME} or its binding is missing, or does not deny, so whoever deletes a \
                 HelmRelease uninstalls its addon. Upgrade the chart with uninstallProtection.enabled=true, or apply \
                 config/admission/uninstall-protection.yaml"
        )),
    })
}

fn controller(cx: &Context) -> Decision<Found> {
    let mut unread = Unread::default();
    let controller = Controller::read(cx, &mut unread)?;
    let namespaces = catch(cx.observed.list(Kind::Namespace, &Scope::Everywhere))?.unwrap_or_default();
    let unserved = namespaces.into_iter().filter(|it| !controller.serves(Some(it)));
    let unserved = text::some_of(unserved.map(Meta::name));
    let Controller { state, version, settings, .. } = controller;
    Ok(match state {
        ControllerState::Running if !unserved.is_empty() => problem(format!(
            "No shard runs for these namespaces: {unserved}. Start it, or correct their label {}",
            unmoor_api::flux::SHARD
        )),
        ControllerState::Running => {
            Ok(format!("Version {version} runs in the namespace {}", settings.namespace))
        }
        ControllerState::Stopped if version.is_empty() => {
            let look = words("kubectl get pods -A -l app.kubernetes.io/name=unmoor");
            Err((
                "It has never run here. Install the chart, or see why its Pods do not start".to_owned(),
                vec![look],
            ))
        }
        ControllerState::Stopped => {
            let look = words(&format!("kubectl -n {} get pods", settings.namespace));
            Err(("It is not running: nobody holds its Lease".to_owned(), vec![look]))
        }
        ControllerState::Unknown => problem(unread.causes().join("; ")),
    })
}

/// Reads the policy's status, since only the controller can check its own permissions.
fn permissions(cx: &Context, object: &Object) -> Decision<Found> {
    let state = State::of(object);
    if state.severity == Severity::Ready {
        return Ok(Ok(state.message));
    }
    let policy = object.typed().ok().filter(|_| state.is(PolicyReason::MissingPermission));
    let role = policy.map(|policy| policy::status::role(cx, policy)).transpose()?;
    let fix = role.map(|role| vec![vec!["echo".to_owned(), role.to_string()], words("kubectl apply -f -")]);
    Ok(Err((state.message, fix.unwrap_or_default())))
}
