//! Timers, cancellation and cleanup, mostly with the `command` backend.

use aidd::backend::{Ending, Failure};
use aidd::event::Cost;

use super::*;

/// Burns CPU in silence for at least four seconds.
const BURN: &str = "while :; do :; done & sleep 4; kill $!";

fn replied(text: &str) -> Ending {
    Ending::Replied(text.into())
}

#[tokio::test]
async fn a_command_gets_the_prompt_and_replies_with_its_output() {
    let finish = Trial::new(Cli::Command, "cat; echo; echo noise >&2; printf %s \"${PWD##*/}\"").run().await;
    assert_eq!(finish.ending, replied("Build the thing.\nproject"));
    assert_eq!(finish.usage.cost, Cost::UNKNOWN);
}

#[tokio::test]
async fn a_large_prompt_blocks_no_command() {
    for (script, reply) in [("true", ""), ("seq 30000 >&2; wc -c", "2000000"), ("exec <&-; echo shut", "shut")] {
        let mut trial = Trial::new(Cli::Command, script);
        trial.task.prompt = "x".repeat(2_000_000);
        assert_eq!(trial.run().await.ending, replied(reply));
    }
}

#[tokio::test]
async fn the_reply_is_the_end_of_long_output() {
    let Ending::Replied(reply) = Trial::new(Cli::Command, "seq 100000; echo verdict").run().await.ending else {
        panic!("no reply")
    };
    assert!(reply.len() <= 64 << 10 && reply.ends_with("100000\nverdict"));
}

#[tokio::test]
async fn a_command_fails_by_its_exit() {
    let ending = async |script| Trial::new(Cli::Command, script).run().await.ending;
    assert_eq!(
        ending("echo why >&2; exit 4").await,
        Ending::Failed(Failure::Exited { code: 4, message: "why".into() })
    );
    assert!(matches!(ending("absent-agent").await, Ending::Failed(Failure::Unavailable(_))));
    assert!(matches!(ending("echo began; absent-tool").await, Ending::Failed(Failure::Exited { code: 127, .. })));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_descendant_survives_any_ending() {
    let exit = async {
        let trial = Trial::new(Cli::Command, SPAWN_CHILDREN);
        assert_eq!(trial.run().await.ending, replied(""));
        trial.assert_children_are_gone();
    };
    let cancelled = async |hard: bool| {
        let script = format!("trap 'touch tidied; exit' TERM; {SPAWN_CHILDREN} echo ready; wait");
        let trial = Trial::new(Cli::Command, &script);
        let token = if hard { &trial.cancel.hard } else { &trial.cancel.soft }.clone();
        assert_eq!(trial.run_reacting(move |_, _| token.cancel()).await.ending, Ending::Cancelled);
        assert_eq!(trial.world.exists("tidied"), !hard);
        trial.assert_children_are_gone();
    };
    tokio::join!(exit, cancelled(false), cancelled(true));
}

#[tokio::test]
async fn a_silent_command_is_idle_and_never_nudged() {
    let mut trial = Trial::new(Cli::Command, "sleep 600");
    (trial.timeouts.nudge, trial.timeouts.idle) = (SHORT / 2, SHORT);
    let finish = trial.run().await;
    assert_eq!((finish.ending, finish.responded), (Ending::Idle, false));
    assert_eq!(trial.events(|_| true), []);
}

#[tokio::test]
async fn output_files_and_busy_tools_are_progress() {
    let repeat = |step: &str| format!("for i in $(seq 12); do {step}; sleep 0.4; done");
    let mut scripts = vec![repeat("printf ."), repeat("echo . >&2"), repeat("mkdir -p a/b; echo $i > a/b/file")];
    scripts.push(format!("echo '*.log' > .gitignore; {}", repeat("echo $i >> ignored.log")));
    scripts.push(format!("touch $(seq 12); {}", repeat("rm $i")));
    scripts.extend(cfg!(target_os = "linux").then(|| BURN.to_owned()));
    let run = async |script: String| {
        let mut trial = Trial::new(Cli::Command, &script);
        trial.timeouts.idle = 3 * SHORT;
        assert!(matches!(trial.run().await.ending, Ending::Replied(_)), "{script}");
    };
    futures_util::future::join_all(scripts.into_iter().map(run)).await;
}

#[tokio::test]
async fn changes_in_ignored_folders_and_reads_are_no_progress() {
    let script =
        "while :; do for d in .git build .aidd/iterations; do echo >> $d/log; done; : < .gitignore; sleep 0.3; done";
    let mut trial = Trial::new(Cli::Command, script);
    trial.world.sh("mkdir -p .git build .aidd/iterations; echo build/ > .gitignore");
    trial.timeouts.idle = 2 * SHORT;
    assert_eq!(trial.run().await.ending, Ending::Idle);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_clis_own_cpu_is_no_progress_but_its_tools_is() {
    let ending = async |script: &str| {
        let mut trial = Trial::new(Cli::ClaudeCode, script);
        trial.timeouts.idle = 3 * SHORT;
        trial.run().await.ending
    };
    let tool = format!("call make; setsid sh -c '{BURN}'; say Built; finish");
    assert_eq!(tokio::join!(ending("while :; do :; done &"), ending(&tool)), (Ending::Idle, replied("Built")));
}

#[tokio::test]
async fn only_a_soft_wall_waits_for_a_busy_tool() {
    let ending = async |cli, script, wall_is_hard| {
        let mut trial = Trial::new(cli, script);
        trial.timeouts = Timeouts { wall: 3 * SHORT, wall_is_hard, ..trial.timeouts };
        trial.run().await.ending
    };
    let endings = tokio::join!(
        ending(Cli::Codex, "call tests; sleep 4; returns ok; say Passed; finish", false),
        ending(Cli::Codex, "call tests", true),
        ending(Cli::Command, "while echo talk; do sleep 0.3; done", false),
    );
    assert_eq!(endings, (replied("Passed"), Ending::TimedOut, Ending::TimedOut));
}

#[tokio::test]
async fn a_flood_of_output_does_not_hold_up_the_wall() {
    let mut trial = Trial::new(Cli::Command, "yes");
    trial.timeouts.wall = SHORT / 4;
    assert_eq!(trial.run().await.ending, Ending::TimedOut);
}

#[tokio::test]
async fn a_view_that_blocks_does_not_make_the_agent_idle() {
    let mut trial = Trial::new(Cli::ClaudeCode, "heartbeat; sleep 4; say Done; finish");
    trial.timeouts.idle = 3 * SHORT;
    let block_once = |event: &Event, _: &_| {
        if matches!(event, Event::Raw { line } if line.contains("heartbeat")) {
            std::thread::sleep(SHORT * 7 / 2);
        }
    };
    assert_eq!(trial.run_reacting(block_once).await.ending, replied("Done"));
}
