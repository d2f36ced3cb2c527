//! The allocator, and how much it may keep of what has been freed.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a process may take beyond its budget: the program, its threads and the allocator's spare.
pub const OVERHEAD: u64 = 128 << 20;
const BUSY_INTERVAL: Duration = Duration::from_millis(10);
const STILL_INTERVAL: Duration = Duration::from_millis(100);
/// With under a quarter of the budget in use.
const ROOMY_INTERVAL: Duration = Duration::from_millis(500);

/// Absent where the system does not say.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(size.trim().strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}

/// Freed memory is kept for a second, which saves page faults but can be more than all that is in
/// use. From now on it goes back at once whenever the process is past its budget.
pub fn keep_within(budget: u64) {
    let watch = move || {
        let mut before = 0;
        while let Some(resident) = resident_bytes() {
            if resident > budget {
                mimalloc::collect(true);
            }
            let has_moved = std::mem::replace(&mut before, resident) != resident;
            std::thread::sleep(match has_moved {
                true if resident > budget / 2 => BUSY_INTERVAL,
                false if resident < budget / 4 => ROOMY_INTERVAL,
                _ => STILL_INTERVAL,
            });
        }
    };
    if let Err(error) = std::thread::Builder::new().name("allocator".into()).spawn(watch) {
        tracing::warn!("freed memory will be given back late: {error}");
    }
}
