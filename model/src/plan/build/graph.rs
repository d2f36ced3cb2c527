//! Who writes and reads each stream: one writer a stream, and no cycle.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use crate::spec::connector::Sink;
use crate::spec::diagnostics::{Checked, Field, all, both, unknown};
use crate::spec::form::Name;
use crate::spec::pipeline::{Computation, OnError, Spec};

const MAX_COMPUTATIONS: usize = 1_000;
const MAX_SINKS: usize = 1_000;
/// Enough for an output, a late stream and a stream of bad records at every node.
const MAX_STREAMS: usize = 4_000;

pub struct Graph<'a> {
    /// Each comes after the writers of its inputs.
    pub nodes: Vec<Node<'a>>,
}

pub struct Node<'a> {
    pub name: &'a str,
    pub field: Field,
    pub kind: Kind<'a>,
    pub inputs: Vec<Port<'a>>,
    pub outputs: Vec<Port<'a>>,
    /// Its `late` and `on_error` streams.
    pub side_outputs: Vec<Port<'a>>,
}

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Computation(&'a Computation),
    Sink(&'a Sink),
}

/// A stream, and the field that names it.
pub struct Port<'a> {
    pub stream: &'a str,
    pub field: Field,
}

/// For each stream, the index of the node that writes it.
type Writers<'a> = IndexMap<&'a str, usize>;

impl<'a> Graph<'a> {
    pub fn new(spec: &'a Spec) -> Checked<Self> {
        for (section, count, limit) in [
            ("computations", spec.computations.len(), MAX_COMPUTATIONS),
            ("sinks", spec.sinks.len(), MAX_SINKS),
        ] {
            if count > limit {
                let message = format!("there are {count} {section}, over the limit of {limit}");
                return Err(Field::top("spec").key(section).problem(message));
            }
        }
        if spec.computations.is_empty() {
            let message = "a pipeline needs at least one computation with a `source`";
            return Err(Field::top("spec").key("computations").problem(message));
        }
        let computations = spec.computations.iter().map(|(name, c)| Node::computation(name, c));
        let sinks = spec.sinks.iter().map(|(name, sink)| Node::sink(name, sink, spec));
        let nodes = all(computations.chain(sinks))?;
        if let Some(port) = nodes.iter().flat_map(Node::writes).nth(MAX_STREAMS) {
            return Err(port
                .field
                .problem(format!("a pipeline has {MAX_STREAMS} streams at most")));
        }
        let writers = writers(&nodes)?;

        let exists = |stream: &str, field: &Field| match writers.contains_key(stream) {
            true => Ok(()),
            false => Err(field.problem(unknown("stream", stream, writers.keys().copied()))),
        };
        let read = nodes.iter().flat_map(|node| &node.inputs).map(|p| exists(p.stream, &p.field));
        let declared =
            spec.streams.names().map(|name| exists(name, &Field::in_spec("streams", name)));
        all(read.chain(declared))?;
        Ok(Self { nodes: sort(nodes, &writers)? })
    }
}

impl<'a> Node<'a> {
    fn computation(name: &'a str, spec: &'a Computation) -> Checked<Self> {
        let field = named("computations", name)?;
        let (inputs, outputs) = both(
            ports(&field, "input", spec.input.as_ref(), spec.inputs.as_deref()),
            ports(&field, "output", spec.output.as_ref(), spec.outputs.as_deref()),
        )?;
        match (&spec.source, inputs.first()) {
            (None, None) => {
                return Err(field.problem("a computation needs a `source` or an `input`"));
            }
            (Some(_), Some(input)) => {
                return Err(input.field.key_problem("a computation with a `source` has no input"));
            }
            _ if outputs.is_empty() => return Err(field.problem("`output` is missing")),
            _ => {}
        }
        let late = spec.late.as_ref().map(|late| Port { stream: late, field: field.key("late") });
        let side_outputs = late.into_iter().chain(bad(&field, spec.on_error.as_ref())).collect();
        Ok(Self { name, field, kind: Kind::Computation(spec), inputs, outputs, side_outputs })
    }

    fn sink(name: &'a str, sink: &'a Sink, spec: &Spec) -> Checked<Self> {
        let field = named("sinks", name)?;
        if spec.computations.contains_key(name) {
            return Err(field.problem("a computation has this name too; rename one of them"));
        }
        let wiring = sink.wiring();
        let inputs = super::postgres::ports(sink, &field)
            .unwrap_or_else(|| ports(&field, "input", wiring.input, wiring.inputs))?;
        if inputs.is_empty() {
            return Err(field.problem("`input` is missing"));
        }
        let side_outputs = bad(&field, wiring.on_error).into_iter().collect();
        Ok(Self { name, field, kind: Kind::Sink(sink), inputs, outputs: Vec::new(), side_outputs })
    }

    pub fn writes(&self) -> impl Iterator<Item = &Port<'a>> {
        self.outputs.iter().chain(&self.side_outputs)
    }
}

fn named(section: &str, name: &str) -> Checked<Field> {
    let field = Field::in_spec(section, name);
    name.parse::<Name>().map_err(|message| field.key_problem(message))?;
    Ok(field)
}

fn bad<'a>(node: &Field, on_error: Option<&'a OnError>) -> Option<Port<'a>> {
    on_error.map(|on_error| Port { stream: &on_error.to, field: node.key("on_error").key("to") })
}

/// The streams of the field `key`, or of its plural.
fn ports<'a>(
    node: &Field,
    key: &str,
    one: Option<&'a Name>,
    several: Option<&'a [Name]>,
) -> Checked<Vec<Port<'a>>> {
    let plural = node.key(&format!("{key}s"));
    match (one, several) {
        (Some(_), Some(_)) => Err(plural.problem(format!("give `{key}` or `{key}s`, not both"))),
        (Some(stream), None) => Ok(vec![Port { stream, field: node.key(key) }]),
        (None, streams) => {
            let mut seen = HashSet::new();
            all(streams.unwrap_or_default().iter().enumerate().map(|(index, stream)| {
                let port = Port { stream, field: plural.item(index) };
                match seen.insert(port.stream) {
                    true => Ok(port),
                    false => Err(port.field.problem(format!("`{}` is listed twice", port.stream))),
                }
            }))
        }
    }
}

fn writers<'a>(nodes: &[Node<'a>]) -> Checked<Writers<'a>> {
    let mut writers = Writers::new();
    let ports = nodes.iter().enumerate().flat_map(|(i, node)| node.writes().map(move |p| (i, p)));
    all(ports.map(|(index, port)| match writers.get(port.stream) {
        Some(&first) => Err(port.field.problem(format!(
            "the stream `{}` is already written by `{}`, and a stream has one writer; use another \
             name, and read both with `inputs`",
            port.stream, nodes[first].name
        ))),
        None => Ok(writers.insert(port.stream, index)),
    }))?;
    Ok(writers)
}

/// Keeps the order of the spec where the streams allow it.
fn sort<'a>(nodes: Vec<Node<'a>>, writers: &Writers) -> Checked<Vec<Node<'a>>> {
    let mut waiting: Vec<usize> = nodes.iter().map(|node| node.inputs.len()).collect();
    let mut readers = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for input in &node.inputs {
            readers[writers[input.stream]].push(index);
        }
    }
    let mut ready: BTreeSet<usize> = (0..nodes.len()).filter(|&i| waiting[i] == 0).collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(index);
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.insert(reader);
            }
        }
    }

    // A node that still waits has an input from another that does, so walking back finds a cycle.
    let mut path = Vec::new();
    let mut next = waiting.iter().position(|&count| count > 0);
    while let Some(index) = next {
        if let Some(start) = path.iter().position(|&seen| seen == index) {
            let cycle = std::iter::once(&index).chain(path[start..].iter().rev());
            let names: Vec<&str> = cycle.map(|&i| nodes[i].name).collect();
            let message = format!("a pipeline cannot have a cycle: {}", names.join(" -> "));
            return Err(nodes[index].field.problem(message));
        }
        path.push(index);
        next = nodes[index].inputs.iter().map(|p| writers[p.stream]).find(|&i| waiting[i] > 0);
    }
    let mut nodes: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| nodes[index].take()).collect())
}
