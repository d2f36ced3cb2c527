//! What happened in a run, and how often each hard case came up.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tailrace_model::time::Micros;

use crate::scenario::START;

macro_rules! cases {
    ($($case:ident),*) => {
        /// A batch in which one of these never happened proves too little, and fails.
        #[derive(Debug, Clone, Copy)]
        pub enum Seen { $($case),* }

        impl Seen {
            pub const ALL: &[Self] = &[$(Self::$case),*];
        }
    };
}

cases!(
    LostEnvelope,
    DoubledEnvelope,
    LateEnvelope,
    Crash,
    Freeze,
    ZombieEnvelope,
    FencedAppend,
    UnknownAppend,
    StoreOutage,
    Compaction,
    RecoveryFromCopy,
    Spill,
    TableRead,
    ChildTable,
    UnknownTransaction,
    FencedTransaction,
    Refusal,
    FullBuffer,
    IdleFrame,
    LateRow,
    Drain,
    Pause,
    NewLeader,
    FencedLeader,
    Takeover,
    HandOver,
    Split,
    Merge,
    Promotion,
    Rollback
);

#[derive(Clone, Default)]
pub struct Tally(Arc<[AtomicU64; Seen::ALL.len()]>);

impl Tally {
    pub fn of(&self, seen: Seen) -> u64 {
        self.0[seen as usize].load(Ordering::Relaxed)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Seen::ALL.iter().try_for_each(|&seen| writeln!(f, "{:>10} {seen:?}", self.of(seen)))
    }
}

#[derive(Clone)]
enum Lines {
    Dropped,
    Printed,
    Recorded(Arc<Mutex<Vec<String>>>),
}

#[derive(Clone)]
pub struct Trace {
    tally: Tally,
    lines: Lines,
}

impl Trace {
    pub fn counted(tally: &Tally) -> Self {
        Self { tally: tally.clone(), lines: Lines::Dropped }
    }

    pub fn printed(tally: &Tally) -> Self {
        Self { tally: tally.clone(), lines: Lines::Printed }
    }

    pub fn recorded() -> Self {
        Self { tally: Tally::default(), lines: Lines::Recorded(Arc::default()) }
    }

    pub fn saw(&self, seen: Seen) {
        self.tally.0[seen as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn say(&self, now: Micros, line: impl FnOnce() -> String) {
        let line = || format!("{:>10.6} {}", (now - START) as f64 / 1e6, line());
        match &self.lines {
            Lines::Dropped => {}
            Lines::Printed => println!("{}", line()),
            Lines::Recorded(lines) => lines.lock().expect("a run has one thread").push(line()),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        match &self.lines {
            Lines::Recorded(lines) => lines.lock().expect("a run has one thread").clone(),
            Lines::Dropped | Lines::Printed => Vec::new(),
        }
    }
}
