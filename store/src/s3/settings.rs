//! The store's URL, and the `AWS_*` variables that go with it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{Certificate, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;

const OPTIONS: &str = "endpoint, region, ca, instance_role, cache_dir, disk_cache and memory_cache";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Few, since the caller retries too, and says why while it does.
const RETRIES: usize = 2;

#[derive(Clone)]
pub struct Settings {
    /// The URL without its options, for messages.
    pub name: String,
    pub prefix: Path,
    pub cache_dir: Option<PathBuf>,
    pub disk_cache: u64,
    pub memory_cache: u64,
    builder: AmazonS3Builder,
}

impl Settings {
    pub fn parse(url: &str, variables: &BTreeMap<String, String>) -> Result<Self, String> {
        let (name, query) = url.split_once('?').unwrap_or((url, ""));
        let place = name.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if bucket.is_empty() || !bucket.chars().all(is_plain) {
            return Err("write it as s3://BUCKET/PREFIX, with any keys in AWS_* variables".into());
        }
        let prefix = Path::parse(prefix)
            .ok()
            .filter(|_| prefix.split('/').all(|part| part.chars().all(is_plain)));
        let prefix =
            prefix.ok_or("the prefix takes letters, digits, `-`, `.`, `_` and single slashes")?;

        let mut options = BTreeMap::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            options.insert(key, percent_decode_str(value).decode_utf8_lossy().into_owned());
        }
        let variable = |name: &str| variables.get(name).filter(|value| !value.is_empty());
        let cache_home = variable("XDG_CACHE_HOME").map(PathBuf::from);
        let cache_home =
            cache_home.or_else(|| Some(PathBuf::from(variable("HOME")?).join(".cache")));
        let cache_dir = options.remove("cache_dir").map(PathBuf::from);
        let mut size =
            |key, default| options.remove(key).map_or(Ok(default), |text| size(key, &text));
        let settings = Self {
            name: name.trim_end_matches('/').to_owned(),
            prefix,
            cache_dir: cache_dir.or_else(|| Some(cache_home?.join("tailrace/tables"))),
            disk_cache: size("disk_cache", 4 << 30)?,
            memory_cache: size("memory_cache", 64 << 20)?,
            builder: builder(&mut options, variables)?.with_bucket_name(bucket),
        };
        match options.keys().next() {
            Some(key) => Err(format!("`{key}` is not an option; they are {OPTIONS}")),
            None => Ok(settings),
        }
    }

    /// With connections of its own. Asks the server nothing.
    pub fn client(&self, timeout: Duration) -> Result<Arc<dyn ObjectStore>, String> {
        // It fails only if one is installed already.
        #[expect(deprecated, reason = "every other link uses ring too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let timeout = format!("{}s", timeout.as_secs());
        let builder =
            self.builder.clone().with_config(Key::Client(ClientConfigKey::Timeout), timeout);
        Ok(Arc::new(builder.build().map_err(|error| error.to_string())?))
    }
}

fn size(key: &str, text: &str) -> Result<u64, String> {
    let in_units = |(unit, bytes): (&str, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(bytes)
    };
    let bytes = [("MiB", 1 << 20), ("GiB", 1 << 30)].into_iter().find_map(in_units);
    let none = (text == "0").then_some(0);
    bytes.or(none).ok_or_else(|| format!("`{key}` takes a size such as 512MiB or 20GiB, or 0"))
}

/// Takes the options that are the client's out of `options`.
fn builder(
    options: &mut BTreeMap<&str, String>,
    variables: &BTreeMap<String, String>,
) -> Result<AmazonS3Builder, String> {
    let mut given = Vec::new();
    for (name, value) in variables.iter().filter(|(name, _)| name.starts_with("AWS_")) {
        if let (Ok(key), false) =
            (name.to_ascii_lowercase().parse::<Key>(), value.trim().is_empty())
        {
            given.push((key, name.as_str(), value.trim().to_owned()));
        }
    }
    for (key, name) in [(Key::S3Endpoint, "endpoint"), (Key::Region, "region")] {
        given.extend(options.remove(name).map(|value| (key, name, value)));
    }
    // The library panics on what cannot stand in a header or an address.
    if let Some((_, name, _)) =
        given.iter().find(|(.., v)| !v.bytes().all(|b| b.is_ascii_graphic()))
    {
        return Err(format!("`{name}` must be ASCII text with no spaces"));
    }
    let value = |key| given.iter().rfind(|given| given.0 == key).map(|given| given.2.as_str());
    let is_word =
        |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if !value(Key::Region).or(value(Key::DefaultRegion)).is_none_or(is_word) {
        return Err("the region must be a name such as eu-west-1".into());
    }
    let endpoint = value(Key::S3Endpoint).or(value(Key::Endpoint));
    if !endpoint.is_none_or(is_endpoint) {
        return Err("the endpoint must be https://HOST[:PORT] or http://HOST[:PORT]".into());
    }

    let has = |keys: &[Key]| keys.iter().all(|&key| value(key).is_some());
    let has_keys = has(&[Key::AccessKeyId, Key::SecretAccessKey])
        || has(&[Key::WebIdentityTokenFile, Key::RoleArn])
        || has(&[Key::ContainerCredentialsRelativeUri])
        || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile]);
    // Left to itself, the library would ask the instance metadata address for some.
    match options.remove("instance_role").as_deref() {
        Some("true") => {}
        None | Some("false") if has_keys => {}
        None | Some("false") => {
            return Err("there are no keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                        add instance_role=true to use this machine's role"
                .into());
        }
        Some(_) => return Err("`instance_role` is `true` or `false`".into()),
    }

    let mut client = ClientOptions::new()
        .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http:")))
        .with_connect_timeout(CONNECT_TIMEOUT);
    if let Some(file) = options.remove("ca") {
        let pem = std::fs::read(&file).map_err(|error| format!("cannot read {file}: {error}"))?;
        let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
        let roots = roots.ok_or_else(|| format!("{file} holds no PEM certificate"))?;
        client = client.with_no_system_certificates(true);
        client = roots.into_iter().fold(client, ClientOptions::with_root_certificate);
    }
    let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };
    let builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
    Ok(given.into_iter().fold(builder, |builder, (key, _, value)| builder.with_config(key, value)))
}

fn is_endpoint(text: &str) -> bool {
    reqwest::Url::parse(text).is_ok_and(|url| {
        let is_bare =
            url.username().is_empty() && url.password().is_none() && url.query().is_none();
        matches!(url.scheme(), "http" | "https")
            && is_bare
            && !text.contains(['"', '<', '>', '`', '\\', '#'])
    })
}
