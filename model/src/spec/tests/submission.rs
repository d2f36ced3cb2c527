use super::*;
use crate::spec::{Document, Submission};

const SETTINGS: &str =
    "dynamic_spec: {computations: {total: {partitions: 2}}, sinks: {out: {compression: none}}}";

fn submit(texts: &[&str], current: Option<&Document>) -> Result<Document, String> {
    let file = |text: &&str| SpecFile { name: "a.yaml".into(), bytes: text.as_bytes().into() };
    let loaded = load(&texts.iter().map(file).collect::<Vec<_>>(), &env);
    let yaml = loaded.and_then(|loaded| loaded.document.to_submission());
    let applied = yaml.and_then(|yaml| Submission::parse(&yaml)?.apply_to(current));
    applied.map_err(|error| error.to_string())
}

fn document(overlay: &str) -> Document {
    overlaid(overlay).unwrap().document
}

#[test]
fn the_part_that_is_not_submitted_stays() {
    let (plain, tuned) = (document(""), document(SETTINGS));
    assert_eq!(submit(&[AUCTIONS], None).as_ref(), Ok(&plain));
    assert_eq!(submit(&["name: auctions", SETTINGS], Some(&plain)).as_ref(), Ok(&tuned));
    assert_eq!(submit(&[AUCTIONS], Some(&tuned)).as_ref(), Ok(&tuned));
    assert_eq!(submit(&[AUCTIONS, "dynamic_spec: {}"], Some(&tuned)).as_ref(), Ok(&plain));
    assert!(plain.same_spec(&tuned) && plain != tuned);
    assert!(!plain.same_spec(&document(&total("where: price > 1"))));
}

#[test]
fn settings_follow_a_rename_and_go_with_what_is_removed() {
    let change = spec(
        "computations: {total: null, sums: {renamed_from: total, input: bids, group_by: [auction], \
         aggregate: {n: count(*)}, output: totals}}, sinks: null",
    );
    let new = submit(&[AUCTIONS, &change], Some(&document(SETTINGS))).unwrap();
    assert_eq!(Plan::new(&new).unwrap().computations["sums"].tuning.partitions, 2);
}

#[test]
fn variables_are_expanded_once_and_only_by_the_client() {
    let overlay = total("where: \"url <> '${YAML}'\"");
    assert_eq!(submit(&[AUCTIONS, &overlay], None), Ok(document(&overlay)));
    let error = Submission::parse(AUCTIONS).unwrap_err().to_string();
    assert!(error.contains("`KAFKA` must be expanded"), "{error}");
}

#[test]
fn a_submission_that_cannot_make_a_pipeline_is_refused() {
    for (texts, expected) in [
        (vec!["name: auctions"], "nothing to apply"),
        (vec!["name: auctions", SETTINGS], "no pipeline auctions yet"),
        (vec![AUCTIONS, "spec: {sinks: {out: {input: nothing}}}"], "a.yaml:1:"),
    ] {
        let error = submit(&texts, None).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
