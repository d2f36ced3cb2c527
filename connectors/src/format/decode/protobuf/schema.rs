//! Compiles a `.proto` file and what it imports.

use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

/// The parser recurses into each brace.
const MAX_BRACES: usize = 64;

/// Registries know these, so schemas import them without listing them as references.
const IMPLIED: [(&str, &str); 4] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type;
         message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type;
         message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// Gives a file's text by the name that it is imported under, or nothing if there is none.
pub trait Sources: Fn(&str) -> Result<Option<String>, String> + 'static {}
impl<F: Fn(&str) -> Result<Option<String>, String> + 'static> Sources for F {}

struct Resolver<S>(S);

impl<S: Sources> FileResolver for Resolver<S> {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let failed = |why: String| protox::Error::new(Failure(why));
        if let Ok(standard) = GoogleFileResolver::new().open_file(name) {
            return Ok(standard);
        }
        let implied = IMPLIED.iter().find(|(implied, _)| *implied == name);
        let text = match ((self.0)(name).map_err(failed)?, implied) {
            (Some(text), _) => text,
            (None, Some((_, text))) => format!("syntax = 'proto3'; {text}"),
            (None, None) => return Err(protox::Error::file_not_found(name)),
        };
        let depth = |depth: usize, byte| match byte {
            _ if depth > MAX_BRACES => depth,
            b'{' => depth + 1,
            b'}' => depth.saturating_sub(1),
            _ => depth,
        };
        if text.bytes().fold(0, depth) > MAX_BRACES {
            return Err(failed(format!("{name} is nested over {MAX_BRACES} deep")));
        }
        File::from_source(name, text.trim_start_matches('\u{feff}'))
    }
}

/// The compiler's errors show their places only in `Debug`, so this one's is plain too.
struct Failure(String);

impl std::error::Error for Failure {}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn compile(name: &str, sources: impl Sources) -> Result<FileDescriptor, String> {
    let mut compiler = Compiler::with_file_resolver(Resolver(sources));
    compiler.open_file(name).map_err(|error| format!("{error:?}"))?;
    compiler.descriptor_pool().get_file_by_name(name).ok_or_else(|| format!("{name} is missing"))
}

/// `name` may leave out the package, and may itself be left out if the file has one message.
pub fn named_message(
    file: &FileDescriptor,
    name: Option<&str>,
) -> Result<MessageDescriptor, String> {
    let pool = file.parent_pool();
    let found = match name {
        Some(name) => pool
            .get_message_by_name(name)
            .or_else(|| pool.get_message_by_name(&format!("{}.{name}", file.package_name()))),
        None => file.messages().next().filter(|_| file.messages().len() == 1),
    };
    found.ok_or_else(|| {
        let names: Vec<_> = file.messages().take(40).map(|m| m.name().to_owned()).collect();
        match names.join(", ") {
            none if none.is_empty() => "it defines no message".to_owned(),
            names => format!("`message_type` must name one of its messages, which are [{names}]"),
        }
    })
}
