//! A broker enforces a quota by saying how long it will be silent, which has no upper limit.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::bindings as sys;

use super::lock;

/// One for the process, whose producers mostly share their quota.
static SILENT_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

pub fn is_throttled() -> bool {
    lock(&SILENT_UNTIL).is_some_and(|until| Instant::now() < until)
}

/// librdkafka calls it while events are served.
pub extern "C" fn on_throttle(
    _client: *mut sys::rd_kafka_t,
    _broker: *const c_char,
    _broker_id: i32,
    millis: c_int,
    _opaque: *mut c_void,
) {
    let silence = Duration::from_millis(u64::try_from(millis).unwrap_or(0));
    let mut until = lock(&SILENT_UNTIL);
    *until = until.max(Some(Instant::now() + silence));
}
