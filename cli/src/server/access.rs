//! The flags that say who may call a server.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use tailrace_proto::link::{self, ServerSettings, TlsFiles, Token, Tokens};

use crate::exit::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AccessArgs {
    /// Holds the token that may read and change pipelines
    #[arg(long, value_name = "FILE", env = "TAILRACE_ADMIN_TOKEN_FILE")]
    admin_token_file: Option<PathBuf>,
    /// Holds the token that may only read
    #[arg(long, value_name = "FILE", env = "TAILRACE_READ_TOKEN_FILE")]
    read_token_file: Option<PathBuf>,
    /// Holds the token with which workers call controllers and each other
    #[arg(long, value_name = "FILE", env = "TAILRACE_WORKER_TOKEN_FILE")]
    worker_token_file: Option<PathBuf>,
    /// This process's certificate, in PEM form. Turns TLS on
    #[arg(long, value_name = "FILE", env = "TAILRACE_TLS_CERT_FILE")]
    tls_cert_file: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", env = "TAILRACE_TLS_KEY_FILE")]
    tls_key_file: Option<PathBuf>,
    /// The authority that signs the others' certificates [default: the system's]
    #[arg(long, value_name = "FILE", env = "TAILRACE_TLS_CA_FILE")]
    tls_ca_file: Option<PathBuf>,
    /// Refuse callers that have no certificate from that authority
    #[arg(long, env = "TAILRACE_TLS_REQUIRE_CLIENT_CERT", value_parser = BoolishValueParser::new())]
    tls_require_client_cert: bool,
    /// Listen beyond loopback even without both tokens and TLS
    #[arg(long, env = "TAILRACE_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
    /// Without tokens: a further host name by which HTTP clients may call it. May repeat
    #[arg(long, value_name = "NAME", env = "TAILRACE_ALLOW_HOST", value_delimiter = ',')]
    #[arg(value_parser = crate::http::host_name)]
    pub allow_host: Vec<String>,
}

impl AccessArgs {
    /// Reads the files, and checks that they are enough to listen on `address`.
    pub fn settings(&self, address: SocketAddr) -> Result<ServerSettings, Failure> {
        let token = |file: &Option<PathBuf>| file.as_deref().map(Token::read).transpose();
        let read = || -> Result<_, link::Error> {
            let settings = ServerSettings {
                tokens: Tokens {
                    admin: token(&self.admin_token_file)?,
                    read: token(&self.read_token_file)?,
                    worker: token(&self.worker_token_file)?,
                },
                tls: TlsFiles {
                    ca: self.tls_ca_file.clone(),
                    cert: self.tls_cert_file.clone(),
                    key: self.tls_key_file.clone(),
                },
                require_client_cert: self.tls_require_client_cert,
                insecure: self.insecure,
            };
            settings.check(address).map(|()| settings)
        };
        read().map_err(super::wrong)
    }
}

pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port.parse().ok().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port))),
        None => text.parse().ok(),
    };
    address.ok_or("expected an address and a port, such as 127.0.0.1:7400")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_an_address_and_a_port() {
        assert_eq!(listen_address("localhost:0").unwrap().to_string(), "127.0.0.1:0");
        assert_eq!(listen_address("[::1]:7400").unwrap().port(), 7400);
        for refused in ["127.0.0.1", "7400", "localhost:99999"] {
            assert!(listen_address(refused).is_err(), "{refused}");
        }
    }
}
