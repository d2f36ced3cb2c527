//! Keeps other sites' pages out. A browser says where a request comes from, in headers that no page
//! can set. Other clients send none of them, and are let through.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};

use super::refusal::Refusal;

/// With `hosts`, only those names, `localhost` and addresses are answered.
pub fn check(uri: &Uri, headers: &HeaderMap, hosts: Option<&[String]>) -> Result<(), Refusal> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let called = uri.authority().map(Authority::as_str).or(text(header::HOST.as_str()));
    if let (Some(called), Some(hosts)) = (called, hosts) {
        check_host(called, hosts)?;
    }
    let is_own = match (text("sec-fetch-site"), text(header::ORIGIN.as_str())) {
        // This holds behind a proxy that rewrites the host, but is sent only to HTTPS and loopback.
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => (origin.split_once("://").zip(called))
            .is_some_and(|((_, origin), called)| origin.eq_ignore_ascii_case(called)),
        (None, None) => true,
    };
    // Anyone may link to the console, whose page holds no data and does nothing unasked.
    if is_own || uri.path() == "/" {
        return Ok(());
    }
    let message = "a page of another origin may not call this server";
    Err(Refusal::new(StatusCode::FORBIDDEN, "cross_origin", message))
}

/// A site can point its own name at this server's address, and its page is then of the same origin.
/// Only the name gives that away.
fn check_host(called: &str, hosts: &[String]) -> Result<(), Refusal> {
    let authority = called.parse::<Authority>().ok();
    let name = authority.as_ref().map_or(called, Authority::host);
    let bare = name.trim_end_matches('.');
    let mut known = hosts.iter().map(String::as_str).chain(["localhost"]);
    if name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || known.any(|known| known.trim_end_matches('.').eq_ignore_ascii_case(bare))
    {
        return Ok(());
    }
    let message = format!(
        "this server has no tokens, so it answers only to names that it knows; \
         if `{name}` is one of its own, start it with --allow-host {name}"
    );
    Err(Refusal::new(StatusCode::FORBIDDEN, "unknown_host", message))
}

/// Parses a value of `--allow-host`.
pub fn host_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match text.trim() {
        name if !name.is_empty() && name.chars().all(is_plain) => Ok(name.to_owned()),
        _ => Err("expected a host name with no scheme or port, such as tailrace.example.com"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(uri: &str, headers: &[(&'static str, &str)]) -> Option<&'static str> {
        let header = |(name, value): &(&'static str, &str)| {
            (header::HeaderName::from_static(name), value.parse().unwrap())
        };
        let (headers, hosts) = (headers.iter().map(header).collect(), ["c1.internal".to_owned()]);
        check(&uri.parse().unwrap(), &headers, Some(&hosts)).err().map(|refusal| refusal.code)
    }

    #[test]
    fn only_addresses_and_known_names_are_answered() {
        for host in ["127.0.0.1:7400", "[::1]:7400", "10.0.0.7", "LOCALHOST:1", "c1.internal.:80"] {
            assert_eq!(refused("/", &[("host", host)]), None, "{host}");
        }
        for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test:7400", "a b", ""] {
            assert_eq!(refused("/", &[("host", host)]), Some("unknown_host"), "{host}");
        }
        // HTTP/2 has the name in the address.
        assert_eq!(refused("https://other.test/metrics", &[]), Some("unknown_host"));
    }

    #[test]
    fn only_the_consoles_own_page_may_call() {
        let from = |header| refused("/api/v1/pipelines", &[("host", "10.0.0.7:7400"), header]);
        for own in [
            ("user-agent", "curl"),
            ("sec-fetch-site", "same-origin"),
            ("sec-fetch-site", "none"),
            ("origin", "http://10.0.0.7:7400"),
        ] {
            assert_eq!(from(own), None, "{own:?}");
        }
        for other in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "http://10.0.0.7:7401"),
            ("origin", "null"),
        ] {
            assert_eq!(from(other), Some("cross_origin"), "{other:?}");
            assert_eq!(refused("/", &[other]), None);
        }
    }
}
