//! Certificates and keys, read from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::{Error, read_small, root_cause};

/// In PEM form: a chain of certificates, and its key.
type KeyPair = (Vec<u8>, Vec<u8>);

/// With any of these set, links use TLS.
#[derive(Debug, Clone, Default)]
pub struct TlsFiles {
    /// Signs the other side's certificate. Without it, the system's authorities are trusted.
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsFiles {
    pub(super) fn client(&self) -> Result<Option<ClientTlsConfig>, Error> {
        let (authority, identity) = (self.authority()?, self.identity()?);
        if authority.is_none() && identity.is_none() {
            return Ok(None);
        }
        let config = match authority {
            Some(authority) => ClientTlsConfig::new().ca_certificate(authority),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let identity = identity.map(|(cert, key)| Identity::from_pem(cert, key));
        Ok(Some(identity.into_iter().fold(config, ClientTlsConfig::identity)))
    }

    pub(super) fn server(&self, mutual: bool) -> Result<Option<TlsAcceptor>, Error> {
        let Some(identity) = self.identity()? else {
            if mutual || self.ca.is_some() {
                return Err(Error(
                    "TLS on a server needs --tls-cert-file and --tls-key-file".into(),
                ));
            }
            return Ok(None);
        };
        let clients = match (mutual, self.authority()?) {
            (false, _) => None,
            (true, Some(authority)) => Some(authority),
            (true, None) => {
                return Err(Error("--tls-require-client-cert needs --tls-ca-file".into()));
            }
        };
        let unusable =
            |e: Box<dyn std::error::Error>| format!("cannot use TLS: {}", root_cause(&*e));
        acceptor(&identity, clients.as_ref()).map(Some).map_err(unusable).map_err(Error)
    }

    fn authority(&self) -> Result<Option<Certificate>, Error> {
        self.ca
            .as_deref()
            .map(|ca| read_pem(ca, "CERTIFICATE").map(Certificate::from_pem))
            .transpose()
    }

    fn identity(&self) -> Result<Option<KeyPair>, Error> {
        match (&self.cert, &self.key) {
            (None, None) => Ok(None),
            (Some(cert), Some(key)) => {
                Ok(Some((read_pem(cert, "CERTIFICATE")?, read_pem(key, "PRIVATE KEY")?)))
            }
            _ => Err(Error("--tls-cert-file and --tls-key-file go together".into())),
        }
    }
}

/// tonic's own offers only HTTP/2, and so would turn away the many HTTP clients that lack it.
fn acceptor(
    (chain, key): &KeyPair,
    clients: Option<&Certificate>,
) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let certificates =
        |pem: &[u8]| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    #[allow(deprecated, reason = "it is the provider that the clients have, through tonic")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = match clients {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(authority) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(authority.as_ref())?);
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(chain)?, PrivateKeyDer::from_pem_slice(key)?)?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// A file of the wrong kind would otherwise only show as failing handshakes.
fn read_pem(path: &Path, label: &str) -> Result<Vec<u8>, Error> {
    let pem = read_small(path)?;
    if !String::from_utf8_lossy(&pem).contains(&format!("{label}-----")) {
        return Err(Error(format!(
            "{} holds no {} in PEM form",
            path.display(),
            label.to_lowercase()
        )));
    }
    Ok(pem)
}
