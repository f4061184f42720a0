//! The certificates, keys and tokens of one sandbox.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Each actor is its own user, so that the audit log tells them apart. unmoor and Flux both reach a workload
/// cluster as `fleet`, or as `fleet-renewed` after a rotation. `reader` runs the commands that must write nothing.
/// All but `owner` are administrators.
const USERS: [&str; 9] = [
    "admin",
    "kube-controller-manager",
    "node",
    "flux",
    "fleet",
    "fleet-renewed",
    "operator",
    "reader",
    "owner",
];

pub struct Pki {
    authority: CertifiedIssuer<'static, KeyPair>,
    accounts: KeyPair,
    /// The names and addresses in every server's certificate.
    names: Vec<String>,
}

/// P-256, as in k3s. rcgen's default is P-384, with which a handshake would cost more than all the rest of a probe.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

impl Pki {
    pub fn new(names: Vec<String>) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "sandbox");
        let authority = CertifiedIssuer::self_signed(params, new_key()?)?;
        Ok(Self { authority, accounts: new_key()?, names })
    }

    /// Writes the files that the control planes read.
    pub fn write(&self, directory: &Path) -> Result<()> {
        let (certificate, key) = self.issue(CertificateParams::new(self.names.clone())?)?;
        let token = |user| {
            format!(
                "{},{user},{user},{}\n",
                self.token(user),
                if user == "owner" { user } else { "system:masters" }
            )
        };
        for (name, contents) in [
            ("ca.crt", self.authority()),
            ("server.crt", certificate),
            ("server.key", key),
            ("accounts.key", self.accounts.serialize_pem()),
            ("accounts.pub", self.accounts.public_key_pem()),
            ("tokens.csv", USERS.map(token).concat()),
        ] {
            fs::write(directory.join(name), contents)?;
        }
        Ok(())
    }

    /// The authority's certificate, as PEM.
    pub fn authority(&self) -> String {
        self.authority.pem()
    }

    fn issue(&self, params: CertificateParams) -> Result<(String, String)> {
        let key = new_key()?;
        Ok((params.signed_by(&key, &self.authority)?.pem(), key.serialize_pem()))
    }

    /// A TLS acceptor for the sandbox's own servers.
    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let (certificate, key) = self.issue(CertificateParams::new(self.names.clone())?)?;
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
        #[expect(deprecated, reason = "it is the provider that kube brings, and this is loopback")]
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
        Ok(Arc::new(config).into())
    }

    pub fn token(&self, user: &str) -> String {
        hex::encode(&Sha256::digest(format!("{}{user}", self.accounts.serialize_pem()))[..16])
    }

    /// The `user` of a kubeconfig as kubeadm, Kamaji and k3s write it.
    pub fn certificate_user(&self, user: &str) -> Result<Value> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        let (certificate, key) = self.issue(params)?;
        Ok(
            json!({ "client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key) }),
        )
    }

    pub fn kubeconfig(&self, port: u16, user: &str) -> Value {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": STANDARD.encode(self.authority.pem()),
        });
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{ "name": "sandbox", "context": { "cluster": "sandbox", "user": user } }],
            "clusters": [{ "name": "sandbox", "cluster": cluster }],
            "users": [{ "name": user, "user": { "token": self.token(user) } }],
        })
    }
}
