//! The stored layouts, as `docs/storage-cells.md` gives them. Stores hold these: never edit one.

use arrow::array::{Decimal128Array, Float64Array, StringArray};

use super::*;

/// A line for each batch's space and its columns after the fourth, then a line for each cell.
fn described(delta: &Delta) -> Vec<String> {
    let batches = delta.cells.iter().flat_map(|Cells { space, cells }| {
        let schema = cells.schema();
        let fields = schema.fields().iter().map(|f| format!("{}: {}", f.name(), f.data_type()));
        let fields: Vec<String> = fields.collect();
        let head = ["key: Binary", "sub_key: Int64", "trigger: Int64", "deleted: Boolean"];
        assert_eq!(fields[..4], head);
        std::iter::once(format!("space {space} [{}]", fields[4..].join(", "))).chain(lines(cells))
    });
    batches.collect()
}

#[test]
fn accumulators() {
    let decimal = ColumnType::Decimal { precision: 5, scale: 2 };
    let calls = [
        ("count(*)", Count, None),
        ("sum(n)", Sum, Some(ColumnType::Int64)),
        ("sum(d)", Sum, Some(decimal.clone())),
        ("sum(f)", Sum, Some(ColumnType::Float64)),
        ("avg(n)", Avg, Some(ColumnType::Int64)),
        ("min(n)", Min, Some(ColumnType::Int64)),
        ("max(s)", Max, Some(ColumnType::String)),
        ("count(distinct s)", CountDistinct, Some(ColumnType::String)),
    ];
    let mut running = operator(None, &[ColumnType::Int64], &calls);
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["a", "a"]));
    let columns = vec![
        ints([2, 2]),
        ints([3, 4]),
        Arc::new(Decimal128Array::from(vec![100, 25]).with_data_type(decimal.data_type())),
        Arc::new(Float64Array::from(vec![None, None])),
        ints([3, 4]),
        ints([3, 4]),
        texts.clone(),
        texts,
    ];
    feed(&mut *running, columns, &[0, 0], 0);
    let expected = [
        "space 0 [count(*): Int64, sum(n): Decimal128(38, 0), sum(d): Decimal256(76, 2), \
         sum(f): Float64, avg(n): Struct(\"sum\": Decimal128(38, 0), \"count\": Int64), \
         min(n): Int64, max(s): Utf8, count(distinct s): Int64]",
        "010200000000000000 0 null false 2 7 1.25 null {sum: 7, count: 2} 3 a 1",
        "space 1 [count(distinct s): Binary]",
        "010200000000000000 0 null false 010100000061",
    ];
    assert_eq!(described(&running.take_delta().unwrap()), expected);
}

/// The deltas after a null key has events at 25 and 24, and after the watermark then advances.
fn deltas(window: Window, watermark: Micros) -> (Vec<String>, Vec<String>, Option<Micros>) {
    let calls = [("d(s)", CountDistinct, Some(ColumnType::String))];
    let mut windows = operator(Some(window), &[ColumnType::Int64], &calls);
    let columns: Vec<ArrayRef> =
        vec![Arc::new(Int64Array::new_null(2)), Arc::new(StringArray::from(vec!["", ""]))];
    feed(&mut *windows, columns, &[25, 24], 0);
    let first = windows.take_delta().unwrap();
    fire_all(&mut *windows, watermark);
    let second = windows.take_delta().unwrap();
    (described(&first), described(&second), second.fired_through)
}

#[test]
fn tumbling_windows() {
    let (open, fired, _) = deltas(Window::Tumbling { size: 10 }, 30);
    let values = "space 1 [d(s): Binary]";
    assert_eq!(
        open,
        ["space 0 [d(s): Int64]", "00 20 30 false 1", values, "00 20 null false 0100000000"]
    );
    assert_eq!(fired, ["space 0 []", "00 20 null true", values, "00 20 null true 0100000000"]);
}

#[test]
fn hopping_windows() {
    let (open, fired, fired_through) = deltas(Window::Hopping { size: 10, every: 4 }, 30);
    let values = "space 3 [d(s): Binary]";
    assert_eq!(
        open,
        ["space 2 [d(s): Int64]", "00 24 26 false 1", values, "00 24 null false 0100000000"]
    );
    assert_eq!((fired, fired_through), (vec![], Some(30)));
}

#[test]
fn sessions() {
    let (open, fired, _) = deltas(Window::Session { gap: 10 }, 35);
    let (groups, values) =
        ("space 0 [first: Int64, last: Int64, d(s): Int64]", "space 1 [d(s): Binary]");
    assert_eq!(open, [groups, "00 25 35 false 24 25 1", values, "00 25 null false 0100000000"]);
    assert_eq!(fired[..4], ["space 0 []", "00 25 null true", values, "00 25 null true 0100000000"]);
    assert_eq!(fired[4..], ["space 4 []", "00 35 45 false"]);
}

#[test]
fn large_state_comes_in_small_batches() {
    let text = Some(ColumnType::String);
    let calls = [("max(s)", Max, text.clone()), ("count(distinct s)", CountDistinct, text)];
    let mut running = operator(None, &[ColumnType::Int64], &calls);
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(100_000); 100]));
    feed(&mut *running, vec![ints(0..100), texts.clone(), texts], &[0; 100], 0);
    let expected = running.end_epoch().unwrap().unwrap().rows;
    running.take_delta().unwrap();
    assert!(running.memory() > 20_000_000);

    let snapshot = running.snapshot().unwrap();
    assert!(snapshot.cells.iter().all(|cells| cells.cells.num_rows() <= 3));
    let mut restored = operator(None, &[ColumnType::Int64], &calls);
    restored.restore(snapshot).unwrap();
    assert_eq!(restored.cell_count(), 200);
    let nulls: ArrayRef = Arc::new(StringArray::new_null(100));
    feed(&mut *restored, vec![ints(0..100), nulls.clone(), nulls], &[0; 100], 0);
    assert!(restored.end_epoch().unwrap().unwrap().rows == expected);
}
