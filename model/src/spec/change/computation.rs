//! What may change in a computation that keeps its state.

use std::collections::{BTreeMap, BTreeSet};

use super::{Comparison, destination, is_kept, late, streams};
use crate::plan::{Aggregate, AggregateCall, Computation, Function, Logic, Plan, Source};
use crate::schema::ColumnType;
use crate::spec::diagnostics::Field;

impl Comparison<'_> {
    pub(super) fn compare_computation(
        &mut self,
        field: &Field,
        old: &Computation,
        new: &Computation,
    ) {
        let (before, after) =
            (&self.old_spec.computations[&old.name], &self.new_spec.computations[&new.name]);
        if old.is_origin() && old.name != new.name {
            self.change.renamed.push((old.name.clone(), new.name.clone()));
        }
        let inputs = field.key(if after.input.is_some() { "input" } else { "inputs" });
        let same_inputs = streams(&old.inputs) == streams(&new.inputs);
        match (&old.logic, &new.logic) {
            (Logic::Reader { source: a, .. }, Logic::Reader { source: b, .. }) => {
                let source = field.key("source");
                self.keep(&field.key("replay"), old.replay == new.replay);
                let [old_schema, new_schema] =
                    [before, after].map(|c| c.source.as_ref().and_then(|source| source.schema()));
                self.keep_unless_drained(&source.key("schema"), old_schema == new_schema);
                self.compare_source(&source, a, b, old_schema == new_schema);
            }
            (Logic::Aggregate(a), Logic::Aggregate(b)) => {
                self.keep_unless_drained(&inputs, same_inputs);
                self.compare_upstream(&inputs, old, new);
                self.compare_key(field, old, new);
                self.compare_aggregate(field, (old, a), (new, b));
            }
            // Its state is the user's own, so any function may take it over.
            (Logic::Function(a), Logic::Function(b)) if !a.swift && !b.swift => {
                self.keep_unless_drained(&inputs, same_inputs);
                self.compare_upstream(&inputs, old, new);
                self.compare_key(field, old, new);
            }
            _ if !old.is_origin() && !new.is_origin() => {
                self.keep_unless_drained(&inputs, same_inputs);
                // The code itself may change: that is the way out of a pause on a fault in it.
                let [a, b] = [before, after].map(|c| c.function.as_ref().map(|f| &f.name));
                self.keep_unless_drained(&field.key("function"), a == b);
            }
            (Logic::Map { .. } | Logic::Function(Function { swift: true, .. }), _) => {
                self.needs_drain(field, "this was Swift")
            }
            (Logic::Function(_), _) => self.refuse(field, "this was a function with state"),
            (Logic::Reader { .. }, _) => self.refuse(field, "this was a source"),
            (Logic::Aggregate(_), _) => self.refuse(field, "this was an aggregate"),
        }
        let outputs = if after.output.is_some() { "output" } else { "outputs" };
        for (key, same) in [
            ("event_time", before.event_time == after.event_time),
            ("unnest", before.unnest == after.unnest),
            ("where", before.filter == after.filter),
            ("select", before.select == after.select),
            ("derive", before.derive == after.derive),
            ("aggregate", before.aggregate == after.aggregate),
            (outputs, BTreeSet::from_iter(&old.outputs) == BTreeSet::from_iter(&new.outputs)),
            ("late", is_kept(late(old), late(new))),
            ("on_error", is_kept(destination(&old.on_error), destination(&new.on_error))),
        ] {
            self.keep_unless_drained(&field.key(key), same);
        }
    }

    fn compare_source(&mut self, field: &Field, old: &Source, new: &Source, same_schema: bool) {
        let same_format = match (old, new) {
            (Source::Kafka(old), Source::Kafka(new)) => {
                self.keep_text(&field.key("topic"), &old.topic, &new.topic);
                self.keep(&field.key("finite"), old.finite == new.finite);
                old.format.is_like(&new.format)
            }
            (Source::File(old), Source::File(new)) => {
                self.keep_text(&field.key("path"), &old.path, &new.path);
                self.keep(&field.key("finite"), old.finite == new.finite);
                old.format.is_like(&new.format)
            }
            (Source::Generator(old), Source::Generator(new)) => {
                for (key, same) in [
                    ("count", old.count == new.count),
                    ("rate", old.rate == new.rate),
                    ("auctions", old.auctions == new.auctions),
                    ("seed", old.seed == new.seed),
                    ("partitions", old.partitions == new.partitions),
                    ("start", old.start == new.start),
                    ("spacing", old.spacing == new.spacing),
                ] {
                    self.keep(&field.key(key), same);
                }
                true
            }
            _ => return self.keep(&field.key("type"), false),
        };
        // A CSV format lists the columns, so it changes with the schema: say that once.
        if same_schema && !same_format {
            self.needs_drain(&field.key("format"), "the format or one of its options has changed");
        }
    }

    /// A transform's frontiers are positions in its origins, so after a drain the streams between
    /// may change, and more origins may join.
    fn compare_upstream(&mut self, field: &Field, old: &Computation, new: &Computation) {
        let origins = origins(self.new, new);
        for name in self::origins(self.old, old).into_keys() {
            // One that was removed is reported as that.
            let successor = self.successors.get(name).filter(|_| !self.reset.contains(name));
            if successor.is_some_and(|successor| !origins.contains_key(successor)) {
                self.refuse(field, &format!("this was fed by `{name}`"));
            }
        }
        // Its watermark may be at the end of time, from which it never comes back.
        let old_sources = sources(self.old, old);
        if old_sources.values().all(|source| source.is_finite()) {
            for name in sources(self.new, new).into_keys() {
                let kept = self.predecessor(name).filter(|name| !self.reset.contains(name));
                if !kept.is_some_and(|name| old_sources.contains_key(name)) {
                    let what =
                        format!("its finite input may have ended, and `{name}` would add more");
                    self.refuse(field, &what);
                }
            }
        }
    }

    fn compare_key(&mut self, field: &Field, old: &Computation, new: &Computation) {
        let (old_key, new_key) = (old.key().columns, new.key().columns);
        let mut pairs = old_key.iter().zip(&new_key);
        if old_key.len() != new_key.len()
            || !pairs.all(|(old, new)| old.name == new.name && widens(&old.ty, &new.ty))
        {
            let key: Vec<_> = old_key.iter().map(|c| format!("{}: {}", c.name, c.ty)).collect();
            self.refuse(&field.key("group_by"), &format!("this was `[{}]`", key.join(", ")));
        }
    }

    fn compare_aggregate(
        &mut self,
        field: &Field,
        (old, before): (&Computation, &Aggregate),
        (new, after): (&Computation, &Aggregate),
    ) {
        self.keep(&field.key("window"), before.window == after.window);

        let calls: BTreeMap<_, _> = after.calls.iter().map(|call| (&call.name, call)).collect();
        for call in &before.calls {
            match calls.get(&call.name).map(|new| argument(call).zip(argument(new))) {
                None => self.change.removed_calls.push((new.name.clone(), call.name.clone())),
                Some(Some((old, new))) if !widens(old, new) => {
                    let what = format!("`{}` took {old}, and {new} does not widen that", call.name);
                    self.refuse(&field.key("aggregate"), &what);
                }
                Some(_) => {}
            }
        }

        // Unacknowledged outputs are in the log, with the columns that they had.
        let same_late = before.late.is_none() || old.input_schema == new.input_schema;
        if !same_late || old.output_schema != new.output_schema {
            self.needs_drain(field, "the columns that this writes have changed");
        }
    }
}

fn argument(call: &AggregateCall) -> Option<&ColumnType> {
    call.argument.as_ref().map(|(_, ty)| ty)
}

/// Whether `new` holds every value of `old`, and encodes it as the same key.
fn widens(old: &ColumnType, new: &ColumnType) -> bool {
    use ColumnType::{Decimal, Int32, Int64, List, Struct};
    match (old, new) {
        (Int32, Int64) => true,
        (Decimal { precision: p, scale: s }, Decimal { precision, scale }) => {
            p <= precision && s == scale
        }
        (List(old), List(new)) => widens(old, new),
        (Struct(old), Struct(new)) => old.iter().all(|(name, old)| {
            new.iter().any(|(new_name, new)| name == new_name && widens(old, new))
        }),
        _ => old == new,
    }
}

/// The sources and transforms whose jobs send to `computation`.
fn origins<'a>(plan: &'a Plan, computation: &Computation) -> BTreeMap<&'a str, &'a Computation> {
    let origins = computation.inputs.iter().flat_map(|input| plan.origins_of(&input.stream));
    origins.map(|origin| (origin.name.as_str(), origin)).collect()
}

/// The sources that feed `computation`, through any transforms.
fn sources<'a>(plan: &'a Plan, computation: &Computation) -> BTreeMap<&'a str, &'a Source> {
    let (mut sources, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut pending = Vec::from_iter(origins(plan, computation));
    while let Some((name, origin)) = pending.pop() {
        if let Logic::Reader { source, .. } = &origin.logic {
            sources.insert(name, source);
        } else if seen.insert(name) {
            pending.extend(origins(plan, origin));
        }
    }
    sources
}
