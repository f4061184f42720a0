//! `unmoor adopt`.

use clap::{Args, Subcommand};
use unmoor_engine::Key;
use unmoor_ops::adopt::{self, Adoption, HelmReleaseQuery, ReleaseQuery};

use crate::error::{Exit, exit};
use crate::flags::{self, Client, Connection, example};
use crate::output::{self, Confirmation};
use crate::screen::{Tone, count};

#[derive(Subcommand)]
pub enum Command {
    /// Bring HelmReleases under Plugins of the same names
    #[command(name = "helmrelease", aliases = ["helmreleases", "hr"])]
    HelmRelease(HelmReleases),
    /// Bring a Helm release under a Plugin, with its values in a Secret
    Release(Release),
}

#[derive(Args)]
#[command(after_help = example("unmoor adopt helmrelease edge-1-cni edge-1-ingress"))]
pub struct HelmReleases {
    /// The names of the HelmReleases
    #[arg(value_name = "NAME", required = true, value_parser = flags::name)]
    names: Vec<String>,
    /// Their WorkloadCluster [default: the one with their kubeconfig Secret]
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    cluster: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
#[command(after_help = example("unmoor adopt release ingress --cluster edge-1 --repository https://charts.example.org"))]
pub struct Release {
    /// The name of the Helm release
    #[arg(value_parser = flags::name)]
    name: String,
    /// The WorkloadCluster that it is on
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    cluster: String,
    /// The URL of the repository that has its chart, which Helm does not record
    #[arg(long, value_name = "URL", value_parser = repository)]
    repository: String,
    /// A Secret with that repository's credentials
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    repository_secret: Option<String>,
    /// The Helm release's namespace [default: the one that has a Helm release of this name]
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    release_namespace: Option<String>,
    /// The name for the Plugin [default: CLUSTER-NAME]
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    plugin: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Shared {
    /// Print the Plugin, and change nothing
    #[arg(long)]
    export: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    connection: Connection,
}

fn repository(text: &str) -> Result<String, &'static str> {
    match ["https://", "http://", "oci://"].iter().any(|scheme| text.starts_with(scheme)) {
        true => Ok(text.to_owned()),
        false => Err("expected an https://, http:// or oci:// URL, as in helm repo list"),
    }
}

pub async fn run(what: Command, before: Connection) -> Exit {
    match what {
        Command::HelmRelease(HelmReleases { names, cluster, shared }) => {
            let client = shared.connection.clone().or(before).open().await?;
            let query = HelmReleaseQuery { namespace: client.namespace.clone(), names, cluster };
            let adoptions = client.session.ask(|cx| adopt::plan_helm_releases(cx, &query)).await?;
            output::to_stderr(|screen| {
                for name in
                    query.names.iter().filter(|name| adoptions.iter().all(|it| it.key().name != **name))
                {
                    screen.say(&format!("HelmRelease {name} has its Plugin already."));
                }
            });
            if adoptions.is_empty() {
                // With --export, a script must not take the empty output for the Plugins.
                return exit(!shared.export);
            }
            adopt(&client, &adoptions, &shared).await
        }
        Command::Release(flags) => {
            let Release { name, cluster, repository, repository_secret, plugin, shared, .. } = flags;
            let client = shared.connection.clone().or(before).open().await?;
            let plugin = plugin.unwrap_or_else(|| format!("{cluster}-{name}"));
            let cluster = Key::new(&client.namespace, cluster);
            let namespace = flags.release_namespace;
            let query = ReleaseQuery { cluster, name, namespace, repository, repository_secret, plugin };
            adopt(&client, &[client.session.ask(|cx| adopt::plan_release(cx, &query)).await?], &shared).await
        }
    }
}

async fn adopt(client: &Client, adoptions: &[Adoption], flags: &Shared) -> Exit {
    output::to_stderr(|screen| {
        for Adoption { summary, warnings, .. } in adoptions {
            summary.iter().for_each(|step| screen.say(step));
            warnings.iter().for_each(|warning| screen.tell(Tone::Warning, warning));
            screen.gap();
        }
        if flags.export {
            screen.say("None of this is done with --export. Run the command without it to adopt.");
        }
    });
    if flags.export {
        return output::documents(&adoptions.iter().map(Adoption::manifest).collect::<Vec<_>>())
            .and(exit(true));
    }
    flags.confirmation.ask(&format!("Adopt {}?", count(adoptions.len(), "Helm release")))?;
    for adoption in adoptions {
        client.session.ask(|cx| adopt::apply(cx, adoption)).await?;
        output::result(&format!("Adopted as plugin {}.", adoption.key()))?;
    }
    exit(true)
}
