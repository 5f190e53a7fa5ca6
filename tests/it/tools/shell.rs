use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::*;

fn is_alive(pid: &str) -> bool {
    kill(Pid::from_raw(pid.trim().parse().unwrap()), None).is_ok()
}

/// Lets the runtime work until a command has written its process id to `pid`.
async fn written_pid(world: &World) -> String {
    while !world.exists("pid") || !world.read("pid").ends_with('\n') {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    world.read("pid")
}

#[tokio::test]
async fn reports_output_and_how_the_command_ended() {
    let world = World::new();
    let tools =
        Tools::with(&world, allow_all(), |options| options.env.push(("AIDD_MODE".into(), "coding".into()))).await;
    assert_eq!(
        tools.bash("echo $AIDD_MODE; echo $PWD >&2; cat").await.ok(),
        format!("coding\n{}\n", world.project.display())
    );
    assert_eq!(tools.bash("true").await.ok(), "[No output.]");
    assert_eq!(tools.bash(r"printf '\033[31mred\033[0m \377é'; exit 3").await.fails(""), "red ?é\n[Exit code 3.]");
    tools.bash("kill -9 $$").await.fails("signal 9");
    tools.bash(&"x".repeat(200_000)).await.fails("longer than 128 KiB");
}

#[tokio::test]
async fn a_python_snippet_reaches_the_interpreter_unchanged() {
    let world = World::new();
    world.write("../bin/python3", "#!/bin/sh\nprintf %s \"$3\"");
    world.sh("chmod +x ../bin/python3");
    let code = "print('it''s', \"$HOME\")\n`x` \\n";
    assert_eq!(Tools::open(&world).await.call("bash", json!({"command": code, "python": true})).await.ok(), code);
}

#[tokio::test]
async fn a_flood_keeps_its_head_and_tail_and_the_tools_can_read_the_rest() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let text = tools.bash("echo first; seq 20000; yes | head -c 50000000; echo last").await.ok();
    assert!(text.len() < 31_000 && text.starts_with("first\n") && text.ends_with("last\n"), "{} bytes", text.len());
    let path = text.split_once("All of it is in ").unwrap().1.split_once(']').unwrap().0;
    assert_eq!(tools.bash(&format!("wc -c < {path}")).await.ok().trim(), "50108905");
    assert!(
        tools
            .call("read_file", json!({"path": path, "offset": 15001, "limit": 1}))
            .await
            .ok()
            .starts_with("15001\t15000\n")
    );
    assert_eq!(
        tools.call("grep", json!({"path": path, "pattern": "^15000$"})).await.ok(),
        format!("{path}:15001:15000\n")
    );
    assert_eq!(world.sh("ls -A"), "");
    tools.toolbox.close().await;
    drop(tools);
    assert!(!std::path::Path::new(path).exists());
}

#[tokio::test]
async fn a_command_past_its_timeout_goes_on_as_a_task() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let command = "until test -e go; do sleep 0.02; done; echo after; exit 4";
    assert!(
        tools.call("bash", json!({"command": command, "timeout": 1})).await.ok().ends_with("It goes on as task 1.]")
    );
    assert!(tools.call("task", json!({"action": "list"})).await.ok().starts_with("1. Running"));
    world.write("go", "");
    assert_eq!(
        tools.call("task", json!({"action": "output", "id": 1, "wait": 60})).await.ok(),
        "after\n[Exit code 4.]"
    );
    assert_eq!(tools.call("task", json!({"action": "output", "id": 1})).await.ok(), "[Exit code 4.]");
    tools.call("task", json!({"action": "stop", "id": 2})).await.fails("[1]");
}

#[tokio::test]
async fn stopping_a_task_ends_it_even_if_it_ignores_sigterm() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let command = "trap '' TERM; echo up; echo $$ > pid; exec sleep 600";
    assert_eq!(tools.call("bash", json!({"command": command, "background": true})).await.ok(), "Started task 1.");
    let pid = written_pid(&world).await;
    assert_eq!(tools.call("task", json!({"action": "stop", "id": 1})).await.ok(), "up\n[Stopped.]");
    assert!(!is_alive(&pid));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn daemons_never_hang_a_call_and_live_until_the_toolbox_closes() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let holding = tools.bash("setsid sleep 600 & echo $!").await.ok();
    assert!(holding.contains("It goes on as task 1."), "{holding}");
    let quiet = tools.bash("sleep 600 > /dev/null 2>&1 & echo $!").await.ok();
    let victim = tools.bash("sleep 600 > /dev/null 2>&1 & echo $!").await.ok();
    tools.bash(&format!("kill {}", victim.lines().next().unwrap())).await.ok();
    let pids = [&holding, &quiet].map(|text| text.lines().next().unwrap());
    assert!(pids.into_iter().all(is_alive));
    tools.toolbox.close().await;
    assert!(!pids.into_iter().any(is_alive));
}

#[tokio::test]
async fn an_interrupt_ends_the_command_and_keeps_its_output() {
    let world = World::new();
    let (tools, interrupt) = (Tools::open(&world).await, CancellationToken::new());
    let arguments = json!({"command": "echo so far; echo $$ > pid; exec sleep 600"});
    let (output, pid) = tokio::join!(tools.toolbox.call("bash", &arguments, &interrupt, &|| {}), async {
        let pid = written_pid(&world).await;
        interrupt.cancel();
        pid
    });
    output.fails("so far\n[Interrupted");
    assert!(!is_alive(&pid));
}

#[tokio::test]
async fn output_that_a_call_waits_for_is_a_sign_of_progress() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let ticking = "until test -f seen; do echo tick; sleep 0.05; done";
    let printed = || world.write("seen", "");
    let interrupt = CancellationToken::new();
    tools.toolbox.call("bash", &json!({"command": ticking}), &interrupt, &printed).await.ok();
    world.sh("rm seen");
    tools.call("bash", json!({"command": ticking, "background": true})).await.ok();
    let wait = json!({"action": "output", "id": 1, "wait": 60});
    assert!(tools.toolbox.call("task", &wait, &interrupt, &printed).await.ok().contains("Exit code 0"));
}
