//! Times the calls of one job to a new store, and prints a table. `bench/stores` runs it.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tailrace_store::{PartitionId, Result, Rows};

const PARTITION: PartitionId = PartitionId { pipeline: 1, partition: 1 };
const BATCHES: u64 = 20;
const BATCH_ROWS: u64 = 50_000;
const READ_KEYS: u64 = 1000;

/// Spreads consecutive numbers evenly, as a key's hash would.
fn scatter(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

/// Bytes that do not compress.
fn noise(seed: u64, bytes: u64) -> Bytes {
    (0..bytes / 8).flat_map(|word| scatter(seed.wrapping_add(word)).to_be_bytes()).collect()
}

fn rows(numbers: impl Iterator<Item = u64>, value_bytes: u64) -> Arc<Rows> {
    let mut keys: Vec<_> = numbers.map(scatter).collect();
    keys.sort_unstable();
    Arc::new(keys.into_iter().map(|key| (key.to_be_bytes(), noise(key, value_bytes))).collect())
}

/// Only the awaiting of each call is timed, not the making of its arguments.
async fn time<T>(
    what: &str,
    calls: impl Iterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    let (mut times, mut answers) = (Vec::new(), Vec::new());
    for call in calls {
        let began = Instant::now();
        answers.push(call.await?);
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    let (calls, at) = (times.len(), |percent: usize| times[times.len() * percent / 100]);
    println!("| {what} | {calls} | {:.2} | {:.2} |", at(50), at(99));
    Ok(answers)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("give the URL of a new store")?;
    let store = tailrace_store::open(&url).await?;
    // A server that has just started may hold writes back.
    let began = Instant::now();
    while store.id().await.is_err() && began.elapsed() < Duration::from_secs(30) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    if !store.pipelines().await?.is_empty() {
        return Err("this store is in use, and a new term would fence its leader".into());
    }
    let term = store.take_term().await?;
    let lease = store.grant(term, &[PARTITION]).await?[0];
    println!("| Call | Calls | Median, ms | 99th percentile, ms |\n| --- | --- | --- | --- |");

    let append = |number, bytes| store.append(PARTITION, lease, number, noise(number, bytes));
    time("Append 2 KiB", (1..=1000).map(|number| append(number, 2 << 10))).await?;
    time("Append 1 MiB", (1001..=1100).map(|number| append(number, 1 << 20))).await?;
    time("Poll an idle log", (0..1000).map(|_| store.head(PARTITION))).await?;

    let batch = |n: u64| rows(n * BATCH_ROWS..(n + 1) * BATCH_ROWS, 64);
    let writes = (0..BATCHES).map(|n| store.write_table(PARTITION, lease, batch(n)));
    time("Write 50,000 rows of 72 bytes", writes).await?;
    let step = BATCHES * BATCH_ROWS / READ_KEYS;
    let keys = |n: u64| rows((0..READ_KEYS).map(|key| key * step + n), 0);
    let reads = (0..200).map(|n| store.read_table(PARTITION, lease, keys(n)));
    let found = time("Read 1,000 of 1,000,000 rows", reads).await?;
    if found.iter().any(|rows| rows.len() as u64 != READ_KEYS) {
        return Err("a read missed some rows".into());
    }
    Ok(store.remove_partitions(term, &[PARTITION]).await?)
}
