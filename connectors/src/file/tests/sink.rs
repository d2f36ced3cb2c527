use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use tailrace_model::plan::{Delivery, FileSink};

use super::*;
use crate::sink::{Ledger, Outcome, Part, SinkContext, SinkOrigin, Writer};
use crate::{Policy, ResourceManager};

type Notes = Vec<(usize, Vec<u8>)>;

/// Lets a test decide what happens while a writer waits for its note.
impl<F: FnMut(Notes) -> Result<(), Fault>> Ledger for F {
    fn note(&mut self, notes: Notes) -> Result<(), Fault> {
        self(notes)
    }
}

/// A sink with the origins `a` and `a-1`, and the notes that the store has for them.
pub struct Sink {
    pub root: TempDir,
    pub plan: FileSink,
    name: String,
    pub schema: Schema,
    notes: [Vec<u8>; 2],
}

impl Sink {
    pub fn new(format: Format) -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = format!("{}/new/out", root.path().display());
        let plan = FileSink { path, s3: None, partition_by: Vec::new(), format };
        Self { root, plan, name: "out".into(), schema: id_and_name(), notes: Default::default() }
    }

    /// Stores the first `count` notes, and crashes unless `survive`.
    pub fn ledger(
        &mut self,
        count: usize,
        survive: bool,
    ) -> impl FnMut(Notes) -> Result<(), Fault> {
        move |notes: Notes| {
            notes.into_iter().take(count).for_each(|(origin, note)| self.notes[origin] = note);
            if survive { Ok(()) } else { Err(Fault::retry("crash", "crash")) }
        }
    }

    fn try_open(&mut self, lease: u64) -> Result<(Box<dyn Writer>, Vec<u64>), Fault> {
        let context = SinkContext {
            pipeline: "p".into(),
            sink: self.name.clone(),
            schema: self.schema.clone(),
            max_message_size: 1 << 20,
            buffer_size: 1 << 20,
            delivery: Delivery::ExactlyOnce,
            resources: ResourceManager::new(Policy::Everything),
        };
        let origin = |id: &str, note: &Vec<u8>| {
            let (id, note) = (id.to_owned(), note.clone());
            SinkOrigin { id, lease, acknowledged: 0, committed: 0, drained: false, note }
        };
        let origins = [origin("a", &self.notes[0]), origin("a-1", &self.notes[1])];
        let mut writer = crate::file::writer(&self.plan, context)?;
        let progress = writer.open(&origins, &mut self.ledger(2, true))?;
        Ok((writer, progress))
    }

    pub fn open(&mut self, lease: u64) -> (Box<dyn Writer>, Vec<u64>) {
        self.try_open(lease).unwrap()
    }

    pub fn commit(&mut self, writer: &mut Box<dyn Writer>, parts: &[Part]) {
        assert_eq!(writer.commit(parts, &mut self.ledger(2, true)), Ok(Outcome::Committed));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.plan.path).join(name)
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.plan.path).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn dot_files(&self) -> Vec<String> {
        self.names().into_iter().filter(|name| name.starts_with('.')).collect()
    }

    /// The published ids of one origin, in the order of their files' names.
    fn ids(&self, origin: &str) -> Vec<u64> {
        let mut ids = Vec::new();
        for name in self.names().iter().filter(|name| name.starts_with(&format!("out.{origin}."))) {
            let heard =
                Case::new(self.plan.format.clone(), fs::read(self.path(name)).unwrap()).read();
            let rows = heard.unwrap().records.into_iter();
            let rows = rows.map(|row| serde_json::from_str::<serde_json::Value>(&row.2).unwrap());
            ids.extend(rows.map(|row| row["id"].as_u64().unwrap()));
        }
        ids
    }
}

/// One row a position, with the position as its id.
fn part(origin: usize, positions: std::ops::Range<u64>) -> Part {
    let batch = |id| {
        let (id, name) = (Int64Array::from(vec![id as i64]), StringArray::from(vec!["a,\n\"b"]));
        RecordBatch::try_new(id_and_name().arrow(), vec![Arc::new(id), Arc::new(name)]).unwrap()
    };
    Part { origin, frontier: positions.end, rows: positions.map(batch).collect() }
}

#[derive(Debug, Clone, Copy)]
enum Crash {
    WhileWriting,
    AfterNotes(usize),
    AfterOneRename,
    AfterCommit,
}

#[test]
fn a_crash_at_any_step_neither_loses_nor_repeats_a_row() {
    use Crash::*;
    let crashes =
        [WhileWriting, AfterNotes(0), AfterNotes(1), AfterNotes(2), AfterOneRename, AfterCommit];
    for (format, extension) in
        [(Format::Json, "jsonl"), (csv(), "csv"), (Format::Parquet, "parquet")]
    {
        // The next writer has the same lease after a fault, and a higher one after a real crash.
        for (crash, lease) in crashes.into_iter().flat_map(|crash| [(crash, 9), (crash, 10)]) {
            let mut sink = Sink::new(format.clone());
            let (mut writer, progress) = sink.open(9);
            assert_eq!(progress, [0, 0]);
            sink.commit(&mut writer, &[part(0, 0..2), part(1, 0..2)]);

            let noted = match crash {
                WhileWriting => 0,
                AfterNotes(count) => count,
                AfterOneRename | AfterCommit => 2,
            };
            let parts = [part(0, 2..9), part(1, 2..9)];
            let outcome =
                writer.commit(&parts, &mut sink.ledger(noted, matches!(crash, AfterCommit)));
            if outcome.is_err() {
                assert_eq!((sink.ids("a"), sink.ids("a-1")), (vec![0, 1], vec![0, 1]));
                let unfinished = sink.path(&sink.dot_files()[0]);
                let name = sink.path(&format!("out.a-1.00000000000000000009.{extension}"));
                match crash {
                    WhileWriting => fs::write(unfinished, "{\"id").unwrap(),
                    AfterOneRename => fs::rename(unfinished, name).unwrap(),
                    _ => {}
                }
            }

            // Recovery may itself be cut short and repeated.
            sink.open(lease);
            let (mut writer, progress) = sink.open(lease);
            assert_eq!(progress, [[2, 2], [9, 2], [9, 9]][noted], "{crash:?}");
            sink.commit(&mut writer, &[part(0, progress[0]..11), part(1, progress[1]..11)]);
            let all: Vec<u64> = (0..11).collect();
            assert_eq!((sink.ids("a"), sink.ids("a-1")), (all.clone(), all), "{crash:?}");
            assert_eq!(sink.dot_files(), [""; 0]);
        }
    }
}

#[test]
fn files_have_stable_names_and_contents() {
    let mut sink = Sink::new(csv());
    let (mut writer, _) = sink.open(1);
    sink.commit(&mut writer, &[part(0, 0..1)]);
    sink.commit(&mut writer, &[part(0, 1..2), Part { frontier: 5, ..part(1, 0..0) }]);
    assert_eq!(sink.names(), ["out.a.00000000000000000001.csv", "out.a.00000000000000000002.csv"]);
    let second = fs::read_to_string(sink.path(&sink.names()[1])).unwrap();
    assert_eq!(second, "id,name\n1,\"a,\n\"\"b\"\n");
    assert_eq!(sink.open(2).1, [2, 5]);
}

#[test]
fn a_stored_note_stays_readable() {
    let mut sink = Sink::new(Format::Json);
    sink.open(1);
    append(sink.path(".x.tmp"), ANN);
    let note = r#"{"progress":7,"folder":"","files":[{"unfinished":".x.tmp","name":"x.jsonl"}]}"#;
    sink.notes[0] = format!("\x01{note}").into();
    assert_eq!(sink.open(2).1, [7, 0]);
    assert_eq!(sink.names(), ["x.jsonl"]);
}

#[test]
fn a_file_that_its_reader_took_away_is_not_missed() {
    let mut sink = Sink::new(Format::Json);
    let (mut writer, _) = sink.open(1);
    sink.commit(&mut writer, &[part(0, 0..3)]);
    fs::remove_dir_all(&sink.plan.path).unwrap();
    sink.commit(&mut writer, &[part(1, 0..1)]);
    fs::remove_dir_all(&sink.plan.path).unwrap();
    assert_eq!(sink.open(2).1, [3, 1]);
    assert_eq!(sink.names(), [""; 0]);
}

#[test]
fn only_this_sink_and_origin_s_earlier_leftovers_are_removed() {
    let mut sink = Sink::new(Format::Json);
    sink.open(1);
    let kept =
        [".keep", ".other.a.5.1.tmp", ".out.a-2.5.1.tmp", ".out.a.5.11.tmp", "out.a.5.jsonl"];
    for name in kept.iter().chain(&[".out.a.5.2.tmp", ".out.a-1.5.9.tmp"]) {
        append(sink.path(name), "x");
    }
    sink.open(10);
    assert_eq!(sink.names(), kept);
}

#[test]
fn a_zombie_that_wakes_before_its_note_publishes_nothing() {
    let mut sink = Sink::new(Format::Json);
    let (mut zombie, _) = sink.open(1);
    let (mut successor, _) = sink.open(2);
    let mut fenced = |_| Err(Fault::fenced("replaced"));
    // It writes other rows for the same frontier, between its successor's write and rename.
    let mut wake = |_| {
        assert!(zombie.commit(&[part(0, 2..3)], &mut fenced).is_err());
        Ok(())
    };
    successor.commit(&[part(0, 0..3)], &mut wake).unwrap();
    assert_eq!(zombie.commit(&[part(0, 1..3)], &mut fenced).unwrap_err().kind, FaultKind::Fenced);
    assert_eq!(sink.ids("a"), [0, 1, 2]);
}

#[test]
fn a_zombie_that_wakes_after_its_note_does_not_publish_again() {
    let mut sink = Sink::new(Format::Json);
    let (mut zombie, _) = sink.open(1);
    let mut replaced = false;
    let mut freeze = |notes| {
        if std::mem::replace(&mut replaced, true) {
            return Err(Fault::fenced("replaced"));
        }
        sink.ledger(2, true)(notes)?;
        assert_eq!((sink.open(2).1, sink.ids("a")), (vec![3, 0], vec![0, 1, 2]));
        fs::remove_file(sink.path(&sink.names()[0])).unwrap();
        Ok(())
    };
    assert_eq!(zombie.commit(&[part(0, 0..3)], &mut freeze).unwrap_err().kind, FaultKind::Fenced);
    assert_eq!(sink.names(), [""; 0]);
}

#[test]
fn a_dot_file_deleted_during_its_commit_is_written_again() {
    let mut sink = Sink::new(Format::Json);
    let (mut writer, _) = sink.open(1);
    sink.commit(&mut writer, &[part(0, 0..2)]);
    let mut tidy = |notes| {
        sink.dot_files().iter().for_each(|name| fs::remove_file(sink.path(name)).unwrap());
        sink.ledger(2, true)(notes)
    };
    assert_eq!(writer.commit(&[part(0, 2..4)], &mut tidy).unwrap_err().kind, FaultKind::Retry);
    assert_eq!(sink.open(1).1, [2, 0]);
}

#[test]
fn a_noted_file_is_published_even_if_the_path_has_changed() {
    let mut sink = Sink::new(Format::Json);
    let (mut writer, _) = sink.open(1);
    writer.commit(&[part(0, 0..2)], &mut sink.ledger(2, false)).unwrap_err();
    let old =
        std::mem::replace(&mut sink.plan.path, format!("{}/other", sink.root.path().display()));
    assert_eq!(sink.open(2).1, [2, 0]);
    sink.plan.path = old;
    assert_eq!(sink.ids("a"), [0, 1]);
}

#[test]
fn a_path_that_cannot_be_a_folder_needs_a_person() {
    let mut sink = Sink::new(Format::Json);
    assert_eq!(crate::file::check_target(&sink.plan), Ok(()));
    assert_eq!(fs::read_dir(sink.root.path()).unwrap().count(), 0);
    append(sink.root.path().join("new"), "a file");
    for path in ["new", "new/out"] {
        sink.plan.path = format!("{}/{path}", sink.root.path().display());
        assert_pause(sink.try_open(1).map(drop), "not_a_folder", "/new is in the way");
        assert_pause(crate::file::check_target(&sink.plan), "not_a_folder", "/new is in the way");
    }
}

#[test]
fn any_sink_name_stays_inside_the_folder_and_apart_from_others() {
    let mut sink = Sink::new(Format::Json);
    for name in ["../x", ".x", "x", &"é".repeat(300), &"x".repeat(300)] {
        (sink.name, sink.notes) = (name.to_owned(), Default::default());
        let (mut writer, _) = sink.open(1);
        sink.commit(&mut writer, &[part(0, 0..1)]);
    }
    assert_eq!((sink.names().len(), sink.dot_files().len()), (5, 0));
}

#[test]
fn a_raw_value_with_a_line_break_is_refused() {
    let mut sink = Sink::new(Format::Raw);
    sink.schema = Schema::of([("line", ColumnType::String)]);
    let (mut writer, _) = sink.open(1);
    let schema = sink.schema.arrow();
    let batch =
        |text| RecordBatch::try_new(schema.clone(), vec![Arc::new(StringArray::from(vec![text]))]);
    let mut part =
        Part { origin: 0, rows: vec![batch("a").unwrap(), batch("b\nc").unwrap()], frontier: 2 };
    let outcome = writer.commit(std::slice::from_ref(&part), &mut sink.ledger(2, true));
    assert!(matches!(outcome, Ok(Outcome::Refused(rows)) if rows.len() == 1 && rows[0].row == 1));
    part.rows.pop();
    sink.commit(&mut writer, &[part]);
    assert_eq!(fs::read(sink.path("out.a.00000000000000000002.txt")).unwrap(), b"a\n");
}
