//! A resource's keys, read for each request so that rotated ones are used at once.

use std::sync::Arc;

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tailrace_model::fault::Fault;
use tailrace_model::plan::S3Keys;

use crate::{ResourceManager, secret};

pub struct Keys {
    pub keys: Option<S3Keys>,
    pub resources: ResourceManager,
}

impl Keys {
    pub fn resolve(&self) -> Result<AwsCredential, Fault> {
        let Some(S3Keys { access_key_id, secret_access_key, session_token }) = &self.keys else {
            return Ok(AwsCredential {
                key_id: String::new(),
                secret_key: String::new(),
                token: None,
            });
        };
        // The library panics on what cannot stand in a header.
        let resolve = |secret, field| {
            let value = secret::resolve(secret, field, self.resources.policy())?;
            match value.trim() {
                key if !key.is_empty() && key.bytes().all(|b| (b' '..=b'~').contains(&b)) => {
                    Ok(key.to_owned())
                }
                _ => Err(Fault::needs_person(
                    "s3_settings",
                    format!("`{field}` must be one line of ASCII text, and not empty"),
                )),
            }
        };
        Ok(AwsCredential {
            key_id: resolve(access_key_id, "access_key_id")?,
            secret_key: resolve(secret_access_key, "secret_access_key")?,
            token: session_token
                .as_ref()
                .map(|token| resolve(token, "session_token"))
                .transpose()?,
        })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed =
            |fault: Fault| object_store::Error::Generic { store: "S3", source: fault.into() };
        self.resolve().map(Arc::new).map_err(failed)
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}
