//! Election and the layout, on etcd.
//!
//! Whoever creates `leader`, under a lease, leads until the lease lapses. The others look at the
//! key a few times a second, which needs no watch to be resumed after an outage.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, GetOptions, Identity, PutOptions,
    TlsOptions, Txn, TxnOp,
};
use tailrace_proto::{Layout, link};

use super::Coordinator;
use super::entries::{self, Entries};
use crate::Error;

/// etcd looks for lapsed leases twice a second, so a new leader is elected within 3.7 s.
const TTL_SECONDS: u64 = 3;
/// How long after asking for a renewal it is relied on. Less than the TTL, since clocks differ.
const TRUSTED: Duration = Duration::from_millis(TTL_SECONDS * 900);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(400);
const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// Short enough to try a second member before the lease lapses.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct EtcdConfig {
    /// `http://HOST:PORT`, `https://HOST:PORT`, or `HOST:PORT`.
    pub endpoints: Vec<String>,
    /// Keeps clusters apart that share an etcd.
    pub namespace: String,
    /// Where the others reach this controller.
    pub advertise: String,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// A name and a password.
    pub user: Option<(String, String)>,
}

pub struct EtcdCoordinator {
    endpoints: Vec<String>,
    options: ConnectOptions,
    prefix: String,
    advertise: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Counts the failures, and so picks the endpoint in use.
    turn: usize,
    client: Option<Client>,
    /// The last that was granted, which may still hold the leader key.
    lease: Option<i64>,
    leadership: Option<Leadership>,
    leader: Option<String>,
    /// What etcd holds under `layout/`.
    layout: Entries,
}

#[derive(Clone, Copy)]
struct Leadership {
    lease: i64,
    /// At which the leader key was created.
    revision: i64,
    trusted_until: Instant,
}

impl EtcdCoordinator {
    /// Checks `config` and reads its files. It does not wait for etcd to be up.
    pub fn new(config: EtcdConfig) -> Result<Self, Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=128).contains(&config.namespace.len()) || !config.namespace.chars().all(is_plain) {
            let rule = "a namespace is up to 128 letters, digits, `-`, `_` and `.`";
            return Err(Error::Invalid(rule.to_owned()));
        }
        let mut options =
            ConnectOptions::new().with_connect_timeout(TIMEOUT).with_require_leader(true);
        let tls = tls(&config)?;
        if config.endpoints.is_empty() {
            return Err(Error::Invalid("etcd needs at least one address".to_owned()));
        }
        for endpoint in &config.endpoints {
            check_endpoint(endpoint, tls.is_some())?;
        }
        if let Some(tls) = tls {
            options = options.with_tls(tls);
        }
        if let Some((name, password)) = config.user {
            options = options.with_user(name, password).with_auto_token_refresh(true);
        }
        Ok(Self {
            endpoints: config.endpoints,
            options,
            prefix: format!("/tailrace/{}/", config.namespace),
            advertise: config.advertise,
            state: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// After a failure, the next call makes a new connection, to the next endpoint.
    async fn call<T, F>(
        &self,
        timeout: Duration,
        call: impl FnOnce(Client) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let (turn, client) = {
            let state = self.state();
            (state.turn, state.client.clone())
        };
        let endpoint = &self.endpoints[turn % self.endpoints.len()];
        let attempt = async {
            let client = match client {
                Some(client) => client,
                None => {
                    let client = Client::connect([endpoint], Some(self.options.clone())).await?;
                    self.state().client.insert(client).clone()
                }
            };
            call(client).await
        };
        let cause = match tokio::time::timeout(timeout, attempt).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(etcd_client::Error::GRpcStatus(status))) => link::describe(&status),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".to_owned(),
        };
        let mut state = self.state();
        if state.turn == turn {
            (state.turn, state.client) = (turn + 1, None);
        }
        Err(Error::Unavailable(format!("etcd at {endpoint}: {cause}")))
    }

    async fn get(&self, name: &str, timeout: Duration) -> Result<Option<String>, Error> {
        let key = self.key(name);
        let found = self.call(timeout, |mut etcd| async move { etcd.get(key, None).await }).await?;
        Ok(found.kvs().first().map(|kv| String::from_utf8_lossy(kv.value()).into_owned()))
    }

    /// Carries out `operations` if this controller's leader key is still there.
    async fn write(&self, operations: Vec<TxnOp>) -> Result<(), Error> {
        let Leadership { lease, revision, .. } = self.state().leadership.ok_or(Error::Deposed)?;
        // Revisions start again if etcd loses its data, so the lease is compared too.
        let leads = [
            Compare::create_revision(self.key("leader"), CompareOp::Equal, revision),
            Compare::lease(self.key("leader"), CompareOp::Equal, lease),
        ];
        // With no operation at all, etcd would answer from one member's copy, with no quorum.
        let read = TxnOp::get(self.key("leader"), None);
        let txn = Txn::new().when(leads).and_then(operations).or_else([read]);
        let answer = self.call(TIMEOUT, |mut etcd| async move { etcd.txn(txn).await }).await?;
        if answer.succeeded() { Ok(()) } else { Err(Error::Deposed) }
    }

    /// Returns whether it won.
    async fn stand(&self) -> Result<bool, Error> {
        let trusted_until = Instant::now() + TRUSTED;
        let grant =
            |mut etcd: Client| async move { etcd.lease_grant(TTL_SECONDS as i64, None).await };
        let lease = self.call(TIMEOUT, grant).await?.id();
        self.state().lease = Some(lease);
        let key = self.key("leader");
        let put = TxnOp::put(&*key, &*self.advertise, Some(PutOptions::new().with_lease(lease)));
        let is_vacant = Compare::create_revision(key, CompareOp::Equal, 0);
        let txn = Txn::new().when([is_vacant]).and_then([put]);
        let answer = self.call(TIMEOUT, |mut etcd| async move { etcd.txn(txn).await }).await?;
        let revision = answer.header().filter(|_| answer.succeeded()).map(|h| h.revision());
        self.state().leadership =
            revision.map(|revision| Leadership { lease, revision, trusted_until });
        Ok(revision.is_some())
    }

    /// Returns whether etcd still has the lease.
    async fn renew(&self, lease: i64) -> Result<bool, Error> {
        let renew = |mut etcd: Client| async move {
            let (mut keeper, mut answers) = match etcd.lease_keep_alive(lease).await {
                Err(etcd_client::Error::LeaseKeepAliveError(_)) => return Ok(false),
                opened => opened?,
            };
            // This only queues the request. The answer says whether it worked.
            keeper.keep_alive().await?;
            Ok(answers.message().await?.is_some_and(|answer| answer.ttl() > 0))
        };
        self.call(ELECTION_TIMEOUT, renew).await
    }
}

#[async_trait]
impl Coordinator for EtcdCoordinator {
    async fn campaign(&self) -> Result<(), Error> {
        self.resign().await;
        loop {
            let leader = self.get("leader", TIMEOUT).await?;
            let is_vacant = leader.is_none();
            // The key of an earlier process at this address is only waiting to lapse.
            self.state().leader = leader.filter(|leader| *leader != self.advertise);
            if is_vacant && self.stand().await? {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn hold(&self) {
        loop {
            let asked_at = Instant::now();
            let leadership = self.state().leadership.filter(|held| asked_at < held.trusted_until);
            let Some(Leadership { lease, .. }) = leadership else { return };
            let pause = match self.renew(lease).await {
                Ok(true) => {
                    if let Some(leadership) = &mut self.state().leadership {
                        leadership.trusted_until = asked_at + TRUSTED;
                    }
                    RENEWAL_INTERVAL
                }
                Ok(false) => return self.state().leadership = None,
                Err(_) => POLL_INTERVAL,
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn is_leading(&self) -> bool {
        self.state().leadership.is_some_and(|held| Instant::now() < held.trusted_until)
    }

    async fn confirm_leadership(&self) -> Result<(), Error> {
        self.write(Vec::new()).await
    }

    async fn resign(&self) {
        let lease = {
            let mut state = self.state();
            state.leadership = None;
            state.lease.take()
        };
        if let Some(lease) = lease {
            // If this fails, the lease lapses by itself.
            let revoke = |mut etcd: Client| async move { etcd.lease_revoke(lease).await };
            let _ = self.call(ELECTION_TIMEOUT, revoke).await;
        }
    }

    fn leader(&self) -> Option<String> {
        self.state().leader.clone()
    }

    async fn bind_store(&self, id: u64) -> Result<(), Error> {
        let (key, id) = (self.key("store"), format!("{id:016x}"));
        match self.get("store", TIMEOUT).await? {
            None => self.write(vec![TxnOp::put(key, id, None)]).await,
            Some(bound) if bound == id => Ok(()),
            Some(bound) => Err(Error::Damaged(format!(
                "this namespace belongs to store {bound}, and --store names store {id}; correct \
                 --store, use another --namespace, or delete the keys under {} from etcd",
                self.prefix
            ))),
        }
    }

    async fn layout(&self) -> Result<Layout, Error> {
        let prefix = self.key("layout/");
        let (key, all) = (prefix.clone(), Some(GetOptions::new().with_prefix()));
        let get = |etcd: Client| async move {
            etcd.kv_client().max_decoding_message_size(usize::MAX).get(key, all).await
        };
        let found = self.call(TIMEOUT, get).await?;
        let stored: Entries = (found.kvs().iter())
            .filter_map(|kv| {
                Some((kv.key_str().ok()?.strip_prefix(&prefix)?.to_owned(), kv.value().to_vec()))
            })
            .collect();
        let layout = entries::join(&stored);
        self.state().layout = stored;
        Ok(layout)
    }

    async fn write_layout(&self, layout: &Layout) -> Result<(), Error> {
        let new = entries::split(layout);
        let transactions = entries::transactions(&self.state().layout, &new);
        for edits in transactions {
            // Until etcd answers, these are unknown. No real value is this byte alone.
            self.state().layout.extend(edits.iter().map(|(name, _)| (name.clone(), vec![0])));
            let operation = |(name, value): entries::Edit| {
                let key = self.key(&format!("layout/{name}"));
                match value {
                    Some(value) => TxnOp::put(key, value, None),
                    None => TxnOp::delete(key, None),
                }
            };
            self.write(edits.into_iter().map(operation).collect()).await?;
        }
        self.state().layout = new;
        Ok(())
    }
}

fn check_endpoint(endpoint: &str, has_tls: bool) -> Result<(), Error> {
    let (scheme, address) = endpoint.split_once("://").unwrap_or(("", endpoint));
    let uri = format!("http://{address}").parse::<tonic::transport::Uri>().ok();
    let is_address = uri.is_some_and(|uri| uri.port().is_some() && uri.path() == "/");
    if address.contains('@') {
        Err(Error::Invalid("an etcd address cannot hold a user or a password".to_owned()))
    } else if !is_address || !["", "http", "https"].contains(&scheme) {
        Err(Error::Invalid(format!(
            "`{endpoint}` is no etcd address, such as http://127.0.0.1:2379"
        )))
    } else if scheme == "http" && has_tls {
        Err(Error::Invalid(format!("etcd is reached with TLS, so {endpoint} must be https://")))
    } else {
        Ok(())
    }
}

fn tls(config: &EtcdConfig) -> Result<Option<TlsOptions>, Error> {
    let read = |path: &Path| {
        std::fs::read(path)
            .map_err(|e| Error::Invalid(format!("cannot read {}: {e}", path.display())))
    };
    let tls = match &config.ca_file {
        Some(ca) => TlsOptions::new().ca_certificate(Certificate::from_pem(read(ca)?)),
        None => TlsOptions::new().with_native_roots(),
    };
    match (&config.cert_file, &config.key_file) {
        (Some(cert), Some(key)) => {
            Ok(Some(tls.identity(Identity::from_pem(read(cert)?, read(key)?))))
        }
        (None, None) => {
            let is_https = config.endpoints.iter().any(|endpoint| endpoint.starts_with("https://"));
            Ok((is_https || config.ca_file.is_some()).then_some(tls))
        }
        _ => Err(Error::Invalid("a certificate for etcd and its key go together".to_owned())),
    }
}
