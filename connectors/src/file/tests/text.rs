//! What all text formats share: compression, encodings, line breaks and the size limit.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn spellings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        gzip(&marked),
        gzip(utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes)),
        [gzip(first), gzip(second)].concat(),
    ]
}

#[test]
fn every_spelling_of_every_format_resumes_at_every_position() {
    let rows = [ANN, "bad: line 3: ", r#"{"id":3,"name":"é😀"}"#];
    let cases = [
        (Format::Json, format!("{ANN}\n\n{{\"id\": 2iii}}\n{}\n", rows[2]), rows),
        (Format::Json, format!("[\n{ANN},\n{{\"id\": 2iii}}, {}\n]\n", rows[2]), rows),
        (csv(), "id,name\n1,ann\n2iii,bob\n3,é😀\n".to_owned(), rows),
        (
            Format::Raw,
            "a\n\né\n".to_owned(),
            [r#"{"line":"a"}"#, r#"{"line":""}"#, r#"{"line":"é"}"#],
        ),
    ];
    for (format, text, expected) in cases {
        for content in spellings(&text) {
            Case::new(format.clone(), content).read_and_resume().assert(&expected);
        }
    }
}

#[test]
fn utf16_is_recognised_without_its_mark() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        Case::new(csv(), utf16("id,name\n1,ann\n2,bob\n", bytes))
            .read_and_resume()
            .assert(&[ANN, BOB]);
    }
}

#[test]
fn a_lone_cr_is_data_in_a_raw_file_of_lf_lines() {
    let heard = Case::new(Format::Raw, "a\nb\rc\r\n").read_and_resume();
    assert_eq!(heard.raw, [&b"a"[..], b"b\rc"]);
}

#[test]
fn an_empty_file_has_no_records() {
    for format in [Format::Json, csv(), Format::Raw] {
        for content in [Vec::new(), gzip(""), "\u{feff}".into()] {
            Case::new(format.clone(), content).read_and_resume().assert(&[]);
        }
    }
}

#[test]
fn gzip_that_is_cut_off_anywhere_or_corrupt_is_a_fault() {
    let mut whole = gzip(format!("{ANN}\n{BOB}\n"));
    for length in 2..whole.len() {
        assert_pause(Case::new(Format::Json, &whole[..length]).read(), "file_damaged", "cut off");
    }
    let checksum = whole.len() - 6;
    whole[checksum] ^= 1;
    assert_pause(Case::new(Format::Json, whole).read(), "file_damaged", "damaged");
}

#[test]
fn another_kind_of_file_is_named() {
    assert_pause(Case::new(csv(), b"PK\x03\x04rest").read(), "wrong_format", "Excel");
    assert_pause(
        Case::new(Format::Json, b"PAR1\x15\x04").read(),
        "wrong_format",
        "format: parquet",
    );
}

#[test]
fn an_oversized_record_is_bad_alone() {
    // The second size is beyond what the buffer would ever hold.
    for size in [3_000, 400_000] {
        let long = "x".repeat(size);
        let lines = format!("{}\n", "y".repeat(999)).repeat(size / 1000);
        let cases = [
            (Format::Json, format!("{ANN}\n{{\"name\":\"{long}\"}}\n{CY}\n")),
            (Format::Json, format!("[{ANN},{{\"name\":\"{long}\"}},{CY}]")),
            (Format::Json, format!("{ANN}\n{{\n  \"name\": \"{long}\"\n}}\n{CY}\n")),
            (csv(), format!("id,name\n1,ann\n2,{long}\n3,cy\n")),
            (csv(), format!("id,name\n1,ann\n2,\"{lines}\"\n3,cy\n")),
        ];
        for (format, text) in cases {
            let mut case = Case::new(format, text);
            case.context.max_message_size = 2000;
            let heard = case.read_and_resume();
            heard.assert(&[ANN, "bad: `max_message_size` (2000)", CY]);
            assert_eq!(heard.raw[1].len(), 1024);
        }
    }
}

#[test]
fn the_limit_is_exact_wherever_the_buffer_ends() {
    let text = format!("{}\r\n{}\r\n", "a".repeat(100), "b".repeat(101)).repeat(6000);
    let mut case = Case::new(Format::Raw, text);
    case.context.max_message_size = 100;
    let heard = case.read().unwrap();
    let fits = format!(r#"{{"line":"{}"}}"#, "a".repeat(100));
    heard.assert(&[fits.as_str(), "bad: has 101 bytes"].repeat(6000));
    assert!(heard.raw.iter().skip(1).step_by(2).all(|raw| *raw == [b'b'; 100]));
}

#[test]
fn batches_keep_to_their_size_and_lag_falls_to_zero() {
    let mut case = Case::new(Format::Json, format!("{ANN}\n").repeat(100));
    case.context.max_batch_size = 10 * ANN.len();
    let heard = case.read().unwrap();
    assert_eq!(heard.cursors[0].0, 11);
    assert_eq!((heard.lags.first(), heard.lags.last()), (Some(&90), Some(&0)));
}

#[test]
fn a_stored_cursor_stays_readable_and_skips_what_came_before() {
    let case = Case::new(Format::Json, format!("{ANN}\n{BOB}\n"));
    let partitions = case.discover(&[]).unwrap();
    let digest = xxhash_rust::xxh3::xxh3_64(format!("{ANN}\n{BOB}\n").as_bytes());
    let file = format!(r#""file":{{"size":44,"head":{digest},"tail":{digest}}}"#);
    assert_eq!(partitions[0].detail, format!("\x01{{{file}}}").into_bytes());
    let bookmark = r#""bookmark":{"place":{"offset":22,"line":2},"shape":"lines"}"#;
    let cursor = format!("\x01{{\"position\":70,{bookmark},{file},\"exhausted\":false}}");
    let heard = case.resume(&partitions, 70, cursor.as_bytes()).unwrap();
    assert_eq!(heard.records, [(0, 70, BOB.to_owned())]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_jumble_resumes_the_same(text in r#"[{}\[\]",:\\ 1a\r\n\n]{0,30}"#, limit in 8..40usize) {
        for (format, start) in [(Format::Json, ""), (Format::Json, "[{"), (csv(), "id,name\n"), (Format::Raw, "")] {
            let mut case = Case::new(format, format!("{start}{text}"));
            case.context.max_message_size = limit;
            case.read_and_resume();
        }
    }
}

#[test]
fn fuzz_record_splitting() {
    const WORDS: [&str; 12] = ["{", "}", "[", "]", "\"", ",", "\\", "\r", "\n", "\r\n", "\0", "é"];
    let files = [
        (Format::Json, format!("{ANN}\n\n{BOB}\n{CY}\n")),
        (Format::Json, format!("[\n{ANN},\n{BOB}, {CY}\n]\n")),
        (csv(), "id,name\n1,ann\n2,\"b\"\"o,\nb\"\n3,é😀\n".to_owned()),
        (Format::Raw, "a\n\né\n".to_owned()),
    ];
    let files = files.map(|(format, text)| (format, spellings(&text)));
    tailrace_fuzz::fuzz(200, |dice| {
        let (format, spellings) = dice.pick(&files);
        let sound = dice.pick(spellings);
        let mut case = Case::new(format.clone(), dice.damage(sound, &WORDS));
        case.context.max_message_size = 16 + dice.below(40);
        let is_readable = case.discover(&[]).is_ok() && case.read().is_ok();
        if is_readable {
            case.read_and_resume();
        }
        is_readable
    });
}
