//! What a `postgres://` URL says: where to connect, how to secure that, and which schema to use.

use std::net::IpAddr;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

const KEEPALIVE: Duration = Duration::from_secs(5);
/// Hosts are tried in turn, and one whose packets are dropped must leave time for the next.
const HOST_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Of `[a-z0-9_]`, so it is safe inside SQL.
    pub schema: Option<String>,
    /// Names the server in messages. Never holds the password.
    pub place: String,
}

#[derive(Default)]
struct OwnOptions {
    schema: Option<String>,
    sslmode: Option<String>,
    sslrootcert: Option<String>,
    sslcert: Option<String>,
    sslkey: Option<String>,
}

impl OwnOptions {
    /// Also returns the URL without them, which the client would not know.
    fn take_from(url: &str) -> (Self, String) {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut own, mut passed_on) = (Self::default(), Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let slot = match name {
                "schema" => &mut own.schema,
                "sslmode" => &mut own.sslmode,
                "sslrootcert" => &mut own.sslrootcert,
                "sslcert" => &mut own.sslcert,
                "sslkey" => &mut own.sslkey,
                _ => {
                    passed_on.push(option);
                    continue;
                }
            };
            *slot =
                Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned());
        }
        (own, format!("{base}?{}", passed_on.join("&")))
    }
}

impl Settings {
    /// The files that `parse` would read for `url`.
    pub fn files(url: &str) -> Vec<String> {
        let (own, _) = OwnOptions::take_from(url);
        let roots = own.sslrootcert.filter(|path| path != "system");
        [roots, own.sslcert, own.sslkey].into_iter().flatten().collect()
    }

    pub fn parse(url: &str, password: Option<String>) -> Result<Self, String> {
        let (own, rest) = OwnOptions::take_from(url);
        let mut config = rest.parse::<Config>().map_err(|error| super::explain(&error))?;
        if config.get_hosts().is_empty() || config.get_user().is_none() {
            return Err("write it as postgres://USER@HOST:PORT/DATABASE".into());
        }
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("tailrace");
        }
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(3);
        if config.get_hosts().len() > 1 && config.get_connect_timeout().is_none() {
            config.connect_timeout(HOST_TIMEOUT);
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);

        let encrypts = match own.sslmode.as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("prefer") => {
                own.sslrootcert.is_some() || !config.get_hosts().iter().all(is_local)
            }
            Some(other) => {
                return Err(format!("sslmode `{other}` is not known: use verify-full or disable"));
            }
        };
        config.ssl_mode(if encrypts { SslMode::Require } else { SslMode::Disable });

        let schema = own.schema.clone();
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if schema.iter().any(|name| !(1..=63).contains(&name.len()) || !name.chars().all(is_plain))
        {
            return Err("a schema's name is 1 to 63 lower-case letters, digits and `_`".into());
        }
        let ports = config.get_ports();
        let address = |(index, host): (usize, &Host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(host) => format!("{host}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        };
        let addresses: Vec<_> = config.get_hosts().iter().enumerate().map(address).collect();
        let place = format!("PostgreSQL at {}", addresses.join(","));
        Ok(Self { config, tls: MakeRustlsConnect::new(tls(&own, encrypts)?), schema, place })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

fn tls(own: &OwnOptions, encrypts: bool) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match own.sslrootcert.as_deref() {
        _ if !encrypts => Vec::new(),
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => certificates(path)?,
    });
    #[expect(deprecated, reason = "this takes the one provider built in, ring, as tonic does")]
    let builder = ClientConfig::builder().with_root_certificates(roots);
    match (&own.sslcert, &own.sslkey) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(key)) => {
            let private = PrivateKeyDer::from_pem_file(key)
                .map_err(|error| format!("cannot read a PEM key from {key}: {error}"))?;
            builder
                .with_client_auth_cert(certificates(certificate)?, private)
                .map_err(|error| format!("cannot use {certificate} with {key}: {error}"))
        }
        _ => Err("give both sslcert and sslkey, or neither".into()),
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    match read {
        Ok(certificates) if certificates.is_empty() => {
            Err(format!("{path} holds no PEM certificate"))
        }
        read => read.map_err(|error| format!("cannot read {path}: {error}")),
    }
}
