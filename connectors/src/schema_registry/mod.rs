//! A client for the API of Confluent's Schema Registry, which others implement too.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use reqwest::{Certificate, Client, StatusCode, Url};
use serde::Deserialize;
use tailrace_model::fault::Fault;
use tailrace_model::plan::{self, RegistryLogin};

use crate::{ResourceManager, http, secret};

/// Of a schema together with all that it refers to.
pub const MAX_SCHEMA_SIZE: usize = 4 << 20;
const MAX_REFERENCES: usize = 200;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The registry's own code for an id that it lacks. Any other 404 may be a proxy's.
const SCHEMA_NOT_FOUND: u32 = 40403;
/// A replica may hear of a schema later than the topic does.
const REPLICA_LAG: Duration = Duration::from_secs(1);
/// So that a run of junk does not wait at each record.
const BETWEEN_VAIN_WAITS: Duration = Duration::from_secs(10);

pub struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub language: String,
    pub text: String,
    /// The texts that it needs, directly or not, by the names that they are needed under.
    pub references: BTreeMap<String, String>,
}

impl Registered {
    pub fn size(&self) -> usize {
        self.text.len() + self.references.values().map(String::len).sum::<usize>()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

pub struct Registry {
    plan: plan::Registry,
    url: Url,
    client: Client,
    resources: ResourceManager,
    waited_in_vain: Option<Instant>,
}

impl Registry {
    /// Asks the registry nothing.
    pub fn new(plan: &plan::Registry, resources: &ResourceManager) -> Result<Self, Fault> {
        let unusable = |why: String| {
            let message = format!("cannot use the schema registry at {}: {why}", plan.url);
            Fault::needs_person("registry_settings", message)
        };
        let url = Url::parse(&plan.url).map_err(|error| unusable(error.to_string()))?;
        http::prepare_tls();
        let mut client = Client::builder().connect_timeout(http::CONNECT_TIMEOUT).timeout(TIMEOUT);
        if let Some(ca) = &plan.ca {
            let pem = secret::resolve(ca, "ca", resources.policy())?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|r| !r.is_empty());
            let roots = roots.ok_or_else(|| unusable("`ca` holds no PEM certificate".into()))?;
            client = client.tls_certs_only(roots);
        } else if url.scheme() == "http" {
            // A machine need have no root certificates for this.
            client = client.tls_certs_only([]);
        }
        let client = client.redirect(reqwest::redirect::Policy::none()).build();
        let client = client.map_err(|error| unusable(http::root_cause(&error)))?;
        let (plan, resources) = (plan.clone(), resources.clone());
        Ok(Self { plan, url, client, resources, waited_in_vain: None })
    }

    /// Asks what a reader would, so that no wider right is needed.
    pub fn check(&self) -> Result<(), Fault> {
        self.get(&["schemas", "ids", "1"], None).map(drop)
    }

    /// Nothing if the registry says that it has no such schema.
    pub fn schema(&mut self, id: u32) -> Result<Option<Registered>, Fault> {
        // Ids are signed, and a registry cannot parse a larger one.
        let Ok(id) = i32::try_from(id) else { return Ok(None) };
        let path = ["schemas", "ids", &id.to_string()];
        let mut found = self.get(&path, None)?;
        if found.is_none() && self.waited_in_vain.is_none_or(|t| t.elapsed() > BETWEEN_VAIN_WAITS) {
            std::thread::sleep(REPLICA_LAG);
            found = self.get(&path, None)?;
            self.waited_in_vain = found.is_none().then(Instant::now);
        }
        let Some(Entry { schema, schema_type, references }) = found else { return Ok(None) };

        let language = schema_type.unwrap_or_else(|| "AVRO".to_owned());
        let mut registered = Registered { language, text: schema, references: BTreeMap::new() };
        let mut wanted = references.unwrap_or_default();
        while let Some(Reference { name, subject, version }) = wanted.pop() {
            if registered.references.contains_key(&name) {
                continue;
            }
            let path = ["subjects", &subject, "versions", &version.to_string()];
            let entry = self.get(&path, Some("deleted=true"))?;
            let entry = entry.ok_or_else(|| self.outage(&format!("it lacks `{subject:.100}`")))?;
            registered.references.insert(name, entry.schema);
            wanted.extend(entry.references.unwrap_or_default());
            if registered.references.len() > MAX_REFERENCES || registered.size() > MAX_SCHEMA_SIZE {
                let message = format!(
                    "the registry's schema {id} needs over {MAX_REFERENCES} others, or over {} MiB",
                    MAX_SCHEMA_SIZE >> 20
                );
                return Err(Fault::needs_person("schema_unusable", message));
            }
        }
        Ok(Some(registered))
    }

    fn get(&self, path: &[&str], query: Option<&str>) -> Result<Option<Entry>, Fault> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.set_query(query);
        let asked = url.path().to_owned();
        // Read each time, so that a rotated secret is used.
        let resolve = |secret, field| secret::resolve(secret, field, self.resources.policy());
        let request = match (self.client.get(url), &self.plan.login) {
            (request, None) => request,
            (request, Some(RegistryLogin::Bearer(token))) => {
                request.bearer_auth(resolve(token, "token")?)
            }
            (request, Some(RegistryLogin::Basic { username, password })) => request
                .basic_auth(resolve(username, "username")?, Some(resolve(password, "password")?)),
        };
        let answer = http::run(async move {
            let (mut response, mut body) = (request.send().await?, Vec::new());
            while body.len() <= 2 * MAX_SCHEMA_SIZE
                && let Some(chunk) = response.chunk().await?
            {
                body.extend_from_slice(&chunk);
            }
            Ok::<_, reqwest::Error>((response.status(), body))
        })?;
        let (status, body) = answer.map_err(|error| self.outage(&http::root_cause(&error)))?;
        let code = serde_json::from_slice(&body).ok().map(|Refusal { error_code }| error_code);
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map(Some).map_err(|_| {
                self.outage(&format!("its answer to {asked} is not a schema, or is too large"))
            }),
            StatusCode::NOT_FOUND if code == Some(SCHEMA_NOT_FOUND) => Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Fault::needs_person(
                "registry_denied",
                format!(
                    "the schema registry at {} answers {status} to {asked}; check the resource's \
                     `username` and `password`, or its `token`",
                    self.plan.url
                ),
            )),
            _ => Err(self.outage(&format!("it answers {status} to {asked}"))),
        }
    }

    fn outage(&self, why: &str) -> Fault {
        let message = format!("cannot get a schema from the registry at {}: {why}", self.plan.url);
        Fault::retry("registry_unavailable", message)
    }
}
