//! Runs the calls of one answer: neighbours that only read run together, the others one by one.

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::live::Live;
use super::repeats::Repeats;
use crate::event::Event;
use crate::llm::{Call, CallResult, Stop};
use crate::tools::{Output, Toolbox};

const AT_ONCE: usize = 8;

const CUT_OFF: &str = "Not run: your answer ran into the output limit, so the arguments may be incomplete. \
    Make smaller calls.";

#[derive(Default)]
pub(super) struct Ran {
    /// One for every call, in order, whatever happened.
    pub results: Vec<CallResult>,
    pub wants_compaction: bool,
}

struct Planned<'a> {
    call: &'a Call,
    /// What runs it and with what, or why it cannot run.
    work: Result<(&'a Toolbox, Value), String>,
    only_reads: bool,
}

pub(super) async fn run(
    toolbox: Option<&Toolbox>,
    calls: &[Call],
    stop: Stop,
    repeats: &mut Repeats,
    live: &Live,
    interrupt: &CancellationToken,
) -> Ran {
    let planned = Vec::from_iter(calls.iter().map(|call| plan(toolbox, call, stop)));
    let mut ran = Ran::default();
    repeats.next_round();
    for group in planned.chunk_by(|one, next| one.only_reads && next.only_reads) {
        let mut outputs = stream::iter(group).map(|planned| run_one(planned, live, interrupt)).buffered(AT_ONCE);
        while let Some((Planned { call, only_reads, .. }, output)) = outputs.next().await {
            let Output { mut text, images, is_error, compact } = output;
            if text.trim().is_empty() {
                text = "(no output)".into();
            }
            if is_error && !interrupt.is_cancelled() {
                let may_be_polling = call.name == "bash" && toolbox.is_some_and(Toolbox::has_running_task);
                text.extend(repeats.failed(call, may_be_polling));
            } else if !only_reads {
                repeats.changed_something();
            }
            if !interrupt.is_cancelled() {
                (live.beat)();
            }
            live.events.emit(Event::ToolResult { id: call.id.clone(), output: text.clone(), is_error });
            ran.results.push(CallResult { id: call.id.clone(), text, images, is_error });
            ran.wants_compaction |= compact;
        }
    }
    ran
}

fn plan<'a>(toolbox: Option<&'a Toolbox>, call: &'a Call, stop: Stop) -> Planned<'a> {
    let work = match (toolbox, call.input()) {
        _ if stop == Stop::Truncated => Err(CUT_OFF.into()),
        (None, _) => Err("Not run: this conversation has no tools.".into()),
        (_, Err(error)) => Err(format!("Not run: the arguments are not a valid JSON object: {error}.")),
        (Some(toolbox), Ok(input)) => Ok((toolbox, input)),
    };
    let only_reads = work.as_ref().is_ok_and(|(toolbox, input)| toolbox.is_read_only(&call.name, input));
    Planned { call, work, only_reads }
}

async fn run_one<'a>(
    planned: &'a Planned<'a>,
    live: &Live,
    interrupt: &CancellationToken,
) -> (&'a Planned<'a>, Output) {
    let Call { id, name, .. } = planned.call;
    live.events.emit(Event::ToolUse { id: id.clone(), name: name.clone(), input: planned.call.replayable_input() });
    if planned.only_reads {
        // Calls that run together all start before the first one ends, however quick it is.
        tokio::task::yield_now().await;
    }
    let refuse = |text: &str| Output { text: text.into(), is_error: true, ..Output::default() };
    let output = match &planned.work {
        Err(reason) => refuse(reason),
        Ok(_) if interrupt.is_cancelled() => refuse("Not run: you were interrupted."),
        Ok((toolbox, input)) => toolbox.call(name, input, interrupt, &live.beat).await,
    };
    (planned, output)
}
