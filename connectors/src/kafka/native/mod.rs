//! Safe wrappers for the librdkafka calls that `rdkafka` lacks, or offers only with an allocation
//! per message. All of the connector's `unsafe` is in this folder.

mod admin;
mod fetch;
mod produce;
mod quota;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::bindings as sys;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr, RDKafkaType};
use tailrace_model::fault::Fault;

pub use admin::{Edge, Topic};
pub use fetch::{Fetcher, Message};
pub use produce::{Producer, Record, Undelivered};

use super::failure::Failure;
use super::settings::Settings;

/// librdkafka repeats a lasting connection error this often.
const TROUBLE_LASTS: Duration = Duration::from_secs(35);

pub enum Role {
    Consumer,
    Producer,
}

/// A pointer that librdkafka gave us to destroy.
struct Owned<T> {
    ptr: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `ptr` is null, or ours to pass to `destroy` once. The result is dropped before its client.
    unsafe fn new(ptr: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self, Failure> {
        match NonNull::new(ptr) {
            Some(ptr) => Ok(Self { ptr, destroy }),
            None => Err(Failure::new(Code::InvalidArgument, "librdkafka refused an argument")),
        }
    }

    fn ptr(&self) -> *mut T {
        self.ptr.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`.
        unsafe { (self.destroy)(self.ptr()) }
    }
}

// SAFETY: none of librdkafka's objects is tied to a thread.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: librdkafka locks its queues.
unsafe impl Sync for Owned<sys::rd_kafka_queue_t> {}

type Event = Owned<sys::rd_kafka_event_t>;
type Queue = Owned<sys::rd_kafka_queue_t>;

pub struct Client {
    // Declared first, to be dropped before the client.
    events: Queue,
    client: rdkafka::client::Client,
    settings: Settings,
    trouble: Mutex<Option<(Instant, Failure)>>,
    undelivered: Mutex<Vec<Vec<Undelivered>>>,
    abandoned: AtomicBool,
}

impl Client {
    pub fn new(settings: Settings, role: Role) -> Result<Self, Fault> {
        let refused = |why: &str| {
            let message = format!("the Kafka settings are not usable: {}", settings.redact(why));
            Fault::needs_person("kafka_settings", message)
        };
        let explain = |error| match error {
            // Its own `Display` shows the value.
            KafkaError::ClientConfig(_, why, name, _) => refused(&format!("`{name}`: {why}")),
            KafkaError::Nul(_) => refused("a value holds a NUL character"),
            KafkaError::ClientCreation(why) => refused(&why),
            other => refused(&other.to_string()),
        };
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Debug);
        for (name, value) in settings.iter() {
            config.set(name, value);
        }
        let native = config.create_native_config().map_err(explain)?;
        let (kind, events) = match role {
            Role::Consumer => (RDKafkaType::RD_KAFKA_CONSUMER, 0),
            Role::Producer => (RDKafkaType::RD_KAFKA_PRODUCER, sys::RD_KAFKA_EVENT_DR),
        };
        // SAFETY: the configuration is alive, and not yet given to a client.
        unsafe {
            sys::rd_kafka_conf_set_events(native.ptr(), events | sys::RD_KAFKA_EVENT_ERROR);
            sys::rd_kafka_conf_set_log_cb(native.ptr(), None);
            if matches!(role, Role::Producer) {
                sys::rd_kafka_conf_set_throttle_cb(native.ptr(), Some(quota::on_throttle));
            }
        }
        let client = rdkafka::client::Client::new(&config, native, kind, DefaultClientContext)
            .map_err(explain)?;
        // SAFETY: the client is alive, and gives us a reference of our own.
        let events = unsafe {
            Queue::new(
                sys::rd_kafka_queue_get_main(client.native_ptr()),
                sys::rd_kafka_queue_destroy,
            )
        }
        .map_err(|failure| refused(&failure.text))?;
        Ok(Self {
            events,
            client,
            settings,
            trouble: Mutex::default(),
            undelivered: Mutex::default(),
            abandoned: AtomicBool::new(false),
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn servers(&self) -> &str {
        self.settings.get("bootstrap.servers").unwrap_or_default()
    }

    pub fn cluster_id(&self, timeout: Duration) -> Option<String> {
        self.client.fetch_cluster_id(timeout)
    }

    /// The error that has made the client unusable.
    pub fn fatal_error(&self) -> Option<Failure> {
        self.client.fatal_error().map(|(code, text)| Failure::new(code, text))
    }

    /// The latest error of a connection, if there was one lately.
    pub fn trouble(&self) -> Option<Failure> {
        self.serve_events();
        let trouble = lock(&self.trouble);
        let (at, failure) = trouble.as_ref()?;
        (at.elapsed() < TROUBLE_LASTS).then(|| failure.clone())
    }

    /// `doing` completes "cannot …".
    pub fn fault(&self, doing: &str, failure: Failure) -> Fault {
        let mut fault = failure.into_fault(self.servers(), doing, self.trouble());
        fault.message = self.settings.redact(&fault.message);
        fault
    }

    /// Takes the logs, errors and delivery reports that have queued up.
    pub fn serve_events(&self) {
        while let Some(event) = poll(&self.events, Duration::ZERO) {
            // SAFETY: the event is alive, and each accessor is used on its own type of event.
            unsafe {
                match sys::rd_kafka_event_type(event.ptr()) {
                    sys::RD_KAFKA_EVENT_LOG => {
                        let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                        sys::rd_kafka_event_log(event.ptr(), &mut facility, &mut line, &mut level);
                        let line = self.settings.redact(&text(line));
                        tracing::debug!(target: "librdkafka", "{} {line}", text(facility));
                    }
                    sys::RD_KAFKA_EVENT_ERROR => {
                        if let Err(failure) = check_event(&event) {
                            self.note_trouble(failure);
                        }
                    }
                    sys::RD_KAFKA_EVENT_DR => {
                        lock(&self.undelivered).push(produce::undelivered(&event));
                    }
                    _ => {}
                }
            }
        }
    }

    fn note_trouble(&self, failure: Failure) {
        tracing::debug!(target: "librdkafka", "{}", self.settings.redact(&failure.text));
        // "All brokers are down" follows the error that says why.
        if failure.code != Code::AllBrokersDown {
            *lock(&self.trouble) = Some((Instant::now(), failure));
        }
    }

    fn ptr(&self) -> *mut sys::rd_kafka_t {
        self.client.native_ptr()
    }

    fn new_queue(&self) -> Result<Queue, Failure> {
        // SAFETY: the client is alive.
        unsafe { Queue::new(sys::rd_kafka_queue_new(self.ptr()), sys::rd_kafka_queue_destroy) }
    }

    fn new_topic(&self, name: &str) -> Result<Owned<sys::rd_kafka_topic_t>, Failure> {
        let name = c_string(name)?;
        // SAFETY: the client is alive, and copies the name.
        unsafe {
            let topic = sys::rd_kafka_topic_new(self.ptr(), name.as_ptr(), ptr::null_mut());
            Owned::new(topic, sys::rd_kafka_topic_destroy)
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn poll(queue: &Queue, wait: Duration) -> Option<Event> {
    // SAFETY: the queue is alive, and an event is ours to destroy.
    unsafe {
        let event = sys::rd_kafka_queue_poll(queue.ptr(), millis(wait));
        (!event.is_null()).then(|| Event::new(event, sys::rd_kafka_event_destroy).ok())?
    }
}

fn millis(duration: Duration) -> c_int {
    c_int::try_from(duration.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX)
}

fn c_string(text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::new(Code::InvalidTopic, "a name holds a NUL character"))
}

/// # Safety
/// `ptr` is null or a C string.
unsafe fn text(ptr: *const c_char) -> String {
    if ptr.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(ptr) }.to_string_lossy().into_owned()
}

/// # Safety
/// `ptr` is null, or points at `len` items that outlive `'a`.
unsafe fn slice<'a, T>(ptr: *const T, len: usize) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!ptr.is_null()).then(|| unsafe { std::slice::from_raw_parts(ptr, len) })
}

/// # Safety
/// As for `slice`.
unsafe fn bytes<'a>(ptr: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { slice(ptr.cast(), len) }
}

fn check_code(code: RDKafkaRespErr) -> Result<(), Failure> {
    if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Ok(());
    }
    // SAFETY: any code has a description.
    Err(Failure::new(code.into(), unsafe { text(sys::rd_kafka_err2str(code)) }))
}

fn check_event(event: &Event) -> Result<(), Failure> {
    // SAFETY: the event is alive.
    unsafe {
        check_code(sys::rd_kafka_event_error(event.ptr())).map_err(|failure| {
            Failure::new(failure.code, text(sys::rd_kafka_event_error_string(event.ptr())))
        })
    }
}

/// # Safety
/// `error` is null or alive. It is not destroyed.
unsafe fn check_error(error: *const sys::rd_kafka_error_t) -> Result<(), Failure> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe {
        check_code(sys::rd_kafka_error_code(error))
            .map_err(|failure| Failure::new(failure.code, text(sys::rd_kafka_error_string(error))))
    }
}

/// # Safety
/// `error` is null, or ours to destroy.
unsafe fn take_error(error: *mut sys::rd_kafka_error_t) -> Result<(), Failure> {
    // SAFETY: the caller's promise. Destroying null does nothing.
    unsafe {
        let result = check_error(error);
        sys::rd_kafka_error_destroy(error);
        result
    }
}
