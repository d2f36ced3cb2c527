//! What may change in a sink.

use std::collections::BTreeSet;
use std::mem::discriminant;

use super::{Comparison, destination, is_kept, streams};
use crate::plan::{Sink, Target};
use crate::spec::diagnostics::Field;

impl Comparison<'_> {
    pub(super) fn compare_sink(
        &mut self,
        field: &Field,
        old: &Sink,
        new: &Sink,
        side_streams: &BTreeSet<&str>,
    ) {
        self.keep(&field.key("type"), discriminant(&old.target) == discriminant(&new.target));
        let same_format = match (&old.target, &new.target) {
            (Target::Kafka(old), Target::Kafka(new)) => {
                for (key, same) in [
                    ("message_key", old.message_key == new.message_key),
                    ("message_timestamp", old.message_timestamp == new.message_timestamp),
                    ("headers", old.headers == new.headers),
                ] {
                    self.keep_unless_drained(&field.key(key), same);
                }
                old.format == new.format
            }
            (Target::File(old), Target::File(new)) => old.format == new.format,
            (Target::Stdout(old), Target::Stdout(new)) => old == new,
            (Target::Postgres(_), Target::Postgres(_)) => {
                // A refused row is known by its place among those of its position.
                let same_order =
                    old.inputs.iter().zip(&new.inputs).all(|(a, b)| a.stream == b.stream);
                self.keep_unless_drained(&field.key("tables"), same_order || !new.nests_inputs());
                true
            }
            _ => return,
        };
        if !same_format && old.input_schema == new.input_schema {
            self.needs_drain(&field.key("format"), "the format or one of its options has changed");
        }
        let inputs = if self.new_spec.sinks[&new.name].wiring().input.is_some() {
            "input"
        } else {
            "inputs"
        };
        let same_inputs = streams(&old.inputs) == &streams(&new.inputs) - side_streams;
        self.keep_unless_drained(&field.key(inputs), same_inputs);
        self.keep_unless_drained(&field.key("delivery"), old.delivery == new.delivery);
        let same_errors = is_kept(destination(&old.on_error), destination(&new.on_error));
        self.keep_unless_drained(&field.key("on_error"), same_errors);
    }
}
