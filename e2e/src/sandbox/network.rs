//! The network between the management cluster and one workload cluster.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Forward,
    /// Connections stay open, and nothing is ever answered.
    Swallow,
    /// Connections are closed at once.
    Cut,
}

/// A TCP proxy that counts connections. An API server that is dead keeps no audit log, so this is
/// what shows whether anything tried to reach it.
pub struct Network {
    pub port: u16,
    traffic: watch::Sender<Traffic>,
    connections: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Network {
    pub async fn to(server_port: u16) -> Result<Self> {
        Self::at(Ipv4Addr::LOCALHOST, server_port).await
    }

    pub async fn at(address: Ipv4Addr, server_port: u16) -> Result<Self> {
        let port = crate::process::free_port()?;
        let listener = TcpListener::bind((address, port)).await?;
        let ((traffic, changes), connections) =
            (watch::channel(Traffic::Forward), Arc::new(AtomicUsize::new(0)));
        let counter = Arc::clone(&connections);
        let task = tokio::spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                counter.fetch_add(1, Ordering::SeqCst);
                open.spawn(carry(client, server_port, changes.clone()));
                while open.try_join_next().is_some() {}
            }
        });
        Ok(Self { port, traffic, connections, _task: AbortOnDropHandle::new(task) })
    }

    pub fn set(&self, traffic: Traffic) {
        self.traffic.send_replace(traffic);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

async fn carry(mut client: TcpStream, server_port: u16, mut traffic: watch::Receiver<Traffic>) {
    let forward = async {
        let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
        server.set_nodelay(true)?;
        client.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        _ = async { traffic.wait_for(|traffic| *traffic != Traffic::Forward).await.map(drop) } => {}
        _ = forward => return,
    }
    _ = traffic.wait_for(|traffic| *traffic != Traffic::Swallow).await;
}
