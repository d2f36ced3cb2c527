//! The schemas that Avro and Protobuf records were written with: one from a file, or each
//! record's own from a registry.

use std::collections::{HashMap, VecDeque};
use std::io::{ErrorKind, Read};
use std::path::Path;

use prost_reflect::{FileDescriptor, MessageDescriptor};
use tailrace_model::fault::Fault;
use tailrace_model::plan::WriterSchema;

use super::avro::AvroSchema;
use super::debezium::Operation;
use super::problem::Problem;
use super::protobuf;
use super::slot::{Filled, Slot};
use crate::ResourceManager;
use crate::schema_registry::{MAX_SCHEMA_SIZE, Registered, Registry};

const MAX_CACHED: usize = 1_000;
/// Of the schemas' texts.
const MAX_CACHED_SIZE: usize = 16 << 20;
/// No import can have this name, since those end in `.proto`.
const REGISTERED_FILE: &str = "schema";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Avro,
    Protobuf,
}

enum Compiled {
    Avro(AvroSchema),
    Message(MessageDescriptor),
    /// Each record says which of its messages it is.
    ProtoFile(FileDescriptor),
    /// The registry's name for a language that is not the source's.
    Foreign(String),
}

pub struct WriterSchemas(Place);

enum Place {
    File(Compiled),
    Registry(Box<Cache>),
}

struct Cache {
    registry: Registry,
    language: Language,
    schemas: HashMap<u32, Compiled>,
    /// Ids and sizes, oldest first.
    order: VecDeque<(u32, usize)>,
    size: usize,
}

impl WriterSchemas {
    pub fn new(
        language: Language,
        place: &WriterSchema,
        resources: &ResourceManager,
    ) -> Result<Self, Fault> {
        Ok(Self(match place {
            WriterSchema::File { path, message_type } => {
                resources.policy().check_path(path)?;
                let compiled = from_file(language, path, message_type.as_deref(), resources);
                Place::File(compiled.map_err(|why| unusable(path, &why))?)
            }
            WriterSchema::Registry(registry) => Place::Registry(Box::new(Cache {
                registry: Registry::new(registry, resources)?,
                language,
                schemas: HashMap::new(),
                order: VecDeque::new(),
                size: 0,
            })),
        }))
    }

    pub fn check(&self) -> Result<(), Fault> {
        match &self.0 {
            Place::File(_) => Ok(()),
            Place::Registry(cache) => cache.registry.check(),
        }
    }

    /// Whether `record` starts with the id of its schema.
    pub fn is_framed(&self, record: &[u8]) -> bool {
        matches!(self.0, Place::Registry(_)) && frame(record).is_some()
    }

    /// Must come before `record` is read. Only a fault depends on the registry being up.
    #[inline]
    pub fn fetch(&mut self, record: &[u8]) -> Result<(), Fault> {
        match (&mut self.0, frame(record)) {
            (Place::Registry(cache), Some((id, _))) if !cache.schemas.contains_key(&id) => {
                cache.fetch(id)
            }
            _ => Ok(()),
        }
    }

    pub fn read(&self, record: &[u8], row: Slot) -> Filled {
        let read = match self.find(record)? {
            (Compiled::Avro(schema), body) => schema.read(body, row),
            (Compiled::Message(message), body) => protobuf::read(message, body, row),
            (Compiled::ProtoFile(file), body) => protobuf::read_indexed(file, body, row),
            (Compiled::Foreign(language), _) => Err(Problem::malformed(format!(
                "the record's schema is of the type {language}: check the source's `format`"
            ))),
        };
        read.map_err(|problem| self.explain(problem, record))
    }

    pub fn read_change(&self, record: &[u8], row: Slot) -> Result<Operation, Problem> {
        match self.find(record)? {
            (Compiled::Avro(schema), body) => {
                schema.read_change(body, row).map_err(|problem| self.explain(problem, record))
            }
            _ => self.read(record, row).and_then(|()| Operation::named(None)),
        }
    }

    fn find<'r>(&self, record: &'r [u8]) -> Result<(&Compiled, &'r [u8]), Problem> {
        match (&self.0, frame(record)) {
            (Place::File(compiled), _) => Ok((compiled, record)),
            (Place::Registry(cache), Some((id, body))) => match cache.schemas.get(&id) {
                Some(compiled) => Ok((compiled, body)),
                None => Err(Problem::malformed(format!(
                    "the registry has no schema with the id {id}: check that it is the one that \
                     the producer uses"
                ))),
            },
            (Place::Registry(_), None) => Err(Problem::malformed(
                "the record does not start with a zero byte and a schema's id: for bare records, \
                 give a `schema_file`",
            )),
        }
    }

    #[cold]
    fn explain(&self, problem: Problem, record: &[u8]) -> Problem {
        match (&self.0, record) {
            (Place::File(_), [0, 0, _, _, _, ..]) if problem.is_malformed() => {
                Problem::malformed(format!(
                    "{problem}; it starts as records with a schema's id do, which need a \
                     `schema_registry`"
                ))
            }
            _ => problem,
        }
    }
}

impl Cache {
    /// An id that the registry lacks is not remembered, since it may yet be given out.
    fn fetch(&mut self, id: u32) -> Result<(), Fault> {
        let Some(registered) = self.registry.schema(id)? else { return Ok(()) };
        let size = registered.size();
        let compiled = from_registry(self.language, registered)
            .map_err(|why| unusable(&format!("the registry's schema {id}"), &why))?;
        while (self.order.len() >= MAX_CACHED || self.size + size > MAX_CACHED_SIZE)
            && let Some((oldest, freed)) = self.order.pop_front()
        {
            self.schemas.remove(&oldest);
            self.size -= freed;
        }
        self.schemas.insert(id, compiled);
        self.order.push_back((id, size));
        self.size += size;
        Ok(())
    }
}

fn frame(record: &[u8]) -> Option<(u32, &[u8])> {
    let (id, body) = record.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), body))
}

fn from_registry(language: Language, registered: Registered) -> Result<Compiled, String> {
    let Registered { language: found, text, mut references } = registered;
    guarded(|| match (language, found.as_str()) {
        (Language::Avro, "AVRO") => {
            AvroSchema::parse(&text, references.values().map(String::as_str)).map(Compiled::Avro)
        }
        (Language::Protobuf, "PROTOBUF") => {
            references.insert(REGISTERED_FILE.to_owned(), text);
            protobuf::compile(REGISTERED_FILE, move |name: &str| Ok(references.get(name).cloned()))
                .map(Compiled::ProtoFile)
        }
        _ => Ok(Compiled::Foreign(found.chars().take(20).collect())),
    })
}

/// Imports are looked for in the file's folder, then in each folder above it that the policy
/// allows, since they are usually named from the root of a tree.
fn from_file(
    language: Language,
    path: &str,
    message_type: Option<&str>,
    resources: &ResourceManager,
) -> Result<Compiled, String> {
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    let text = read_file(&path)?.ok_or("there is no such file")?;
    if language == Language::Avro {
        return guarded(|| AvroSchema::parse(&text, std::iter::empty()).map(Compiled::Avro));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let resources = resources.clone();
    let sources = move |name: &str| {
        let places = path.ancestors().skip(1).map(|folder| folder.join(name));
        let allowed =
            places.filter(|place| resources.policy().check_path(&place.to_string_lossy()).is_ok());
        allowed.map(|place| read_file(&place)).find_map(Result::transpose).transpose()
    };
    guarded(|| protobuf::named_message(&protobuf::compile(&name, sources)?, message_type))
        .map(Compiled::Message)
}

fn read_file(path: &Path) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    let limit = MAX_SCHEMA_SIZE as u64;
    let read = std::fs::metadata(path).and_then(|found| match found.is_file() {
        true => std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes),
        false => Err(ErrorKind::NotFound.into()),
    });
    match read {
        Ok(size) if size > MAX_SCHEMA_SIZE => {
            Err(format!("{} is larger than {} MiB", path.display(), MAX_SCHEMA_SIZE >> 20))
        }
        // Only comments and documentation can hold what is not ASCII.
        Ok(_) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// A schema is input, so a parser's panic must pause the job rather than end the worker.
fn guarded<T>(parse: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    tailrace_model::panic::catch(parse).unwrap_or_else(|_| Err("it is inconsistent".to_owned()))
}

fn unusable(schema: &str, why: &str) -> Fault {
    Fault::needs_person("schema_unusable", format!("cannot decode with {schema}: {why:.500}"))
}
