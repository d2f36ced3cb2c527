//! What a client sends to a controller: a Spec, a DynamicSpec, or both.

use serde_json::{Map, Value as Json};

use super::{Diagnostics, Document, SpecFile, tree::Value};
use crate::plan::Plan;

const SPEC: &str = "spec";
const DYNAMIC_SPEC: &str = "dynamic_spec";

#[derive(Debug, Clone)]
pub struct Submission {
    pub name: String,
    document: Document,
}

impl Document {
    /// The YAML to send. A Spec is checked here, where its errors have their places.
    pub fn to_submission(&self) -> Result<String, Diagnostics> {
        let Submission { document, .. } = Submission::new(self.clone())?;
        if has(&document, SPEC) {
            Plan::new(&document)?;
        }
        Ok(document.to_file())
    }
}

impl Submission {
    /// An unexpanded variable is refused.
    pub fn parse(yaml: &str) -> Result<Self, Diagnostics> {
        let file = SpecFile { name: "submitted".to_owned(), bytes: yaml.into() };
        Self::new(super::read(&[file], None)?)
    }

    fn new(document: Document) -> Result<Self, Diagnostics> {
        if !has(&document, SPEC) && !has(&document, DYNAMIC_SPEC) {
            let message = "there is nothing to apply; give a `spec`, a `dynamic_spec` or both";
            return Err(Diagnostics::at(document.tree.position.clone(), message));
        }
        Ok(Self { name: document.name.clone(), document })
    }

    /// The part that was not submitted stays as `current` has it.
    pub fn apply_to(&self, current: Option<&Document>) -> Result<Document, Diagnostics> {
        let submitted = self.document.tree.to_json();
        let merged = match (has(&self.document, SPEC), current) {
            (true, Some(current)) if !has(&self.document, DYNAMIC_SPEC) => {
                with(submitted, DYNAMIC_SPEC, self.inherited_settings(current))
            }
            (true, _) => submitted,
            (false, Some(current)) => {
                with(current.tree.to_json(), DYNAMIC_SPEC, submitted.get(DYNAMIC_SPEC).cloned())
            }
            (false, None) => {
                let name = &self.name;
                let message = format!("there is no pipeline {name} yet, so it needs a `spec` too");
                return Err(Diagnostics::at(None, message));
            }
        };
        // This checks the size of the whole, and forgets places in a text that no user has seen.
        Document::from_json(&merged.to_string())
    }

    /// Settings follow a renamed computation, and go with whatever was removed.
    fn inherited_settings(&self, current: &Document) -> Option<Json> {
        let mut settings = current.tree.get(DYNAMIC_SPEC)?.to_json();
        let (old, new) = (&current.pipeline.spec, &self.document.pipeline.spec);
        if let Some(Json::Object(computations)) = settings.get_mut("computations") {
            let follow = |(name, value): (String, Json)| {
                let successor = new.computations.iter().find(|(new_name, computation)| {
                    let is_new = !old.computations.contains_key(*new_name);
                    **new_name == name
                        || (is_new && computation.renamed_from.as_deref() == Some(&name))
                });
                Some((successor?.0.clone(), value))
            };
            *computations =
                std::mem::take(computations).into_iter().filter_map(follow).collect::<Map<_, _>>();
        }
        if let Some(Json::Object(sinks)) = settings.get_mut("sinks") {
            sinks.retain(|name, _| new.sinks.contains_key(name));
        }
        if let Some(Json::Object(resources)) = settings.get_mut("resources") {
            resources.retain(|name, _| new.resources.contains_key(name));
        }
        Some(settings)
    }
}

fn has(document: &Document, part: &str) -> bool {
    document.tree.get(part).is_some_and(|node| !matches!(node.value, Value::Null))
}

fn with(mut document: Json, part: &str, value: Option<Json>) -> Json {
    if let (Json::Object(parts), Some(value)) = (&mut document, value) {
        parts.insert(part.to_owned(), value);
    }
    document
}
