use arrow::array::*;
use arrow::datatypes::{Field, i256};
use tailrace_store::{EmbeddedStore, PartitionId, Rows, Store};

use super::*;
use crate::log::EpochLog;
use crate::operator::bare_cells;

/// A partition's `Spill`, over a real store.
struct Rig {
    spill: Spill,
    log: EpochLog,
    _directory: tempfile::TempDir,
}

impl Rig {
    async fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Arc::new(EmbeddedStore::open(directory.path()).unwrap());
        let partition = PartitionId { pipeline: 1, partition: 1 };
        let leases = store.grant(store.take_term().await.unwrap(), &[partition]).await.unwrap();
        let log = EpochLog::new(store, partition, leases[0], Default::default());
        Self { spill: Spill::default(), log, _directory: directory }
    }

    fn evict(&mut self, cells: Vec<Cells>) {
        let cells = [self.spill.evict().unwrap(), cells].concat();
        self.spill.spill(7, &Delta { cells, fired_through: None }).unwrap();
    }

    async fn settle(&mut self) {
        self.spill.table().unwrap().settle(&self.log).await.unwrap();
        self.spill.on_compacted(7);
    }

    async fn answer(&mut self, step: Step) -> Vec<Cells> {
        let Some(read) = step.table_read else { return Vec::new() };
        self.spill.on_found(read.run(&self.log).await.unwrap());
        let parts = self.spill.land().unwrap().map(|(_, parts)| parts).unwrap_or_default();
        parts.into_iter().flat_map(|part| part.cells).collect()
    }

    async fn read(&mut self, keys: &Keys) -> Vec<Cells> {
        let mut step = Step::new(0, 0);
        self.spill.read_missing([keys].into_iter(), &mut step);
        self.answer(step).await
    }

    /// The keys that come back because they are due at `now`.
    async fn due(&mut self, now: Micros) -> Vec<Vec<u8>> {
        let mut keys = Vec::new();
        loop {
            let mut step = Step::new(0, 0);
            if !self.spill.read_due(&[(Index::Event, now)], &mut step) {
                return keys;
            }
            for cells in self.answer(step).await {
                keys.extend(cells.keys().unwrap().iter().flatten().map(<[u8]>::to_vec));
            }
        }
    }

    async fn rows(&self) -> Rows {
        self.log
            .store
            .scan_table(self.log.partition, 0, vec![0]..vec![255], usize::MAX)
            .await
            .unwrap()
    }
}

fn numbers(all: impl IntoIterator<Item = i64>) -> Keys {
    let column = Int64Array::from_iter_values(all);
    Keys::encode(&[Arc::new(column.clone())], column.len()).unwrap()
}

fn timed(keys: &Keys, trigger: impl Fn(usize) -> Micros) -> Vec<Cells> {
    bare_cells(4, (0..keys.len()).map(|row| (keys.get(row), -2, Some(trigger(row))))).unwrap()
}

#[tokio::test]
async fn the_rows_of_a_table_are_pinned() {
    let mut rig = Rig::new().await;
    rig.evict(timed(&numbers([42]), |_| 300));
    rig.settle().await;
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let rows: Vec<_> =
        rig.rows().await.iter().map(|(k, v)| format!("{} {}", hex(k), hex(v))).collect();
    let (name, id) =
        ("3d8e917a3bb2a06c012a00000000000000", hex(&rig.spill.table.layouts[0].id.to_le_bytes()));
    let cells = format!("01{name} 012c0100000000000000{id}02fe032c0101");
    assert_eq!(rows, ["00 0700000000000000".into(), cells, format!("02800000000000012c{name} 01")]);
}

#[tokio::test]
async fn cells_of_every_type_come_back_as_they_left() {
    let keys = numbers(0..4);
    let ints = [Some(i64::MIN), Some(128), None, Some(-1)];
    let count: ArrayRef = Arc::new(Int64Array::from(vec![0, 127, -128, -129]));
    let sum: ArrayRef = Arc::new(Decimal256Array::from_iter(ints.map(|n| n.map(i256::from))));
    let field = |name, column: &ArrayRef| {
        (Arc::new(Field::new(name, column.data_type().clone(), true)), column.clone())
    };
    let columns: Vec<ArrayRef> = vec![
        Arc::new(BinaryArray::from_iter_values((0..4).map(|row| keys.get(row)))),
        Arc::new(Int64Array::from(ints.to_vec())),
        Arc::new(UInt64Array::from(vec![0, 255, 1 << 63, u64::MAX])),
        Arc::new(Float64Array::from(vec![-0.0, 0.0, f64::NAN, 1.5])),
        Arc::new(Date32Array::from(vec![Some(-1), None, Some(0), Some(20_000)])),
        Arc::new(TimestampMicrosecondArray::from(ints.to_vec()).with_timezone("UTC")),
        Arc::new(
            BooleanArray::from(vec![None, Some(true), Some(false), None, Some(true)]).slice(1, 4),
        ),
        Arc::new(
            StringArray::from(vec![
                Some("cut"),
                Some(""),
                None,
                Some("é"),
                Some(&"long".repeat(99)),
            ])
            .slice(1, 4),
        ),
        Arc::new(StructArray::from(vec![field("sum", &sum), field("count", &count)])),
    ];
    let cells = RecordBatch::try_from_iter(
        columns.into_iter().enumerate().map(|(n, c)| (n.to_string(), c)),
    )
    .unwrap();
    for is_settled in [false, true] {
        let mut rig = Rig::new().await;
        rig.evict(vec![Cells { space: 0, cells: cells.clone() }]);
        if is_settled {
            rig.settle().await;
        }
        assert_eq!(rig.read(&numbers(0..9)).await[0].cells, cells);
    }
}

#[tokio::test]
async fn due_keys_come_back_once_and_leave_no_rows_when_they_are_gone() {
    let texts = StringArray::from_iter_values((0..300).map(|n| "k".repeat(n)));
    let keys = Keys::encode(&[Arc::new(texts)], 300).unwrap();
    let between = |from, to| (from..to).map(|row| keys.get(row).to_vec()).collect::<Vec<_>>();
    let mut rig = Rig::new().await;
    rig.spill.set_grant(20_000);
    rig.evict(timed(&keys, |row| row as Micros - 100));
    assert_eq!(rig.due(-1).await, between(0, 100));
    rig.settle().await;
    assert_eq!(rig.due(149).await, between(100, 250));
    assert_eq!(rig.spill.next(Index::Event), Some(150));

    // One of those comes back with an earlier time than any that is left, and the others are gone.
    rig.evict(bare_cells(4, [(keys.get(220), 0, Some(5))].into_iter()).unwrap());
    assert_eq!(rig.due(150).await, [between(220, 221), between(250, 251)].concat());
    rig.settle().await;
    assert_eq!(rig.due(Micros::MAX).await, between(251, 300));
    rig.evict(Vec::new());
    rig.settle().await;
    assert_eq!((rig.rows().await.len(), rig.spill.next(Index::Event)), (1, None));
}

#[tokio::test]
async fn keys_that_were_never_stored_cost_few_reads_and_none_that_was_is_missed() {
    let mut rig = Rig::new().await;
    rig.evict(timed(&numbers(0..5000), |_| 0));
    rig.settle().await;
    for batch in 0..200 {
        assert!(rig.read(&numbers((0..200).map(|n| -1 - n - batch * 200))).await.is_empty());
        if batch == 99 {
            rig.spill.counts.keys_read = 0;
        }
    }
    assert!(rig.spill.counts.keys_read < 600, "{:?}", rig.spill.counts);
    rig.evict(timed(&numbers(5000..6000), |_| 0));
    assert_eq!(rig.read(&numbers(0..6000)).await[0].cells.num_rows(), 6000);
}

#[tokio::test]
async fn keys_with_much_state_are_read_few_at_a_time_even_after_a_restart() {
    let mut rig = Rig::new().await;
    let keys = numbers(0..100);
    let cells = (0..100).flat_map(|row| (0..1000).map(move |at| (row, at)));
    rig.evict(bare_cells(4, cells.map(|(row, at)| (keys.get(row), at, Some(at)))).unwrap());
    let mut restarted = Spill::default();
    restarted.restore(rig.spill.record(true).unwrap()).unwrap();
    restarted.set_grant(4 << 20);
    assert!((1..20).contains(&restarted.batch()), "{}", restarted.batch());
}
