//! A broker enforces a quota by saying how long it will be silent, which has no upper limit.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::bindings as sys;

use super::{Client, lock};

/// By the client's address, which is all that the call-back is told of it.
static SILENT_UNTIL: Mutex<BTreeMap<usize, Instant>> = Mutex::new(BTreeMap::new());

impl Client {
    pub fn is_throttled(&self) -> bool {
        lock(&SILENT_UNTIL).get(&self.ptr().addr()).is_some_and(|&until| Instant::now() < until)
    }
}

/// librdkafka calls it while events are served.
pub extern "C" fn on_throttle(
    client: *mut sys::rd_kafka_t,
    _broker: *const c_char,
    _broker_id: i32,
    millis: c_int,
    _opaque: *mut c_void,
) {
    let now = Instant::now();
    let until = now + Duration::from_millis(u64::try_from(millis).unwrap_or(0));
    let mut silences = lock(&SILENT_UNTIL);
    silences.retain(|_, until| now < *until);
    silences.entry(client.addr()).and_modify(|old| *old = until.max(*old)).or_insert(until);
}
