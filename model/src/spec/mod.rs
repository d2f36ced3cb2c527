//! The YAML that users write.
//!
//! Each file is parsed into a tree that remembers positions (`yaml`). The trees are merged
//! (`overlay`), their variables are expanded (`variables`), and the result is decoded into the types
//! of `pipeline` (`decode`). What the pipeline means is checked when it is planned.

mod change;
pub(crate) mod column;
pub(crate) mod connector;
mod decode;
pub(crate) mod diagnostics;
pub(crate) mod dynamic;
pub(crate) mod encoding;
pub(crate) mod form;
pub(crate) mod function;
mod json_schema;
mod lending;
mod overlay;
pub(crate) mod parameter;
pub(crate) mod partition_by;
pub(crate) mod pipeline;
pub(crate) mod postgres;
pub(crate) mod quantity;
pub(crate) mod s3;
mod submission;
#[cfg(test)]
mod tests;
mod tree;
mod variables;
mod yaml;

use std::sync::Arc;

pub use change::{Change, plan_change};
pub use diagnostics::{Diagnostic, Diagnostics, Position};
pub use json_schema::json_schema;
pub use lending::{LentColumn, Loan};
pub use quantity::{Duration, Size, Time};
pub use submission::Submission;

use crate::plan::Plan;
use diagnostics::{Field, Problems};
use pipeline::Pipeline;
use tree::Node;

/// The limit on a file, and on the whole spec after aliases, overlays and variables.
pub const MAX_SPEC_BYTES: usize = 1 << 20;
const VERSION: &str = "1";

#[derive(Debug, Clone)]
pub struct SpecFile {
    /// What errors call it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// A spec after overlays and variables. It is well formed; `Plan::new` says whether it can run.
#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    tree: Node,
    pub(crate) pipeline: Arc<Pipeline>,
}

#[derive(Debug, Clone)]
pub struct Loaded {
    pub document: Document,
}

/// Reads `files`, each an overlay on those before it.
pub fn load(
    files: &[SpecFile],
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Loaded, Diagnostics> {
    Ok(Loaded { document: read(files, Some(env))? })
}

fn read(files: &[SpecFile], env: variables::Env) -> Result<Document, Diagnostics> {
    let mut merged = None;
    for file in files {
        let Some(tree) = yaml::parse(file)? else { continue };
        match &mut merged {
            None => merged = Some(tree),
            Some(base) => overlay::apply(base, &tree),
        }
    }
    let Some(mut tree) = merged else {
        let position = files.first().map(|file| Position::new(&file.name.as_str().into(), 1, 1));
        return Err(Diagnostics::at(position, "the spec is empty; it needs a `name` and a `spec`"));
    };
    variables::expand(&mut tree, env)?;
    Document::decode(tree)
}

impl Loaded {
    /// The plan, and the warnings about it.
    pub fn plan(&self) -> Result<(Plan, Vec<String>), Diagnostics> {
        let plan = Plan::new(&self.document)?;
        let warnings = self.document.locate(Plan::warnings(&self.document));
        Ok((plan, warnings.iter().map(Diagnostic::to_string).collect()))
    }
}

impl Document {
    /// Reads what `to_json` wrote. An unexpanded variable is refused.
    pub fn from_json(json: &str) -> Result<Self, Diagnostics> {
        // JSON may spell one byte of text with six.
        if json.len() > 6 * MAX_SPEC_BYTES {
            return Err(Diagnostics::at(None, tree::TOO_LARGE));
        }
        let value = serde_json::from_str(json)
            .map_err(|error| Diagnostics::at(None, format!("the spec is not JSON: {error}")))?;
        let mut tree = Node::from_json(value);
        variables::expand(&mut tree, None)?;
        Self::decode(tree)
    }

    /// The form that is sent and stored.
    pub fn to_json(&self) -> String {
        self.tree.to_json().to_string()
    }

    /// A spec file that loads as this document.
    pub fn to_file(&self) -> String {
        // Indentation must not take a spec past the limit. JSON is YAML too.
        let yaml = self.to_yaml();
        if yaml.len() > MAX_SPEC_BYTES { self.to_json() } else { yaml }
    }

    /// A value a line, however long that makes it.
    pub fn to_yaml(&self) -> String {
        // The emitter follows YAML 1.1, where these two characters end a line. JSON is YAML too.
        let json = self.tree.to_json();
        let yaml = serde_yaml::to_string(&json).ok();
        yaml.filter(|yaml| !yaml.contains(['\u{2028}', '\u{2029}']))
            .unwrap_or_else(|| format!("{json:#}\n"))
    }

    /// Whether at most the DynamicSpec differs.
    pub fn same_spec(&self, other: &Self) -> bool {
        self.name == other.name && self.pipeline.spec == other.pipeline.spec
    }

    fn decode(mut tree: Node) -> Result<Self, Diagnostics> {
        // Checked first: another version's fields would all be reported as unknown.
        if let Some(version) = tree.get("version").and_then(Node::text)
            && version != VERSION
        {
            let message = format!("this build reads specs of version {VERSION} only");
            return Err(tree.locate(Field::top("version").problem(message)));
        }
        parameter::respell_parameters(&mut tree);
        let pipeline: Pipeline = decode::decode(&tree).map_err(|problems| tree.locate(problems))?;
        Ok(Self { name: pipeline.name.to_string(), tree, pipeline: Arc::new(pipeline) })
    }

    pub(crate) fn locate(&self, problems: Problems) -> Diagnostics {
        self.tree.locate(problems)
    }
}

/// Where a value was written does not matter.
impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.pipeline == other.pipeline
    }
}
