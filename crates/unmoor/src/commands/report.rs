//! `unmoor report`.

use clap::Args;
use unmoor_api::{
    Kept, PluginRecord, Residue, ResidueState, StepRecord, TeardownReport, TeardownReportStatus, Verdict,
};
use unmoor_controllers::prelude::*;
use unmoor_ops::lease::ControllerState;
use unmoor_ops::report;

use super::{approve, short};
use crate::error::{Exit, exit};
use crate::flags::{self, Connection, example};
use crate::output::{self, Output};
use crate::screen::{Screen, Text, Tone, count, span, toned};

const BAR_WIDTH: f64 = 20.0;

#[derive(Args)]
#[command(after_help = example("unmoor report edge-1\nunmoor report --residue"))]
pub struct Flags {
    /// Show the newest report about cluster NAME or plugin NAME; a NAME alone may be either, or a report's
    #[arg(value_name = "OBJECT", num_args = 0..=2)]
    object: Vec<String>,
    /// List the reports about every namespace
    #[arg(short = 'A', long, conflicts_with = "object")]
    all_namespaces: bool,
    /// List everything that is still left, in every namespace unless -n names one
    #[arg(long, conflicts_with = "object")]
    residue: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

fn status(report: &TeardownReport) -> TeardownReportStatus {
    report.status.clone().unwrap_or_default()
}

fn subject(report: &TeardownReport) -> Key {
    Key::new(&report.spec.subject.namespace, &report.spec.subject.name)
}

pub async fn run(flags: Flags, before: Connection) -> Exit {
    let parse = || flags::object(&flags.object, &[Kind::Cluster, Kind::Plugin], Some(Kind::Cluster));
    let named = (!flags.object.is_empty()).then(parse).transpose()?;
    let (connection, format) = (flags.connection.or(before), flags.output.format);
    let is_everywhere = flags.all_namespaces || (flags.residue && connection.namespace.is_none());
    let client = connection.open().await?;
    if let Some(named) = named {
        let wanted = client.locate(named);
        let report = client.session.ask(|cx| report::find(cx, &wanted)).await?;
        format.show(&report, |screen| draw(screen, &report))?;
        return exit(status(&report).verdict == Verdict::Clean);
    }
    let scope = client.scope(is_everywhere);
    let (mut reports, unread) = client.session.ask(|cx| report::list(cx, scope)).await?;
    reports.retain(|report| !flags.residue || !status(report).residue.is_empty());
    let draw = if flags.residue { draw_all_residue } else { draw_list };
    format.show(&json!({ "reports": reports, "unread": unread }), |screen| draw(screen, &reports, scope))?;
    output::warn(ControllerState::Unknown, &unread);
    exit(unread.causes().is_empty() && (!flags.residue || reports.is_empty()))
}

fn draw_list(screen: &mut Screen, reports: &[TeardownReport], scope: &str) {
    if reports.is_empty() {
        return screen.say(&match scope {
            "" => "There is no report.".to_owned(),
            _ => format!("There is no report about the namespace {scope}. Try -A."),
        });
    }
    let row = |report: &TeardownReport| {
        let status = status(report);
        // A Plugin that is retained or handed over ends Clean too, and must not read as uninstalled.
        let how = match (status.mode, &status.plugins[..]) {
            (Some(mode), _) => mode.to_string(),
            (None, [only]) => format!("{} {}", report.spec.subject.kind, only.outcome),
            (None, _) => report.spec.subject.kind.clone(),
        };
        let started = report.spec.started.0.strftime("%F %R");
        [
            short(&subject(report), scope).into(),
            how.into(),
            toned(status.verdict),
            Text::from(i64::from(unmoor_controllers::residue::count(&status.residue))),
            Text::from(started),
        ]
    };
    screen.table(["NAME", "REMOVAL", "VERDICT", "LEFT", "STARTED (UTC)"], reports.iter().map(row));
}

fn draw_all_residue(screen: &mut Screen, reports: &[TeardownReport], _: &str) {
    if reports.is_empty() {
        screen.say("No report names anything that is left.");
    }
    for report in reports {
        screen.gap();
        screen.say(&format!("From {} {}:", report.spec.subject.kind, subject(report)));
        draw_residue(screen, &status(report).residue);
    }
}

fn draw(screen: &mut Screen, report: &TeardownReport) {
    let (status, started) = (status(report), report.spec.started.0);
    let end = status.finished.as_ref().map_or_else(Timestamp::now, |finished| finished.0);
    screen.entry(status.verdict.into(), &format!("{}: {}", status.verdict, status.message));
    let how = [status.mode.map(|mode| mode.to_string()), status.cause.map(|cause| format!("cause {cause}"))];
    let how: String = how.iter().flatten().map(|part| format!("{part}, ")).collect();
    let tense = if status.finished.is_some() { "took" } else { "so far" };
    let kind = &report.spec.subject.kind;
    screen.say(&format!("{kind} {}: {how}{tense} {}", subject(report), took(started, end)));
    screen.say(&format!("Started {} UTC. Report {}", started.strftime("%F %T"), Key::of(&report.metadata)));

    if let Some(trace) = &report.spec.trace_id {
        screen.say(&format!("Trace {trace}"));
    }

    let whole = end.duration_since(started).as_secs_f64().max(0.001);
    let row = |name: String, from: Timestamp, to: Option<Timestamp>, result: Text| {
        let cell = |time: Timestamp| {
            (time.duration_since(started).as_secs_f64() / whole * BAR_WIDTH).clamp(0.0, BAR_WIDTH) as usize
        };
        let (width, to) = (BAR_WIDTH as usize, to.unwrap_or(end));
        let first = cell(from).min(width - 1);
        let filled = first..cell(to).max(first + 1);
        let bar: String = (0..width).map(|at| if filled.contains(&at) { '█' } else { '·' }).collect();
        [name.into(), Text(result.0, bar), took(from, to).into(), result]
    };
    let ending = |is_over: bool, has_left: bool| match (is_over, has_left) {
        (false, _) => Text(Tone::Warning, "under way".to_owned()),
        (_, true) => Text(Tone::Bad, "left something".to_owned()),
        _ => Text(Tone::Good, "done".to_owned()),
    };
    let drains = status.drains.iter().map(|it| {
        let finished = it.finished.as_ref().map(|time| time.0);
        let name = format!("drain {}", it.drain);
        // A drain that could not list its objects has a failure, or residue under its own name.
        let is_unsure = it.message.is_some() || status.residue.iter().any(|item| item.name == name);
        let result = match (finished, it.found.saturating_sub(it.gone)) {
            (Some(_), left @ 1..) => Text(Tone::Bad, format!("gave up on {left} of {}", it.found)),
            (Some(_), _) if is_unsure => Text(Tone::Warning, "may have left something".to_owned()),
            _ => ending(finished.is_some(), false),
        };
        row(name, it.started.0, finished, result)
    });
    let plugins = status.plugins.iter().map(|it| {
        let tone = if it.outcome.is_clean() { Tone::Good } else { Tone::Bad };
        row(it.name.clone(), started, Some(it.settled.0), Text(tone, it.outcome.to_string()))
    });
    let step = |it: &StepRecord| {
        let finished = it.finished.as_ref().map(|time| time.0);
        let result = ending(finished.is_some(), it.left_something);
        row(format!("step {}", it.name), it.started.0, finished, result)
    };
    let (first_steps, steps) = (status.workload_steps.iter().map(step), status.steps.iter().map(step));
    let rows: Vec<_> = first_steps.chain(drains).chain(plugins).chain(steps).collect();
    if !rows.is_empty() {
        screen.gap();
        screen.table(["PART", "TIMELINE", "TOOK", "RESULT"], rows);
    }
    draw_receipt(screen, &status);
    status.plugins.iter().for_each(|record| draw_details(screen, record, &status.kept));
    draw_residue(screen, &status.residue);
}

/// What the drains have freed, and what they have kept.
pub fn draw_receipt(screen: &mut Screen, status: &TeardownReportStatus) {
    for record in status.drains.iter().filter(|record| record.gone > 0) {
        screen.gap();
        screen.say(&format!("The drain of {}: {} of {} gone.", record.drain, record.gone, record.found));
        for freed in &record.freed {
            screen.item(Tone::Plain, &format!("{}: {}", freed.object, freed.external_id));
        }
    }
    let retained: Vec<Kept> = status.kept.iter().filter(|it| it.plugin.is_empty()).cloned().collect();
    if !retained.is_empty() {
        screen.gap();
        screen.say("Kept by the drain:");
        draw_kept(screen, &retained);
    }
}

/// Draws what an uninstall did. A Plugin that was not uninstalled has only its row in the table.
fn draw_details(screen: &mut Screen, PluginRecord { name, details, .. }: &PluginRecord, kept: &[Kept]) {
    let kept: Vec<Kept> = kept.iter().filter(|it| it.plugin == *name).cloned().collect();
    if details.removed.is_empty() && details.approved.is_empty() && kept.is_empty() {
        return;
    }
    let chart =
        [&details.chart, &details.chart_version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    let parts = [
        details.release.as_ref().map(|release| format!("release {release}")),
        (!chart.is_empty()).then(|| format!("chart {chart}")),
        details.purged.then(|| "purged".to_owned()),
        details.hooks_skipped.then(|| "hooks skipped".to_owned()),
    ];
    screen.gap();
    screen.say(&format!("Plugin {name}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    if !details.removed.is_empty() {
        screen.say("Removed:");
    }
    for kind in &details.removed {
        let more = usize::try_from(kind.count).unwrap_or_default().saturating_sub(kind.names.len());
        let names = kind.names.iter().cloned().chain((more > 0).then(|| format!("{more} not named")));
        screen.item(Tone::Plain, &format!("{} {}", kind.kind, names.collect::<Vec<_>>().join(", ")));
    }
    if !details.approved.is_empty() {
        screen.say("Approved to be destroyed with it:");
        approve::draw_collateral(screen, &details.approved);
    }
    if !kept.is_empty() {
        screen.say("Kept:");
        draw_kept(screen, &kept);
    }
}

/// Lists the kept objects, grouped by their reason.
pub fn draw_kept(screen: &mut Screen, kept: &[Kept]) {
    for alike in kept.chunk_by(|a, b| a.reason == b.reason) {
        for Kept { object, count: number, external_id, .. } in alike {
            let title = match number.map(|number| usize::try_from(number).unwrap_or_default()) {
                Some(number) if object.name == "*" => format!("{number} more of kind {}", object.kind),
                Some(number @ 1..) => format!("{object}, with {} and no operator", count(number, "object")),
                _ => external_id.as_ref().map_or(object.to_string(), |id| format!("{object}: {id}")),
            };
            screen.item(Tone::Plain, &title);
        }
        screen.wrapped(Tone::Plain, "    ", "    ", &format!("{}.", alike[0].reason));
    }
}

fn took(from: Timestamp, to: Timestamp) -> String {
    match to.duration_since(from).as_secs_f64().max(0.0) {
        seconds if seconds < 60.0 => format!("{seconds:.1}s"),
        seconds => span(seconds as i64),
    }
}

pub fn draw_residue(screen: &mut Screen, residue: &[Residue]) {
    for item in residue {
        let (tone, state) = match item.state {
            ResidueState::Present if item.count > Some(1) => (Tone::Bad, "are left"),
            ResidueState::Present => (Tone::Bad, "is left"),
            ResidueState::Unknown => (Tone::Warning, "may be left"),
        };
        screen.gap();
        let title = unmoor_controllers::residue::title(item);
        screen.entry(tone, &format!("{title} {state} on the {} cluster", item.location));
        let holders = (!item.held_by.is_empty()).then(|| format!(" Held by {}.", item.held_by.join(", ")));
        screen.wrapped(Tone::Plain, "  ", "  ", &format!("{}.{}", item.reason, holders.unwrap_or_default()));
        screen.wrapped(Tone::Plain, "  ", "  ", &item.remedy);
    }
}
