//! What each CLI's messages come to: replies, events, usage, permissions and nudges.

use aidd::backend::{Ending, Failure};
use aidd::event::{Basis, Tokens};
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_turn_gives_whole_blocks_the_last_reply_and_usage() {
    for_each(CLIS, async |cli| {
        let trial = Trial::new(cli, "say Look ing; call ls; returns a.txt; echo stray; say 'All ' done; finish");
        let finish = trial.run().await;
        assert_eq!(finish.ending, Ending::Replied("All done".into()), "{cli:?}");
        assert!(finish.responded);
        assert_eq!(finish.usage.tokens, Tokens { input: 70, output: 9, cache_read: 30, cache_write: 0 }, "{cli:?}");
        let reports_cost = matches!(cli, Cli::ClaudeCode | Cli::Opencode);
        assert_eq!(finish.usage.cost.basis, if reports_cost { Basis::Reported } else { Basis::Estimated });
        assert_eq!(finish.usage.cost.dollars == 0.25, reports_cost);

        let story = trial.events(|event| !matches!(event, Event::Raw { .. } | Event::Usage(_)));
        let [looking, Event::ToolUse { input, .. }, result, stray, done] = &story[..] else { panic!("{story:?}") };
        assert_eq!(
            [looking, done],
            [&Event::Text { text: "Looking".into() }, &Event::Text { text: "All done".into() }]
        );
        assert_eq!(*input, json!({"command": "ls"}));
        assert_eq!(*result, Event::ToolResult { id: "t".into(), output: "a.txt".into(), is_error: false });
        assert_eq!(*stray, Event::Output { text: "stray".into(), stderr: false });
        assert!(trial.scratch("input").contains(PROMPT) && !trial.scratch("arguments").contains(PROMPT));
    })
    .await;
}

#[tokio::test]
async fn no_event_holds_part_of_a_streamed_secret() {
    for_each(CLIS, async |cli| {
        let trial = Trial::new(cli, "say first-half second-half; finish");
        trial.run().await;
        let holding = |text: &str| trial.events(|event| format!("{event:?}").contains(text));
        assert_eq!(holding("-half"), holding("first-halfsecond-half"), "{cli:?}");
        assert!(matches!(holding("-half")[..], [Event::Raw { .. }, Event::Text { .. }]), "{cli:?}");
    })
    .await;
}

#[tokio::test]
async fn usage_is_estimated_before_the_turn_ends() {
    let trial = Trial::new(Cli::ClaudeCode, "say one; call two");
    let cancel = trial.cancel.clone();
    let stop_at_call = move |event: &Event, _: &_| {
        if matches!(event, Event::ToolUse { .. }) {
            cancel.soft.cancel();
        }
    };
    let finish = trial.run_reacting(stop_at_call).await;
    assert_eq!(finish.ending, Ending::Cancelled);
    // Both blocks repeat the usage of their one message.
    assert_eq!((finish.usage.tokens.total(), finish.usage.cost.basis), (101, Basis::Estimated));
    assert!(finish.usage.cost.dollars > 0.0);
}

#[tokio::test]
async fn a_cost_limit_needs_a_reported_cost_or_a_price() {
    let can_limit = |cli, model| Trial::new(cli, "true").backend.metering(model).cost;
    assert!(can_limit(Cli::ClaudeCode, None) && can_limit(Cli::Codex, Some("claude-sonnet-4-5")));
    assert!(
        !can_limit(Cli::Codex, Some("unlisted")) && !can_limit(Cli::Gemini, None) && !can_limit(Cli::Command, None)
    );
}

#[tokio::test]
async fn permissions_are_granted_and_questions_refused() {
    let options = r#"[{"kind":"reject_once","optionId":"no"},{"kind":"allow_once","optionId":"yes"}]"#;
    let acp = format!(r#"{{"id":3,"method":"session/request_permission","params":{{"options":{options}}}}}"#);
    let claude = r#"{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","input":{"a":1}}}"#;
    let cases = [
        (Cli::Opencode, &*acp, r#""id":3,"result":{"outcome":{"outcome":"selected","optionId":"yes"}}"#),
        (Cli::ClaudeCode, claude, r#""request_id":"r","response":{"behavior":"allow","updatedInput":{"a":1}}"#),
        (Cli::Codex, r#"{"id":0,"method":"item/tool/requestUserInput"}"#, r#""id":0,"error""#),
    ];
    for (cli, request, response) in cases {
        let trial = Trial::new(cli, &format!("send '{request}'; hear; say ok; finish"));
        assert_eq!(trial.run().await.ending, Ending::Replied("ok".into()));
        assert!(trial.scratch("input").contains(response), "{}", trial.scratch("input"));
    }
}

#[tokio::test]
async fn a_codex_subagent_does_not_end_the_turn() {
    let trial = Trial::new(Cli::Codex, "ended failed null helper; say ok; finish");
    assert_eq!(trial.run().await.ending, Ending::Replied("ok".into()));
}

#[tokio::test]
async fn a_nudge_interrupts_the_turn_and_starts_the_next() {
    for_each(CLIS, async |cli| {
        let trial = Trial::new(cli, "case $line in *'Try harder'*) say Recovered; finish ;; *) call hang ;; esac");
        let nudge_at_call = |event: &Event, user: &mpsc::Sender<String>| {
            if matches!(event, Event::ToolUse { .. }) {
                user.try_send("Try harder".into()).unwrap();
            }
        };
        assert_eq!(trial.run_reacting(nudge_at_call).await.ending, Ending::Replied("Recovered".into()), "{cli:?}");
        let input = trial.scratch("input");
        assert_eq!(input.lines().last().unwrap().contains(PROMPT), cli == Cli::Gemini);
    })
    .await;
}

#[tokio::test]
async fn silence_brings_a_nudge() {
    for_each(CLIS, async |cli| {
        let script = "case $line in *'are you stuck?'*) say Recovered; finish ;; *) call hang ;; esac";
        let mut trial = Trial::new(cli, script);
        trial.timeouts.nudge = SHORT;
        assert_eq!(trial.run().await.ending, Ending::Replied("Recovered".into()), "{cli:?}");
    })
    .await;
}

#[tokio::test]
async fn heartbeats_and_the_reaction_to_a_nudge_are_no_progress() {
    for_each(CLIS, async |cli| {
        let script = "[ $turn = 1 ] && while heartbeat; echo working >&2; do sleep 0.2; done &";
        let mut trial = Trial::new(cli, script);
        (trial.timeouts.nudge, trial.timeouts.idle) = (SHORT, 3 * SHORT);
        let finish = trial.run().await;
        assert_eq!(finish.ending, Ending::Idle, "{cli:?}");
        assert_eq!(trial.events(|event| matches!(event, Event::Nudged { .. })).len(), 1, "{cli:?}");
        assert!(!finish.responded, "{cli:?}");
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_result_counts_though_the_cli_never_exits() {
    for_each(CLIS, async |cli| {
        let trial = Trial::new(cli, &format!("{SPAWN_CHILDREN} say ok; finish; wait"));
        assert_eq!(trial.run().await.ending, Ending::Replied("ok".into()), "{cli:?}");
        trial.assert_children_are_gone();
    })
    .await;
}

#[tokio::test]
async fn a_turn_with_nothing_in_it_is_no_reply() {
    for_each(CLIS, async |cli| {
        assert_eq!(Trial::new(cli, "finish").run().await.ending, Ending::Failed(Failure::NoReply), "{cli:?}");
        let silent_worker = Trial::new(cli, "call ls; returns a; finish");
        assert_eq!(silent_worker.run().await.ending, Ending::Replied(String::new()), "{cli:?}");
    })
    .await;
}
