//! Whole streams from the real Arm NN and gatord.

use serde_json::{Map, Value, json};
use tracing_timeline::packet::*;

use crate::fixtures::{self, CAPTURES, file, packets};

fn lowercase(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn describe_message(message: Message<'_>) -> Value {
    match message {
        Message::Label { guid, text } => json!({"kind": "label", "guid": guid.to_string(), "text": text}),
        Message::Entity { guid } => json!({"kind": "entity", "guid": guid.to_string()}),
        Message::EventClass { guid, name } => {
            json!({"kind": "event_class", "guid": guid.to_string(), "name": name.to_string()})
        }
        Message::Relationship { kind, guid, head, tail, attribute } => json!({
            "kind": "relationship", "guid": guid.to_string(), "type": lowercase(kind),
            "head": head.to_string(), "tail": tail.to_string(), "attribute": attribute.to_string(),
        }),
        Message::Event { timestamp, thread, guid } => {
            json!({"kind": "event", "guid": guid.to_string(), "timestamp": timestamp, "thread": thread})
        }
        other => panic!("the captures have no {other:?}"),
    }
}

fn describe_category(category: &Category) -> Value {
    let counters = category.counters.iter().map(|c| {
        json!({
            "uid": c.uid, "max_uid": c.max_uid, "device": c.device, "counter_set": c.counter_set, "name": c.name,
            "class": lowercase(c.class), "interpolation": lowercase(c.interpolation), "multiplier": c.multiplier,
            "description": c.description, "units": c.units,
        })
    });
    json!({"name": category.name, "counters": Value::from_iter(counters)})
}

/// The packet's content, in the form of `NAME.expected.json`.
fn describe(packet: &Packet<'_>) -> Value {
    match packet {
        Packet::StreamMetadata(m) => {
            let entry = |e: &PacketVersion| (format!("{:#010x}", e.header_word), e.version.to_string().into());
            json!({
                "byte_order": "little", "version": m.version.to_string(), "max_data_length": m.max_data_length,
                "pid": m.process_id, "info": m.info, "hardware_version": m.hardware_version,
                "software_version": m.software_version, "process_name": m.process_name,
                "packet_versions": Map::from_iter(m.packet_versions.iter().map(entry)),
            })
        }
        Packet::CounterDirectory(d) => json!({
            "devices": Value::from_iter(d.devices.iter().map(|device| &*device.name)),
            "counter_sets": Value::from_iter(d.counter_sets.iter().map(|set| &*set.name)),
            "categories": Value::from_iter(d.categories.iter().map(describe_category)),
        }),
        Packet::MessageDirectory(directory) => json!({"thread_id_bytes": directory.thread_id_width as u8}),
        Packet::Timeline(timeline) => {
            json!({"messages": Value::from_iter(timeline.messages().map(|m| describe_message(m.unwrap())))})
        }
        Packet::PeriodicSelection(Some(selection)) => json!({"period_us": selection.period_us, "uids": selection.uids}),
        Packet::PeriodicCapture(capture) => json!({
            "timestamp": capture.timestamp,
            "values": Value::from_iter(capture.values.iter().map(|v| json!([v.uid, v.value]))),
        }),
        other => panic!("Arm NN does not send {other:?}"),
    }
}

#[test]
fn client_streams_decode_to_their_expected_content() {
    for name in CAPTURES {
        let stream = file(&format!("{name}.c2s.bin"));
        let expected = fixtures::json(&format!("{name}.expected.json"));
        let expected = expected["packets"].as_array().unwrap();
        let packets = packets(Decoder::new(), &stream);
        assert_eq!(packets.len(), expected.len(), "{name}");
        let mut offset = 0;
        for ((packet, bytes), expected) in packets.iter().zip(expected) {
            let mut found = describe(packet);
            found["offset"] = offset.into();
            found["length"] = (bytes.len() - Header::LEN).into();
            found["kind"] = packet.kind().name().into();
            // These are constants of the codec, not fields. Encoding the same bytes again covers them.
            let constants = ["stream_version", "pointer_bytes", "four_bytes_short", "declarations"];
            let mut expected = expected.clone();
            expected.as_object_mut().unwrap().retain(|key, _| !constants.contains(&key.as_str()));
            assert_eq!(found, expected, "{name}");
            offset += bytes.len();
        }
    }
}

#[test]
fn client_streams_encode_to_the_same_bytes() {
    for name in CAPTURES {
        let stream = file(&format!("{name}.c2s.bin"));
        for (packet, bytes) in packets(Decoder::new(), &stream) {
            assert_eq!(packet.to_vec(ByteOrder::Little).unwrap(), bytes, "{name}");
            if let Packet::Timeline(timeline) = packet {
                let messages = timeline.messages().map(Result::unwrap);
                assert_eq!(Timeline::from_messages(timeline.layout(), messages, &mut Vec::new()), Ok(timeline));
            }
        }
    }
}

#[test]
fn server_streams_decode_to_what_was_sent_and_encode_back() {
    use Packet::{ActivateTimeline as On, ConnectionAck as Ack, DeactivateTimeline as Off};
    const STOP: Packet<'_> = Packet::PeriodicSelection(None);
    const STOP_JOBS: Packet<'_> = Packet::PerJobSelection(None);
    let select =
        |period_us, uids: &[u16]| Packet::PeriodicSelection(Some(PeriodicSelection { period_us, uids: uids.into() }));
    let request = Packet::RequestCounterDirectory;
    for (name, expected) in [
        ("basic", vec![Ack, On, select(10_000, &[0, 1, 2, 3, 4]), STOP]),
        ("gatord", vec![Ack, Off, STOP, STOP_JOBS, On, select(1000, &[0, 1, 2, 3, 4]), Off, STOP, STOP_JOBS]),
        ("late_activation", vec![Ack, select(1000, &[4, 0, 999]), On, Off, request, On, STOP, STOP_JOBS, Off]),
        ("slow_ack", vec![Ack]),
        ("two_threads", vec![Ack, On, select(20_000, &[0, 4]), STOP]),
    ] {
        let stream = file(&format!("{name}.s2c.bin"));
        let found = packets(Decoder::with_byte_order(ByteOrder::Little), &stream);
        assert_eq!(Vec::from_iter(found.into_iter().map(|(packet, _)| packet)), expected, "{name}");
        assert_eq!(Vec::from_iter(expected.iter().flat_map(|p| p.to_vec(ByteOrder::Little).unwrap())), stream);
    }
}

#[test]
fn well_known_messages_are_arm_nns_first_timeline_packet() {
    let mut storage = Vec::new();
    let timeline = Timeline::from_messages(MessageLayout::DEFAULT, well_known::MESSAGES, &mut storage).unwrap();
    let bytes = Packet::Timeline(timeline).to_vec(ByteOrder::Little).unwrap();
    assert_eq!(bytes, fixtures::real_packet(PacketKind::Timeline));
}

#[test]
fn well_known_constants_are_the_guids_of_their_labels() {
    use well_known::*;
    let keys = [NAME, TYPE, INDEX, BACKEND_ID, CHILD, EXECUTION_OF, PROCESS_ID];
    let types = [LAYER, WORKLOAD, NETWORK, CONNECTION, INFERENCE, WORKLOAD_EXECUTION];
    for (constant, message) in keys.into_iter().chain(types).zip(MESSAGES) {
        assert!(matches!(message, Message::Label { guid, .. } if guid == constant), "{message:?}");
    }
}
