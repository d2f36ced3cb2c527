//! A computation with a `function`, and its companion.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::graph::{Node, Port};
use super::resource::{secret, wrong_resource};
use super::{aggregate, columns, on_error, settings, within};
use crate::plan::{Companion, Computation, Function, FunctionInput, Input, Launch, Logic, Plan};
use crate::schema::{Column, Schema};
use crate::spec::connector::Resource;
use crate::spec::diagnostics::{Checked, Field, all, both, excerpt, unknown};
use crate::spec::function::{self, CompanionResource};
use crate::spec::pipeline::{self, Pipeline};

const MAX_PROCESSES: u32 = 256;
const MAX_TRIES: u32 = 20;
const TRIES: u32 = 3;
const TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn plan(
    plan: &Plan,
    pipeline: &Pipeline,
    node: &Node,
    spec: &pipeline::Computation,
    function: &function::Function,
) -> Checked<Computation> {
    let field = node.field.key("function");
    let companion = companion(pipeline, &function.resource, &field.key("resource"));
    let outputs = all(node.outputs.iter().map(|port| declared_output(pipeline, port)));
    let throttlers = all(function.throttlers.iter().enumerate().map(|(index, name)| {
        let known = &pipeline.dynamic_spec.throttlers;
        let problem = || unknown("throttler", name, known.names());
        let found = known.contains_key(name).then(|| name.clone());
        found.ok_or_else(|| field.key("throttlers").item(index).problem(problem()))
    }));
    let on_error = on_error(spec.on_error.as_ref(), &node.field);
    let tuning = settings::computation(pipeline, node.name, spec);
    let (((companion, outputs), (throttlers, inputs)), (on_error, tuning)) = both(
        both(both(companion, outputs), both(throttlers, inputs(plan, node, spec))),
        both(on_error, tuning),
    )?;

    let settings = pipeline.dynamic_spec.computations.get(node.name);
    let dynamic = settings::field("computations", node.name);
    let timeout = settings.and_then(|s| s.timeout).map_or(TIMEOUT, |given| given.to_std());
    if timeout.is_zero() {
        return Err(dynamic.key("timeout").problem("must be longer than zero"));
    }
    let tries = settings.and_then(|s| s.tries).unwrap_or(TRIES);
    let overrides = settings.into_iter().flat_map(|settings| settings.parameters.iter());
    let parameters = function.parameters.iter().chain(overrides);
    let whole = |(port, input): (&Port, &FunctionInput)| Input {
        stream: port.stream.to_owned(),
        columns: (0..input.schema.columns.len()).collect(),
    };
    Ok(Computation {
        name: node.name.to_owned(),
        inputs: node.inputs.iter().zip(&inputs).map(whole).collect(),
        input_schema: Schema::default(),
        unnest: None,
        filter: None,
        logic: Logic::Function(Function {
            name: function.name.clone(),
            companion: Arc::new(companion),
            swift: !spec.is_transform(),
            inputs,
            outputs,
            parameters: parameters.map(|(name, value)| (name.clone(), value.0.clone())).collect(),
            throttlers,
            timeout,
            tries: within(tries, 1..=MAX_TRIES, &dynamic.key("tries"))?,
            retry_delay: settings.and_then(|s| s.retry_delay).map_or(RETRY_DELAY, |d| d.to_std()),
        }),
        outputs: node.outputs.iter().map(|port| port.stream.to_owned()).collect(),
        output_schema: Schema::default(),
        on_error,
        tuning,
        after: None,
        replay: false,
    })
}

fn inputs(plan: &Plan, node: &Node, spec: &pipeline::Computation) -> Checked<Vec<FunctionInput>> {
    let field = node.field.key("group_by");
    let inputs = all(node.inputs.iter().map(|port| {
        let columns = plan.streams[port.stream].schema.columns.iter();
        let schema =
            Schema { columns: columns.map(|c| Column::new(&c.name, c.ty.clone())).collect() };
        let mut names = spec.group_by.iter().flatten().enumerate();
        if let Some((index, name)) = names.find(|(_, name)| schema.index_of(name).is_none()) {
            let why = unknown("column", name, schema.columns.iter().map(|c| c.name.as_str()));
            return Err(field.item(index).problem(format!("in `{}`: {why}", port.stream)));
        }
        Ok(FunctionInput { group_by: aggregate::keys(&field, spec, &schema)?, schema })
    }))?;
    let key_of = |input: &FunctionInput| Schema {
        columns: input.group_by.iter().map(|&c| input.schema.columns[c].clone()).collect(),
    };
    let (first, key) = (node.inputs[0].stream, key_of(&inputs[0]));
    for (port, input) in node.inputs.iter().zip(&inputs) {
        if let Some(difference) = columns::difference((first, &key), (port.stream, &key_of(input)))
        {
            return Err(field.problem(format!(
                "a key has the same types in every input, but {difference}; cast it in a `derive`"
            )));
        }
    }
    Ok(inputs)
}

fn declared_output(pipeline: &Pipeline, port: &Port) -> Checked<Schema> {
    columns::declared(&pipeline.spec, port.stream)?.ok_or_else(|| {
        port.field.problem(format!(
            "a function's output has no schema to derive; declare `spec.streams.{}.schema`",
            port.stream
        ))
    })
}

pub fn companion(pipeline: &Pipeline, name: &str, user: &Field) -> Checked<Companion> {
    let Some(Resource::Companion(spec)) = pipeline.spec.resources.get(name) else {
        return Err(wrong_resource(&pipeline.spec, name, "companion", user));
    };
    let settings = pipeline.dynamic_spec.resources.get(name);
    let revision = settings.and_then(|settings| settings.revision.as_ref());
    Ok(Companion {
        name: name.to_owned(),
        revision: revision.map(|revision| revision.0.clone()).unwrap_or_default(),
        launch: launch(spec, &Field::in_spec("resources", name))?,
    })
}

fn launch(spec: &CompanionResource, field: &Field) -> Checked<Launch> {
    let command = match (&spec.command, &spec.address) {
        (Some(command), None) => command,
        (None, Some(address)) => {
            let given = [("processes", spec.processes.is_some()), ("env", !spec.env.is_empty())];
            return match given.into_iter().find(|(_, is_given)| *is_given) {
                Some((key, _)) => {
                    Err(field.key(key).key_problem(format!("`{key}` needs a `command`")))
                }
                None => sidecar(address, &field.key("address")).map(Launch::Sidecar),
            };
        }
        _ => {
            return Err(field.problem("give either a `command` to start, or a sidecar's `address`"));
        }
    };
    let command: Vec<String> = command.iter().map(|word| word.0.clone()).collect();
    if command.first().is_none_or(String::is_empty) || command.iter().any(|w| w.contains('\0')) {
        let message = "expected a program and its arguments, such as [python3, app.py]";
        return Err(field.key("command").problem(message));
    }
    let env = all(spec.env.iter().map(|(name, value)| {
        let field = field.key("env").key(name);
        if name.is_empty() || name.contains(['=', '\0']) || name.starts_with("TAILRACE_") {
            let message = "a variable's name has no `=`, and does not start with `TAILRACE_`";
            return Err(field.key_problem(message));
        }
        Ok((name.clone(), secret(value, &field)?))
    }));
    let processes = within(spec.processes.unwrap_or(1), 1..=MAX_PROCESSES, &field.key("processes"));
    let (env, processes) = both(env, processes)?;
    Ok(Launch::Command { command, processes, env: env.into_iter().collect() })
}

/// The protocol has no authentication, so it never leaves the machine.
fn sidecar(address: &str, field: &Field) -> Checked<SocketAddr> {
    let numeric = address.strip_prefix("localhost:").map(|port| format!("127.0.0.1:{port}"));
    let parsed = numeric.as_deref().unwrap_or(address).parse::<SocketAddr>().ok();
    parsed.filter(|address| address.ip().is_loopback() && address.port() > 0).ok_or_else(|| {
        let address = excerpt(address);
        field.problem(format!("`{address}` is not a port on loopback, such as 127.0.0.1:9000"))
    })
}

/// A Swift function's quota is claimed by the jobs that it runs in.
pub fn share_throttlers(plan: &mut Plan) {
    let mut claims = Vec::new();
    for computation in plan.computations.values() {
        let Some(function) = computation.function().filter(|f| !f.throttlers.is_empty()) else {
            continue;
        };
        for origin in plan.hosts_of(computation) {
            claims.push((origin.name.clone(), function.throttlers.clone()));
        }
    }
    for (origin, throttlers) in claims {
        plan.computations[&origin].tuning.quota_from.extend(throttlers);
    }
}
