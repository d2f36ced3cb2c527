//! Damaged copies of the example specs.

use tailrace_fuzz::{Dice, fuzz};

use super::loading::assert_round_trips;
use super::*;

#[rustfmt::skip]
const WORDS: [&str; 48] = [
    "[", "]", "{", "}", ": ", ",", "&a ", "*a", "<<: *a", "!", "|", ">", "'", "\"", "\n", "\t", "\r",
    "- ", "? ", "---\n", "#", "${", "${EIGHT}", "$$", "é", "\u{feff}", "\0", "null", "true", "''", "[]",
    "{}", "0", "-1", "1e400", ".nan", "18446744073709551616", "9223372036854775807ms", "0s", "999999d",
    "count(*)", "sum(sum(1))", "1 / 0", "((", "cast(1 as decimal(99, -3))", "list<list<int64>>",
    "decimal(0, 0)", "interval '1e30' day",
];

fn examples() -> Vec<String> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../specs")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// Mostly still YAML, so that it gets as far as planning.
fn rearranged(dice: &mut Dice, spec: &str, other: &str) -> Vec<u8> {
    let mut lines: Vec<String> = spec.lines().map(str::to_owned).collect();
    let others: Vec<_> = other.lines().filter_map(|line| line.split_once(": ")).collect();
    for _ in 0..=dice.below(2) {
        let at = dice.below(lines.len());
        let line = lines.remove(at);
        let Some((key, _)) = line.split_once(": ") else { continue };
        let indent = &key[..key.len() - key.trim_start().len()];
        let (other_key, other_value) = *dice.pick(&others);
        let changed = match dice.below(4) {
            0 => String::new(),
            1 => format!("{key}: {}", dice.pick(&WORDS)),
            2 => format!("{key}: {other_value}"),
            _ => format!("{line}\n{indent}{}: {other_value}", other_key.trim_start()),
        };
        lines.insert(at, changed);
    }
    lines.join("\n").into()
}

#[test]
fn fuzz_specs() {
    let examples = examples();
    fuzz(600, |dice| {
        let (spec, other) = (dice.pick(&examples), dice.pick(&examples));
        let bytes = match dice.below(2) {
            0 => dice.damage(spec.as_bytes(), &WORDS),
            _ => rearranged(dice, spec, other),
        };
        match load_bytes(&[&bytes]).and_then(|loaded| loaded.plan().map(|_| loaded)) {
            Ok(loaded) => assert_round_trips(&loaded.document),
            Err(refusal) => {
                let refusal = refusal.to_string();
                assert!(refusal.starts_with("1.yaml:"), "it names no place: {refusal}");
                return false;
            }
        }
        true
    });
}
