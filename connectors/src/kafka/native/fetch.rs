//! Fetches chosen partitions, outside any consumer group, and hands over messages in bulk.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use super::{Client, Failure, Owned, Queue, bytes, check_code, millis, text};

pub struct Fetcher {
    // Declared first, to be dropped before the client.
    queue: Queue,
    topic: Owned<sys::rd_kafka_topic_t>,
    started: Vec<i32>,
    pub client: Client,
}

impl Fetcher {
    pub fn new(client: Client, topic: &str) -> Result<Self, Failure> {
        let (queue, topic) = (client.new_queue()?, client.new_topic(topic)?);
        Ok(Self { queue, topic, started: Vec::new(), client })
    }

    pub fn start(&mut self, partition: i32, offset: u64) -> Result<(), Failure> {
        self.stop(partition);
        let offset = i64::try_from(offset).unwrap_or(i64::MAX);
        // SAFETY: the topic and the queue are alive.
        unsafe {
            let (topic, queue) = (self.topic.ptr(), self.queue.ptr());
            if sys::rd_kafka_consume_start_queue(topic, partition, offset, queue) != 0 {
                return check_code(sys::rd_kafka_last_error());
            }
        }
        self.started.push(partition);
        Ok(())
    }

    /// Also discards what is queued of the partition.
    pub fn stop(&mut self, partition: i32) {
        if let Some(index) = self.started.iter().position(|&started| started == partition) {
            self.started.swap_remove(index);
            // SAFETY: the topic is alive, and the partition was started.
            unsafe { sys::rd_kafka_consume_stop(self.topic.ptr(), partition) };
        }
    }

    /// Waits for one message, then takes those that are ready, up to `limit` in all.
    pub fn take(&self, wait: Duration, limit: usize) -> Vec<Message<'_>> {
        let mut messages: Vec<Message<'_>> = Vec::with_capacity(1);
        self.take_into(&mut messages, wait, 1);
        if !messages.is_empty() {
            let ready = self.queued().min(limit.saturating_sub(1));
            self.take_into(&mut messages, Duration::ZERO, ready);
        }
        messages
    }

    pub fn queued(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { sys::rd_kafka_queue_length(self.queue.ptr()) }
    }

    fn take_into<'a>(&'a self, messages: &mut Vec<Message<'a>>, wait: Duration, count: usize) {
        messages.reserve(count);
        // SAFETY: there is room for `count` more. A `Message` is laid out as the pointer, never
        // null, that librdkafka writes, and it says how many it wrote.
        unsafe {
            let room = messages.as_mut_ptr().add(messages.len()).cast();
            let taken =
                sys::rd_kafka_consume_batch_queue(self.queue.ptr(), millis(wait), room, count);
            messages.set_len(messages.len() + usize::try_from(taken).unwrap_or(0));
        }
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        while let Some(&partition) = self.started.last() {
            self.stop(partition);
        }
    }
}

/// A record, or news of a partition: its end, or an error.
#[repr(transparent)]
pub struct Message<'a>(NonNull<sys::rd_kafka_message_t>, PhantomData<&'a Fetcher>);

impl Message<'_> {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is ours until it is dropped.
        unsafe { self.0.as_ref() }
    }

    pub fn is_record(&self) -> bool {
        self.fields().err == NO_ERROR
    }

    pub fn is_end(&self) -> bool {
        self.fields().err == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__PARTITION_EOF
    }

    pub fn failure(&self) -> Option<Failure> {
        let code = check_code(self.fields().err).err()?.code;
        // SAFETY: the message is alive, and is an error.
        Some(Failure::new(code, unsafe { text(sys::rd_kafka_message_errstr(self.0.as_ptr())) }))
    }

    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    pub fn offset(&self) -> u64 {
        u64::try_from(self.fields().offset).unwrap_or(0)
    }

    /// Of the leader that first wrote the record.
    pub fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is alive.
        Some(unsafe { sys::rd_kafka_message_leader_epoch(self.0.as_ptr()) }).filter(|it| *it >= 0)
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the bytes live as long as the message.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the bytes live as long as the message.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    /// In milliseconds.
    pub fn timestamp(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the type may be left unasked.
        let millis = unsafe { sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) };
        (millis != -1).then_some(millis)
    }

    /// Names and values, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is alive. It owns the headers, which stay null if there are none.
        unsafe { sys::rd_kafka_message_headers(self.0.as_ptr(), &mut headers) };
        (0..).map_while(move |index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            // SAFETY: names and values live as long as the message.
            unsafe {
                let found = !headers.is_null()
                    && sys::rd_kafka_header_get_all(
                        headers, index, &mut name, &mut value, &mut size,
                    ) == NO_ERROR;
                found.then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, size)))
            }
        })
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        // SAFETY: the message is ours, and its client is still borrowed.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
