//! Waiting for a future on a blocking thread, for a limited time.
//!
//! Tokio's timers would panic on a thread that outlives the runtime, as a connector's may.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub fn within<T>(patience: Duration, future: impl Future<Output = T>) -> Option<T> {
    let (deadline, mut future) = (Instant::now() + patience, pin!(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
    }
}
