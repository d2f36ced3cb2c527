use super::*;
use crate::plan::Target;
use crate::schema::ColumnType;
use crate::spec::{Document, LentColumn};

/// Adds the sink `load`, with these fields, and any other sections of `spec`.
fn with_sink(fields: &str, others: &str) -> String {
    let resources = "resources: {db: {type: postgres, url: 'postgres://u:pw@localhost/d'}}";
    spec(&format!(
        "{resources}, sinks: {{load: {{type: postgres, resource: db, {fields}}}}}, {others}"
    ))
}

#[test]
fn fields_that_do_not_go_together_are_refused() {
    let long = format!("table: {}", "t".repeat(64));
    let cases = [
        ("", "either `table` or `table_from`"),
        ("table: t, table_from: url", "either `table` or `table_from`"),
        (&long, "1 to 63 bytes"),
        ("table_from: price", "`price` is int64, not string"),
        ("table: t, primary_key: [auctoin]", "`auction`"),
        ("table: t, primary_key: [url, url]", "listed twice"),
        ("table: t, delete_when: url", "needs a `primary_key`"),
        ("table: t, upsert: true, delete_when: url", "`url` is string, not bool"),
        ("table: t, upsert: true, create_table: true", "needs the `primary_key`"),
        ("table_from: url, create_table: true", "cannot go with `table_from`"),
        ("table: t, allow_tables: [t]", "needs `table_from`"),
        ("table: t, lend_schema: true", "the `tailrace` command"),
        ("tables: [{input: totals, table: t}]", "none of those outside `tables`"),
    ];
    assert_refused(&cases.map(|(own, why)| (with_sink(&format!("input: bids, {own}"), ""), why)));
}

#[test]
fn a_stored_password_and_an_open_choice_of_tables_are_warned_of() {
    let loaded = overlaid(&with_sink("input: bids, table_from: url", "")).unwrap();
    let warnings = loaded.plan().unwrap().1.join("\n");
    assert!(warnings.contains("password is stored") && warnings.contains("allow_tables"));
}

#[test]
fn several_streams_keep_their_own_columns() {
    let tables = "tables: [{input: totals, table: s.a}, {input: bids, table: b}]";
    let plan = plan(&with_sink(tables, ""));
    let Target::Postgres(sink) = &plan.sinks["load"].target else { panic!() };
    assert!(plan.sinks["load"].nests_inputs());
    assert_eq!(describe(&sink.inputs[0].schema), describe(&plan.streams["totals"].schema));
    assert_eq!(sink.inputs[1].schema.columns.len(), 5);
    assert_eq!(plan.streams["bids"].schema.columns.len(), 5, "none is pruned");
}

#[test]
fn a_loan_adds_to_what_a_source_declares_and_is_stored_with_the_spec() {
    let tables = "tables: [{input: totals, table: a}, {input: bids, table: b, lend_schema: true}]";
    let written = overlaid(&with_sink(tables, "")).unwrap().document;
    let [loan] = &written.loans().unwrap()[..] else { panic!() };
    let column = |name: &str, ty| LentColumn { name: name.into(), ty, default_when_null: true };
    let tags = ColumnType::List(Box::new(ColumnType::Decimal { precision: 5, scale: 2 }));
    let lent = written.lend(loan, &[column("price", ColumnType::String), column("${tags}", tags)]);
    let lent = lent.unwrap();

    let stored = Document::from_json(&lent.to_json()).unwrap();
    assert!(stored.loans().unwrap().is_empty());
    let plan = Plan::new(&stored).unwrap();
    let columns = describe(&plan.streams["bids"].schema);
    assert!(columns.contains("price int64") && columns.ends_with("${tags} {list: decimal(5,2)}"));
    let Target::Postgres(sink) = &plan.sinks["load"].target else { panic!() };
    assert_eq!(sink.inputs[1].default_when_null, ["${tags}"]);
    assert_eq!(written.lend(loan, &loan.columns_in(&stored).unwrap()).unwrap(), lent);
}

#[test]
fn only_an_upsert_of_changes_deletes_and_keeps_by_default() {
    let steering = |envelope: &str, fields: &str| {
        let source = format!(
            "{{type: file, path: in.json, schema: {{id: int64, _deleted: bool}}, {envelope}}}"
        );
        let computations = format!(
            "computations: {{people: {{source: {source}, output: people}}, \
             some: {{input: people, where: id > 0, output: some}}}}"
        );
        let tables =
            format!("tables: [{{input: totals, table: a}}, {{input: some, table: b, {fields}}}]");
        let plan = plan(&with_sink(&tables, &computations));
        let Target::Postgres(sink) = &plan.sinks["load"].target else { panic!() };
        (sink.inputs[1].delete_when, sink.inputs[1].keep_when_equal.clone())
    };
    let (changes, placeholder) = ("envelope: debezium", "__debezium_unavailable_value");
    assert_eq!(steering(changes, "upsert: true"), (Some(1), Some(placeholder.into())));
    assert_eq!(steering(changes, "upsert: true, keep_when_equal: x"), (Some(1), Some("x".into())));
    assert_eq!(steering(changes, ""), (None, None));
    assert_eq!(steering("", "upsert: true"), (None, None));
}
