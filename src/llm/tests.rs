//! The decoders, on streams as servers send them.

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::chat::Chat;
use super::messages::Messages;
use super::protocol::{Bill, Decoded, Fault, Protocol};
use super::responses::Responses;
use super::{Error, Stop, http};
use crate::event::Tokens;

fn frames(events: &[Value]) -> String {
    events.iter().map(|event| format!(": keep-alive\r\ndata: {event}\r\n\r\n")).collect()
}

fn decode_in_chunks(protocol: &dyn Protocol, stream: &str, size: usize) -> Result<(Decoded, Vec<Bill>), Fault> {
    let mut decoder = protocol.decoder();
    let chunks = stream::iter(stream.as_bytes().chunks(size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))));
    http::read_events(chunks, decoder.as_mut(), &|_| {}, &|_, _| {}).now_or_never().unwrap()?;
    let bills = decoder.bills();
    Ok((decoder.finish(7).map_err(Fault::Other)?, bills))
}

fn decode(protocol: &dyn Protocol, stream: &str) -> Result<(Decoded, Vec<Bill>), Fault> {
    decode_in_chunks(protocol, stream, usize::MAX)
}

/// The last event lacks its blank line, as it does on some servers.
fn chat(deltas: &[Value]) -> String {
    frames(&Vec::from_iter(deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})))) + "data: [DONE]"
}

fn chat_calls(fragments: &[Value]) -> Vec<String> {
    let deltas = Vec::from_iter(fragments.iter().map(|fragment| json!({"tool_calls": [fragment]})));
    let calls = decode(&Chat, &chat(&deltas)).unwrap().0.calls;
    calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments)).collect()
}

fn messages(blocks: &[Value], stop: &str, usage: Value) -> String {
    let start =
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 9}}});
    let opened = (0..).zip(blocks).map(|(i, b)| json!({"type": "content_block_start", "index": i, "content_block": b}));
    let ending = json!({"stop_reason": stop, "stop_details": {"category": "cyber"}});
    let end = [json!({"type": "message_delta", "delta": ending, "usage": usage}), json!({"type": "message_stop"})];
    frames(&Vec::from_iter([start, json!({"type": "new_kind"})].into_iter().chain(opened).chain(end)))
}

fn responses(items: &[Value]) -> String {
    let usage = json!({"input_tokens": 30, "input_tokens_details": {"cached_tokens": 20}, "output_tokens": 4});
    let done = items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    frames(&Vec::from_iter(done.chain([json!({"type": "response.completed", "response": {"usage": usage}})])))
}

#[test]
fn parallel_calls_stay_apart_without_distinct_indexes_or_ids() {
    let function = |arguments| json!({"name": "t", "arguments": arguments});
    let (a, b) = (function(r#"{"a":1}"#), function(r#"{"b":2}"#));
    let made_up = [r#"call_7_0 t {"a":1}"#, r#"call_7_1 t {"b":2}"#];
    assert_eq!(chat_calls(&[json!({"index": 0, "function": a}), json!({"index": 0, "function": b})]), made_up);
    assert_eq!(chat_calls(&[json!({"id": "", "function": a}), json!({"function": b})]), made_up);
    assert_eq!(
        chat_calls(&[json!({"index": 0, "id": "x", "function": a}), json!({"index": 0, "id": "x", "function": b})]),
        [r#"x t {"a":1}"#, made_up[1]]
    );
}

#[test]
fn fragments_join_when_interleaved_or_named_again() {
    let piece =
        |index, id, arguments| json!({"index": index, "id": id, "function": {"name": "t", "arguments": arguments}});
    let pieces = [piece(0, "x", r#"{"a":"#), piece(1, "y", "{"), piece(0, "x", "{}}"), piece(1, "", "}")];
    assert_eq!(chat_calls(&pieces), [r#"x t {"a":{}}"#, "y t {}"]);
}

#[test]
fn chat_returns_opaque_fields_where_they_came() {
    let signed = json!({"google": {"thought_signature": "s"}});
    let deltas = [
        json!({"reasoning_content": "", "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "a"}]}),
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "b", "signature": "z"}]}),
        json!({"tool_calls": [{"id": "x", "function": {"name": "t", "arguments": "{\"a"}, "extra_content": signed}]}),
    ];
    let (decoded, _) = decode(&Chat, &chat(&deltas)).unwrap();
    assert!(decoded.calls[0].input().is_err());
    let native = &decoded.native[0];
    assert_eq!(native["reasoning_content"], "");
    assert_eq!(
        native["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "z"}])
    );
    assert_eq!(native["tool_calls"][0]["extra_content"], signed);
    assert_eq!(native["tool_calls"][0]["function"]["arguments"], r#"{"invalid_json":"{\"a"}"#);
}

#[test]
fn a_fallback_drops_the_calls_before_it_and_bills_each_model() {
    let blocks = [
        json!({"type": "thinking", "thinking": "", "signature": "first"}),
        json!({"type": "tool_use", "id": "early", "name": "t", "input": {}}),
        json!({"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}),
        json!({"type": "redacted_thinking", "data": "opaque"}),
        json!({"type": "tool_use", "id": "late", "name": "t", "input": {}, "caller": "direct"}),
    ];
    let attempts =
        json!([{"type": "message", "input_tokens": 1}, {"type": "fallback_message", "model": "b", "input_tokens": 2}]);
    let (decoded, bills) = decode(&Messages, &messages(&blocks, "tool_use", json!({"iterations": attempts}))).unwrap();
    assert_eq!(decoded.native[0]["content"], json!(blocks[2..]));
    assert_eq!((decoded.calls.len(), decoded.substitute.as_deref()), (1, Some("b")));
    assert_eq!(Vec::from_iter(bills.iter().map(|b| (b.model.as_deref(), b.tokens.input))), [(None, 1), (Some("b"), 2)]);
}

#[test]
fn stop_reasons() {
    let stop = |reason| decode(&Messages, &messages(&[], reason, json!({}))).map(|(decoded, _)| decoded.stop);
    assert_eq!(stop("pause_turn"), Ok(Stop::Paused));
    assert_eq!(stop("max_tokens"), Ok(Stop::Truncated));
    assert_eq!(stop("refusal"), Err(Fault::Other(Error::Refused("cyber".into()))));
    assert!(matches!(stop("model_context_window_exceeded"), Err(Fault::Other(Error::Overflow(_)))));
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    assert_eq!(decode(&Responses, &responses(&[refusal])), Err(Fault::Other(Error::Refused("No.".into()))));
}

#[test]
fn cached_tokens_are_counted_once() {
    let tokens = |protocol, stream: String| decode(protocol, &stream).unwrap().1[0].tokens;
    assert_eq!(tokens(&Responses, responses(&[])), Tokens { input: 10, output: 4, cache_read: 20, cache_write: 0 });
    let usage = json!({"input_tokens": null, "output_tokens": 3});
    assert_eq!(
        tokens(&Messages, messages(&[], "end_turn", usage)),
        Tokens { input: 5, output: 3, cache_read: 9, cache_write: 0 }
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::mutations::seeded() })]

    #[test]
    fn chunk_boundaries_change_nothing_and_a_cut_is_noticed(text in "x\\PC{0,30}", size in 1..40usize, cut in 5..200usize) {
        let streams: [(&dyn Protocol, String); 3] = [
            (&Chat, chat(&[json!({"content": text})])),
            (&Messages, messages(&[json!({"type": "text", "text": text})], "end_turn", json!({}))),
            (&Responses, responses(&[json!({"type": "message", "content": [{"text": text}]})])),
        ];
        for (protocol, stream) in streams {
            prop_assert_eq!(&decode_in_chunks(protocol, &stream, size).unwrap().0.text, &text);
            let short = &stream[..stream.floor_char_boundary(stream.len().saturating_sub(cut))];
            prop_assert!(decode_in_chunks(protocol, short, size).is_err());
        }
    }
}

#[test]
fn a_damaged_stream_is_read_the_same_in_any_chunks() {
    let (arguments, usage) = (r#"{"a":"é"}"#, json!({"output_tokens": 4}));
    let call = json!({"index": 0, "id": "c", "function": {"name": "t", "arguments": arguments}});
    let delta = json!({"type": "input_json_delta", "partial_json": arguments});
    let tool_use = json!({"type": "tool_use", "id": "c", "name": "t", "input": {}});
    let whole = messages(&[json!({"type": "text", "text": "a"}), tool_use], "tool_use", usage);
    let (start, end) = whole.split_at(whole.find("data: {\"type\":\"message_delta").unwrap());
    let fragment = frames(&[json!({"type": "content_block_delta", "index": 1, "delta": delta})]);
    let item = json!({"type": "function_call", "call_id": "c", "name": "t", "arguments": arguments});
    let streams: [(&dyn Protocol, String); 3] = [
        (&Chat, chat(&[json!({"content": "<think>a</think>b", "reasoning": "c"}), json!({"tool_calls": [call]})])),
        (&Messages, [start, &fragment, end].concat()),
        (&Responses, responses(&[json!({"type": "message", "content": [{"text": "a"}]}), item])),
    ];
    for (protocol, stream) in streams {
        assert_eq!(decode(protocol, &stream).unwrap().0.calls.len(), 1);
        crate::mutations::fuzz(&[&stream], |text| {
            assert_eq!(decode_in_chunks(protocol, text, 3), decode(protocol, text));
        });
    }
}
