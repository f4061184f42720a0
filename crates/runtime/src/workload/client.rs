//! A client for a workload cluster.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::{Client, Config};
use unmoor_core::Credentials;

use crate::request::Server;

/// The configuration starts empty, so nothing from the kubeconfig or the environment reaches it but this.
pub(crate) fn build(credentials: &Credentials) -> Result<Server, &'static str> {
    let mut config = Config::new(credentials.server.clone());
    config.default_retry = false;
    config.tls_server_name.clone_from(&credentials.tls_server_name);
    config.auth_info.token = credentials.token.clone().map(Into::into);
    if let Some(authority) = &credentials.authority {
        let blocks = pem::parse_many(authority).ok().filter(|blocks| !blocks.is_empty());
        let blocks = blocks.ok_or("its certificate-authority-data holds no PEM certificate")?;
        config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
    }
    if let Some((certificate, key)) = &credentials.certificate {
        config.auth_info.client_certificate_data = Some(STANDARD.encode(certificate));
        config.auth_info.client_key_data = Some(STANDARD.encode(key).into());
    }
    let client = crate::agent::client(config)
        .or(Err("its certificates, key or tls-server-name cannot be used for TLS"))?;
    Ok(limited(client))
}

/// Someone else chose this server, so it gets little time and little memory.
pub(crate) fn limited(client: Client) -> Server {
    Server {
        role: "workload",
        client,
        deadline: Duration::from_secs(10),
        answer_limit: 4 << 20,
        impersonate: None,
    }
}
