//! Feeds the frame parser any bytes, and holds what it makes of them against serde_json.
#![no_main]

// `wire` needs nothing else of mcpvisor, so the fuzzer builds in seconds.
#[allow(dead_code, unused_imports)]
#[path = "../../src/wire/mod.rs"]
mod wire;

use serde_json::Value;
use serde_json::value::RawValue;
use wire::{Fault, Frame, Gauge, Incoming, Lines, Message, Revision, translate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut lines = Lines::new(48, &Gauge::default());
    for mut chunk in bytes.chunks(7) {
        while lines.next(&mut chunk).is_some() {}
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let is_json = serde_json::from_slice::<&RawValue>(json).is_ok();
    match Incoming::parse(bytes.to_vec()) {
        Incoming::Rejected(rejected) => {
            assert!(
                !is_json
                    || !matches!(rejected.fault, Fault::Syntax { .. } | Fault::Encoding { .. })
            );
        }
        Incoming::Batch(_) => assert!(is_json),
        Incoming::Frame(frame) => {
            assert!(is_json);
            check(frame, serde_json::from_slice(json).ok());
        }
    }
});

/// What goes out is one line of JSON, and means what came in.
fn check(frame: Frame, read: Option<Value>) {
    let (key, message) = match frame {
        Frame::Request { id, method, params } => {
            ("params", Message::request(&id, &method, &params))
        }
        Frame::Notification { method, params } => {
            ("params", Message::notification(&method, &params))
        }
        Frame::Response { id, outcome } => {
            let mut respelled = outcome.clone();
            translate::reply(
                &mut respelled,
                "tools/call",
                Revision::STATELESS,
                Revision::V2024_11_05,
            );
            assert!(
                serde_json::from_slice::<&RawValue>(
                    &Message::response(None, &respelled).into_vec()
                )
                .is_ok()
            );
            (
                if outcome.is_ok() { "result" } else { "error" },
                Message::response(id.as_ref(), &outcome),
            )
        }
    };
    let line = message.into_vec();
    assert!(memchr::memchr2(b'\r', b'\n', &line).is_none());
    if let Some(read) = read {
        let written: Value = serde_json::from_slice(&line).unwrap();
        assert_eq!(written["id"], read["id"]);
        assert!(written.get(key).is_none_or(|payload| *payload == read[key]));
    }
}
