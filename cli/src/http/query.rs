//! A request's query string.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::refusal::Refusal;

/// One that has not been checked yet.
pub struct Query(Parameters);

pub struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let pairs = axum::extract::Query::try_from_uri(&parts.uri);
        Ok(Self(Parameters(pairs.map_err(|e| Refusal::invalid(e.body_text()))?.0)))
    }
}

impl Query {
    /// Any other name is refused: a misspelt `dry_run` must not make the change.
    pub fn of(self, known: &[&str]) -> Result<Parameters, Refusal> {
        let Some((name, _)) = self.0.0.iter().find(|(name, _)| !known.contains(&&**name)) else {
            return Ok(self.0);
        };
        let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Err(Refusal::invalid(format!("unknown parameter `{name}`; this call takes {takes}")))
    }
}

impl Parameters {
    pub fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    pub fn one<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Refusal> {
        self.parsed(name, str::parse)
    }

    /// The name alone means true.
    pub fn flag(&self, name: &str) -> Result<bool, Refusal> {
        let flag = self.parsed(name, |text| match &*text.to_ascii_lowercase() {
            "" | "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err("expected true or false"),
        });
        Ok(flag?.unwrap_or(false))
    }

    pub fn parsed<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Refusal> {
        match &self.all(name)[..] {
            [] => Ok(None),
            [text] => (parse(text).map(Some))
                .map_err(|why| Refusal::invalid(format!("`{name}` cannot be `{text}`: {why}"))),
            _ => Err(Refusal::invalid(format!("give `{name}` only once"))),
        }
    }
}
