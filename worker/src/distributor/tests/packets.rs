//! The wire encoding, and the queue that feeds it.

use arrow::array::{BooleanArray, Decimal128Array, ListArray};
use arrow::datatypes::{Int64Type, Schema};
use futures::{FutureExt, StreamExt};
use prost::Message;
use tailrace_proto::wire_envelope::Kind;
use tailrace_proto::{Hello, Packet, WireEnvelope, WireFrame, WireMessages, WorkerLayout};

use super::super::peer::Queue;
use super::super::wire::{Decoder, Encoder, PACKET_ENVELOPES};
use super::*;

fn mixed() -> RecordBatch {
    let lists = [Some(vec![Some(1), None]), None, Some(vec![]), Some(vec![Some(4)])];
    let columns: [(&str, ArrayRef); 4] = [
        ("text", Arc::new(StringArray::from(vec![Some("a"), Some("é"), None, Some("")]))),
        ("flag", Arc::new(BooleanArray::from(vec![true, false, true, true]))),
        ("price", Arc::new(Decimal128Array::from(vec![1, i128::from(u64::MAX) * 9, -3, 4]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn decode(decoder: &mut Decoder, packet: &Packet) -> Vec<Result<Parcel, String>> {
    let packet = Packet::decode(packet.encode_to_vec().as_slice()).unwrap();
    decoder.decode(packet).map(|parcel| parcel.map_err(|e| e.to_string())).collect()
}

fn wire_frame(envelope: &mut WireEnvelope) -> &mut WireFrame {
    let Some(Kind::Frame(frame)) = &mut envelope.kind else { panic!("not a frame") };
    frame
}

fn wire_messages(envelope: &mut WireEnvelope) -> &mut WireMessages {
    wire_frame(envelope).messages.as_mut().unwrap()
}

fn integers(values: &[u64]) -> bytes::Bytes {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn envelopes_arrive_as_they_were_sent() {
    let whole = frame(channel(1, 2), mixed());
    let mut sliced = whole.messages.as_ref().unwrap().slice(1, 3);
    sliced.watermarks = Some(vec![i64::MIN, 0, i64::MAX].into());
    let idle = Marks { idle: Some(Idle { as_of: 1, hold: i64::MAX }), ..Marks::NONE };
    let no_columns = crate::messages::batch(&Arc::new(Schema::empty()), Vec::new(), 2).unwrap();
    let frames = [
        Frame { messages: Some(sliced), clocked: true, marks: idle, ..whole.clone() },
        Frame {
            messages: None,
            frontier: CLOSED,
            probe: true,
            drained: true,
            backlog: false,
            ..whole.clone()
        },
        frame(channel(1, 3), no_columns),
        frame(channel(1, 2), texts(&["another schema"])),
        whole,
    ];
    let mut parcels: Vec<Parcel> = frames.map(|frame| (PIPELINE, Envelope::Frame(frame))).into();
    parcels.extend([(PIPELINE, ack(channel(1, 2))), (PIPELINE + 1, ack(channel(1, 2)))]);

    let (mut encoder, mut decoder) = (Encoder::default(), Decoder::default());
    for _ in 0..2 {
        let packet = encoder.encode(parcels.clone()).unwrap();
        let arrived: Result<Vec<_>, _> = decode(&mut decoder, &packet).into_iter().collect();
        assert_eq!(format!("{:?}", arrived.unwrap()), format!("{parcels:?}"));
    }
}

#[test]
fn a_channel_and_its_schema_are_sent_once() {
    let parcel = (PIPELINE, Envelope::Frame(frame(channel(1, 2), mixed())));
    let mut packet = Encoder::default().encode(vec![parcel.clone(), parcel]).unwrap();
    let told =
        |e: &mut WireEnvelope| (e.declaration.is_some(), !wire_messages(e).schema.is_empty());
    let told: Vec<_> = packet.envelopes.iter_mut().map(told).collect();
    assert_eq!(told, [(true, true), (false, false)]);
}

#[test]
fn a_long_connection_forgets_its_channels_and_goes_on() {
    let (mut encoder, mut decoder, mut forgot) = (Encoder::default(), Decoder::default(), 0);
    let acks: Vec<_> = (0..PACKET_ENVELOPES as u64).map(|origin| ack(channel(origin, 0))).collect();
    for pipeline in 0..18 {
        let packet =
            encoder.encode(acks.iter().map(|ack| (pipeline, ack.clone())).collect()).unwrap();
        forgot += usize::from(packet.forget);
        for (origin, parcel) in (0..).zip(decoder.decode(packet)) {
            let (arrived, envelope) = parcel.unwrap();
            assert_eq!((arrived, envelope.destination()), (pipeline, origin));
        }
    }
    assert_eq!(forgot, 1);
}

#[test]
fn a_malformed_frame_is_refused_and_the_next_is_not() {
    type Damage = fn(&mut WireEnvelope);
    let cases: [(Damage, &str); 12] = [
        (|e| wire_messages(e).positions = integers(&[10]), "differ in number"),
        (|e| wire_messages(e).event_times.truncate(15), "differ in number"),
        (|e| wire_messages(e).system_times.clear(), "differ in number"),
        (|e| wire_messages(e).watermarks = integers(&[1, 2, 3]), "differ in number"),
        (|e| wire_messages(e).positions = integers(&[11, 10]), "do not ascend"),
        (|e| wire_frame(e).frontier = 11, "not below its frontier"),
        (|e| wire_frame(e).range = None, "no key range"),
        (|e| wire_messages(e).schema.clear(), "no schema"),
        (|e| wire_messages(e).header = "junk".into(), "not Arrow IPC"),
        (|e| wire_messages(e).header = wire_messages(e).schema.clone(), "not a batch"),
        (|e| wire_messages(e).body.truncate(3), ""),
        (|e| e.kind = None, "unknown kind"),
    ];
    let encode = |first| {
        let frames = [frame(channel(1, 2), first), frame(channel(1, 3), mixed())];
        Encoder::default().encode(frames.map(|f| (PIPELINE, Envelope::Frame(f))).into()).unwrap()
    };
    let refused = |packet: &Packet, expected: &str| {
        let arrived = decode(&mut Decoder::default(), packet);
        assert!(
            arrived[0].as_ref().is_err_and(|e| e.contains(expected)),
            "{expected}: {arrived:?}"
        );
        assert_eq!(rows(&arrived[1].as_ref().unwrap().1), Some(&mixed()));
    };
    for (damage, expected) in cases {
        let mut packet = encode(texts(&["a", "b"]));
        damage(&mut packet.envelopes[0]);
        refused(&packet, expected);
    }
    refused(&encode(texts(&[])), "empty batch");

    let mut undeclared = encode(mixed());
    undeclared.envelopes[0].declaration = None;
    assert!(decode(&mut Decoder::default(), &undeclared).iter().all(Result::is_err));
}

#[test]
fn fuzz_frames() {
    let parcel = || (PIPELINE, Envelope::Frame(frame(channel(1, 2), mixed())));
    let sound = Encoder::default().encode(vec![parcel(), parcel()]).unwrap().encode_to_vec();
    tailrace_fuzz::fuzz(3000, |dice| {
        let Ok(packet) = Packet::decode(&*dice.damage(&sound, &[])) else { return false };
        let parcels = decode(&mut Decoder::default(), &packet);
        for (_, envelope) in parcels.iter().flatten() {
            if let Envelope::Frame(Frame { messages: Some(messages), .. }) = envelope {
                assert_eq!(messages.positions.len(), messages.len());
                messages.rows.columns().iter().for_each(|c| c.to_data().validate_full().unwrap());
            }
        }
        parcels.iter().all(Result::is_ok)
    });
}

#[tokio::test]
async fn small_envelopes_share_packets_and_a_full_queue_drops() {
    let peer = Peer::new(&WorkerLayout::default());
    peer.send(PIPELINE, vec![ack(channel(1, 2))]);
    let (queue, packets) = Queue::open(Hello::default());
    let mut packets =
        tokio::task::unconstrained(packets.map(|p| p.envelopes.len()).collect::<Vec<_>>()).boxed();
    peer.attach(queue);
    peer.send(PIPELINE, vec![ack(channel(1, 2)); 70_000]);
    assert!((&mut packets).now_or_never().is_none());
    drop(peer);
    assert_eq!(packets.await, [vec![0], vec![4096; 16]].concat());
}

#[tokio::test]
async fn a_queue_is_bounded_in_bytes_too() {
    let peer = Peer::new(&WorkerLayout::default());
    let (queue, packets) = Queue::open(Hello::default());
    peer.attach(queue);
    let large = Envelope::Frame(frame(channel(1, 2), texts(&[&"x".repeat(60 << 20)])));
    peer.send(PIPELINE, [vec![large; 6], vec![ack(channel(1, 2))]].concat());
    drop(peer);
    assert_eq!(packets.map(|p| p.envelopes.len()).collect::<Vec<_>>().await, [0, 1, 1, 1, 1, 1]);
}
