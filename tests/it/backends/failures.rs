//! Telling limits, outages and permanent errors apart.

use aidd::backend::{Ending, Failure};
use chrono::{DateTime, TimeDelta, Utc};

use super::*;

/// Those that tell an error's status on stdout.
const WITH_STATUS: [Cli; 3] = [Cli::ClaudeCode, Cli::Codex, Cli::Gemini];

async fn failure_of(trial: Trial) -> Failure {
    match trial.run().await.ending {
        Ending::Failed(failure) => failure,
        other => panic!("{} ended with {other:?}", trial.backend.name()),
    }
}

async fn assert_fails(cli: Cli, script: &str, kind: &str) {
    let failure = format!("{:?}", failure_of(Trial::new(cli, script)).await);
    assert!(failure.starts_with(kind), "{cli:?}: `{script}` gave {failure}");
}

#[tokio::test]
async fn errors_are_classified_though_the_cli_exits_0() {
    let cases = [
        ("fail 401 no", "Permanent"),
        ("fail 404 no", "Permanent"),
        ("fail 400 'Your credit balance is too low'", "Permanent"),
        ("fail 429 no", "Limited"),
        ("fail 529 no", "Outage"),
        ("fail 400 'prompt is too long'", "Provider"),
    ];
    for (script, kind) in cases {
        for_each(WITH_STATUS, async |cli| assert_fails(cli, script, kind).await).await;
    }
    assert_fails(Cli::Gemini, "fail 500 'models/x is not found'", "Permanent").await;
    assert_fails(Cli::Gemini, "fail 500 'You have exhausted your daily quota'", "Limited").await;
    assert_fails(Cli::Gemini, "retry 500 1; fail 500 Broken", "Outage").await;
    assert_fails(Cli::Gemini, "fail 500 Broken", "Provider").await;
    assert_fails(Cli::Opencode, "fail -32000 'Authentication required'", "Permanent").await;
    assert_fails(Cli::Opencode, "fail -32603 'Internal error'", "Provider").await;
    assert_fails(Cli::Opencode, "say Half; finish max_tokens", "Provider").await;
}

#[tokio::test]
async fn an_unknown_model_is_permanent() {
    let mut trial = Trial::new(Cli::Kilocode, "say ok; finish");
    trial.task.model = Some("absent".into());
    assert!(matches!(failure_of(trial).await, Failure::Permanent(remedy) if remedy.contains("--model")));
}

#[tokio::test]
async fn text_about_errors_is_only_text() {
    for_each(CLIS, async |cli| {
        let script =
            "echo 429 rate_limit >&2; call x; returns '401 invalid_api_key'; say 'usage limit reached'; finish";
        assert_eq!(Trial::new(cli, script).run().await.ending, Ending::Replied("usage limit reached".into()));
    })
    .await;
}

#[tokio::test]
async fn an_exit_before_the_result_is_a_failure() {
    for_each(CLIS, async |cli| {
        assert_fails(cli, "say Half; echo broken >&2; exit 3", r#"Exited { code: 3, message: "broken" }"#).await;
        assert_fails(cli, "say Half; exit 0", "NoReply").await;
        assert_fails(cli, "kill -KILL $$", "Signalled(9)").await;
    })
    .await;
}

#[tokio::test]
async fn hopeless_retries_are_cut_short() {
    for_each(WITH_STATUS, async |cli| {
        assert_fails(cli, "retry 401 1; retry 401 2", "Permanent").await;
        assert_fails(cli, "for _ in 1 2 3 4 5 6; do retry 503 1; done", "Outage").await;
        assert_fails(cli, "retry 429 3600", "Limited").await;
    })
    .await;
    let Failure::Limited { resets_at, .. } = failure_of(Trial::new(Cli::ClaudeCode, "retry 429 3600")).await else {
        panic!("not a limit")
    };
    assert!(resets_at.unwrap() > Utc::now() + TimeDelta::minutes(50));
}

#[tokio::test]
async fn a_retry_that_succeeds_is_no_failure() {
    for_each(WITH_STATUS, async |cli| {
        let trial = Trial::new(cli, "retry 401 1; call x; returns y; retry 429 1; retry 500 1; say ok; finish");
        assert_eq!(trial.run().await.ending, Ending::Replied("ok".into()), "{cli:?}");
    })
    .await;
}

#[tokio::test]
async fn silence_after_a_retry_notice_is_the_providers() {
    for_each(WITH_STATUS, async |cli| {
        let mut trial = Trial::new(cli, "call x; returns y; retry 429 30");
        trial.timeouts.idle = 3 * SHORT;
        assert!(matches!(failure_of(trial).await, Failure::Limited { .. }), "{cli:?}");
    })
    .await;
}

#[tokio::test]
async fn a_rejected_limit_event_holds_whatever_follows() {
    let event = |info: &str| format!(r#"send '{{"type":"rate_limit_event","rate_limit_info":{{{info}}}}}'"#);
    let rejected = event(r#""status":"rejected","resetsAt":2000000000"#);
    for script in ["LIMIT; say ok; finish; exit 0", "LIMIT; exit 1", "say ok; finish; LIMIT", "LIMIT"] {
        let failure = failure_of(Trial::new(Cli::ClaudeCode, &script.replace("LIMIT", &rejected))).await;
        let expected = DateTime::from_timestamp(2_000_000_000, 0);
        assert!(matches!(failure, Failure::Limited { resets_at, .. } if resets_at == expected), "{script}");
    }
    for info in [r#""status":"allowed_warning""#, r#""status":"rejected","overageStatus":"allowed""#] {
        let trial = Trial::new(Cli::ClaudeCode, &format!("{}; say ok; finish", event(info)));
        assert_eq!(trial.run().await.ending, Ending::Replied("ok".into()));
    }
}

#[tokio::test]
async fn codex_tells_when_its_full_window_resets() {
    let script = r#"
        notify account/rateLimits/updated '{"rateLimits":{"primary":{"usedPercent":100,"resetsAt":2000000000},
            "secondary":{"usedPercent":40,"resetsAt":2100000000}}}' | tr -d '\n'; echo
        ended failed '{"message":"Used up","codexErrorInfo":"usageLimitExceeded"}'"#;
    let failure = failure_of(Trial::new(Cli::Codex, script)).await;
    assert!(matches!(failure, Failure::Limited { resets_at: Some(time), .. } if time.timestamp() == 2_000_000_000));
}
