//! `after` and `replay`.

use super::*;

fn generators(afters: &[(&str, &str)]) -> String {
    let entry = |(name, after): &(&str, &str)| {
        format!("{name}: {{source: {{type: generator}}, after: {after}, output: of_{name}}}")
    };
    computations(&afters.iter().map(entry).collect::<Vec<_>>().join(", "))
}

#[test]
fn after_names_another_source_and_makes_no_cycle() {
    let chain = plan(&generators(&[("c", "b"), ("b", "read")]));
    assert_eq!(chain.computations["c"].after.as_deref(), Some("b"));
    assert_refused(&[
        (generators(&[("a", "raed")]), "`read`"),
        (generators(&[("a", "total")]), "`total` has no `source`"),
        (generators(&[("a", "a")]), "cannot wait for itself: a after a"),
        (generators(&[("z", "a"), ("a", "b"), ("b", "a")]), "itself: a after b after a"),
        (total("after: read"), "`after` belongs beside a `source`"),
    ]);
}

#[test]
fn replay_refuses_what_a_bad_record_cannot_give_back() {
    let replay =
        |fields: &str| computations(&format!("read: {{replay: true, source: {{{fields}}}}}"));
    assert!(plan(&replay("finite: true")).computations["read"].replay);
    let file = "type: file, resource: null, topic: null, path: bad";
    assert_refused(&[
        (replay(""), "needs `finite: true`"),
        (replay(&format!("{file}, format: csv")), "needs `header: false`"),
        (replay(&format!("{file}, format: parquet")), "needs `format: json`"),
        (
            replay("finite: true, schema: {price: {metadata: offset}}"),
            "cannot fill the `metadata` column `price`",
        ),
        (total("replay: true"), "`replay` belongs beside a `source`"),
    ]);
}
