//! A real node: containerd, kubelet and kube-proxy in a network namespace of their own, with the cluster's DNS.
//!
//! It can start only inside `e2e/node/confine.sh`. There, the sandbox's own network namespace routes between the nodes.

mod addresses;
pub mod site;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::process::Command;
use tokio::sync::Mutex;

pub use self::addresses::Addresses;
use self::site::{ADDON_IMAGE, system};
use crate::api::{Objects, condition};
use crate::process::{Group, Process, output, repository, tool};

pub struct Node {
    /// The name of the Node, and of its folder in the sandbox's directory.
    pub name: String,
    directory: PathBuf,
    containerd: Process,
    kubelet: Mutex<Option<Process>>,
    _others: Vec<Process>,
}

impl Node {
    /// Starts a node for the cluster of this kubeconfig, and waits until it is Ready.
    pub async fn start(
        group: &Group,
        name: String,
        addresses: Addresses,
        kubeconfig: &str,
        nodes: &Objects,
    ) -> Result<Self> {
        let directory = group.directory.join(&name);
        write_settings(&directory, addresses, kubeconfig)?;
        let mut start = system("unshare");
        start.args(["--net", "--mount", "--uts", "bash", "-c", include_str!("start.sh"), "start", &name]);
        let mut containerd = group.spawn(&format!("{name}-containerd"), &mut start)?;
        containerd.until_ready(async || directory.join("containerd.sock").exists()).await?;
        let mut node = Self { name, directory, containerd, kubelet: Mutex::default(), _others: Vec::new() };
        node.connect(addresses).await?;

        let mut proxy = node.enter(&tool("kube-proxy")?)?;
        proxy.arg("--kubeconfig").arg(node.directory.join("kubeconfig")).args([
            "--proxy-mode=nftables",
            &format!("--cluster-cidr={}", addresses.pods()),
            // A user namespace may not change these kernel settings.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
            "--oom-score-adj=0",
        ]);
        let mut scheduler = tool("kube-scheduler")?;
        scheduler.arg("--kubeconfig").arg(node.directory.join("kubeconfig"));
        scheduler.args(["--secure-port=0", "--leader-elect=false"]);
        let mut dns = system("coredns");
        dns.arg("-conf").arg(node.directory.join("Corefile"));
        for (program, mut command) in [("kube-proxy", proxy), ("scheduler", scheduler), ("dns", dns)] {
            node._others.push(group.spawn(&format!("{}-{program}", node.name), &mut command)?);
        }
        node.start_kubelet(group).await?;
        nodes.until(&node.name, "be Ready", |node| condition(node, "Ready")["status"] == "True").await?;
        Ok(node)
    }

    /// Joins the node to the sandbox's network namespace, and routes its Pods and Services to it.
    async fn connect(&self, addresses: Addresses) -> Result<()> {
        let (gateway, node, link) = (addresses.gateway(), addresses.node(), addresses.link());
        let outside = [
            format!("link add {link} type veth peer name eth0 netns {}", self.containerd.id()?),
            format!("address add {gateway}/24 dev {link}"),
            format!("link set {link} up"),
            format!("route add {} via {node}", addresses.pods()),
            format!("route add {} via {node}", addresses.services()),
        ];
        let inside =
            format!("address add {node}/24 dev eth0\nlink set eth0 up\nroute add default via {gateway}");
        output(system("ip").args(["-batch", "-"]), outside.join("\n").as_bytes()).await?;
        output(self.enter(&system("ip"))?.args(["-batch", "-"]), inside.as_bytes()).await.map(drop)
    }

    /// A command that runs the same program on the node.
    fn enter(&self, program: &Command) -> Result<Command> {
        let mut command = system("nsenter");
        command.args(["--net", "--mount", "--uts", "--target", &self.containerd.id()?.to_string()]);
        command.arg(program.as_std().get_program());
        Ok(command)
    }

    pub(super) async fn start_kubelet(&self, group: &Group) -> Result<()> {
        let mut kubelet = self.enter(&tool("kubelet")?)?;
        kubelet.arg("--config").arg(self.directory.join("kubelet.json"));
        kubelet.arg("--kubeconfig").arg(self.directory.join("kubeconfig"));
        *self.kubelet.lock().await = Some(group.spawn(&format!("{}-kubelet", self.name), &mut kubelet)?);
        Ok(())
    }

    /// Kills the kubelet. Its containers keep running, and nothing stops them when their Pods are deleted.
    pub async fn stop_kubelet(&self) -> Result<()> {
        self.kubelet.lock().await.take().context("the kubelet is not running")?.kill().await
    }

    /// The logs of this namespace's containers, of those Pods that the kubelet has not cleaned up yet.
    pub fn logs(&self, namespace: &str) -> Result<String> {
        let children = |folder: &Path| -> Vec<PathBuf> {
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
        };
        let prefix = self.directory.join(format!("log/pods/{namespace}_")).display().to_string();
        let pods = children(&self.directory.join("log/pods"));
        let pods = pods.iter().filter(|pod| pod.display().to_string().starts_with(&prefix));
        let files = pods.flat_map(|pod| children(pod)).flat_map(|container| children(&container));
        Ok(files.filter_map(|file| fs::read_to_string(file).ok()).collect())
    }
}

fn write_settings(directory: &Path, addresses: Addresses, kubeconfig: &str) -> Result<()> {
    let here = directory.display();
    let containerd = include_str!("containerd.toml")
        .replace("@NODE@", &here.to_string())
        .replace("@PAUSE@", ADDON_IMAGE)
        .replace("@CNI@", &repository().join(".tools/node/lib/cni").display().to_string());
    // With point-to-point links all traffic is routed, so kube-proxy's rules see it without a bridge's filter.
    let ipam =
        json!({ "type": "host-local", "subnet": addresses.pods(), "routes": [{ "dst": "0.0.0.0/0" }] });
    let network =
        json!({ "cniVersion": "1.0.0", "name": "pods", "plugins": [{ "type": "ptp", "ipam": ipam }] });
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{here}/containerd.sock"),
        "clusterDNS": [addresses.gateway()],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "authentication": { "anonymous": { "enabled": true }, "webhook": { "enabled": false } },
        "authorization": { "mode": "AlwaysAllow" },
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "nodeLeaseDurationSeconds": 12,
        // The rest is what a user namespace demands. So resource limits are not enforced.
        "featureGates": { "KubeletInUserNamespace": true },
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
        "failSwapOn": false,
    });
    let dns = format!(
        "cluster.local {{\n bind {0}\n kubernetes {{\n kubeconfig {here}/kubeconfig sandbox\n }}\n}}\n. {{\n bind {0}\n{1}}}\n",
        addresses.gateway(),
        site::names(),
    );
    fs::create_dir_all(directory.join("cni"))?;
    for (name, contents) in [
        ("kubeconfig", kubeconfig.to_owned()),
        ("containerd.toml", containerd),
        ("cni/pods.conflist", network.to_string()),
        ("kubelet.json", kubelet.to_string()),
        ("Corefile", dns),
    ] {
        fs::write(directory.join(name), contents)?;
    }
    Ok(())
}
