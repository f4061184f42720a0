//! `unmoor suspend`, `resume`, `reconcile` and `approve`.

use std::time::Duration;

use clap::Args;
use unmoor_core::desk::{Desk, Named, Presence, Reply, State, Tier};
use unmoor_core::{Key, Kind};

use super::short;
use crate::flags::{Connection, Names, OPERABLE, Place, Waiting};
use crate::output::{self, Consent, Format};
use crate::screen::{Text, count};
use crate::{Failure, Outcome, example, exit};

#[derive(Args)]
pub struct Suspend {
    /// cluster, plugin or preset, then names; or KIND/NAME
    #[arg(value_name = "OBJECT", required = true)]
    objects: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Awaited {
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    which: Suspend,
}

#[derive(Args)]
#[command(after_help = example("unmoor approve ingress"))]
pub struct Approve {
    /// The preset
    #[arg(value_name = "PRESET", required = true)]
    preset: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

impl Suspend {
    async fn order(
        self,
        before: Connection,
        done: &str,
        order: impl Fn(&Desk, &Named) -> Reply<()>,
    ) -> Result<(Place, Vec<Named>), Failure> {
        let names = Names::parse(&self.objects, &OPERABLE)?;
        let place = self.connection.or(before).open().await?;
        let objects = names.within(&place.namespace);
        for named in &objects {
            place.session.ask(|desk| order(desk, named)).await?;
            output::result(&format!("{done} {named}."))?;
        }
        Ok((place, objects))
    }
}

pub async fn suspend(flags: Suspend, before: Connection) -> Outcome {
    flags.order(before, "Suspended", |desk, named| desk.suspend(named, true)).await.and(exit(true))
}

pub async fn resume(flags: Awaited, before: Connection) -> Outcome {
    let (place, objects) =
        flags.which.order(before, "Resumed", |desk, named| desk.suspend(named, false)).await?;
    wait(&place, &objects, &flags.waiting).await
}

pub async fn reconcile(flags: Awaited, before: Connection) -> Outcome {
    let token = jiff::Timestamp::now().to_string();
    let (place, objects) =
        flags.which.order(before, "Asked for a pass over", |desk, named| desk.request(named, &token)).await?;
    wait(&place, &objects, &flags.waiting).await
}

async fn wait(place: &Place, objects: &[Named], waiting: &Waiting) -> Outcome {
    if !waiting.wait {
        return exit(true);
    }
    if let Some(warning) =
        place.session.ask(|desk| desk.presence(&place.namespace)).await.ok().and_then(Presence::warning)
    {
        output::aside(|screen| screen.say(&format!("{warning}.")));
    }
    let (changes, started, mut are_ready) =
        (place.session.changes(&place.namespace), std::time::Instant::now(), true);
    for named in objects {
        let settled = async {
            loop {
                match place.session.ask(|desk| desk.settled(named)).await.transpose() {
                    Some(state) => return state,
                    None => changes.next().await,
                }
            }
        };
        let left: Duration = waiting.timeout().saturating_sub(started.elapsed());
        let late = || format!("{named} has not answered in time; try: {}", place.command_for("why", named));
        let State { tier, reason, message, .. } =
            tokio::time::timeout(left, settled).await.map_err(|_| late())??;
        Format::Text.show(&(), |screen| {
            screen.words(tier.into(), "", "  ", &format!("{tier}: {named}: {reason}. {message}"))
        })?;
        are_ready &= matches!(tier, Tier::Ready | Tier::Deleting);
    }
    exit(are_ready)
}

pub async fn approve(flags: Approve, before: Connection) -> Outcome {
    let names = Names::one(&flags.preset, &[Kind::Preset])?;
    let place = flags.connection.or(before).open().await?;
    let preset = names.first(&place.namespace)?;
    let Some(approval) = place.session.ask(|desk| desk.held(&preset)).await? else {
        return output::result(&format!("The {preset} holds no removal.")).and(exit(true));
    };
    let removals = count(approval.removals.len(), "removal");
    output::aside(|screen| {
        screen.say(&format!("These clusters no longer match {preset}, and would lose its plugin:"));
        screen.gap();
        let rows = approval.removals.iter().map(|loss| {
            [
                short(&Key::new(&loss.namespace, &loss.cluster), &place.namespace).into(),
                Text::from(loss.since.0.strftime("%F %T")),
            ]
        });
        screen.table(["CLUSTER", "SINCE (UTC)"], rows);
        screen.gap();
    });
    flags.consent.ask(&format!("Approve {removals}?"))?;
    place.session.ask(|desk| desk.approve(&preset, &approval)).await?;
    output::result(&format!("Approved {removals}.")).and(exit(true))
}
