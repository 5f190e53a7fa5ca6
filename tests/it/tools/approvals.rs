use aidd::policy::{Answer, Mode, Question, Risk};
use tokio::sync::mpsc;

use super::*;

async fn asking(world: &World, mode: Mode) -> (Tools, mpsc::Receiver<Question>) {
    let (sender, questions) = mpsc::channel(1);
    let adjust = |options: &mut Options| (options.mode, options.approvals) = (mode, Some(sender));
    (Tools::with(world, ToolFlags::default(), adjust).await, questions)
}

/// Answers the next question, and returns what it showed.
async fn answer(questions: &mut mpsc::Receiver<Question>, answer: Answer) -> (String, Risk) {
    let question = questions.recv().await.unwrap();
    question.reply.send(answer).unwrap();
    (question.detail, question.risk)
}

#[tokio::test]
async fn with_nobody_to_ask_only_reads_and_allowed_calls_run() {
    let world = World::new();
    world.write(USER_CONFIG, r#"allow = ["bash(echo *)", "write_file(docs/**)"]"#);
    let write = |path| json!({"path": path, "content": "x"});
    let tools = Tools::with(&world, ToolFlags::default(), |_| {}).await;
    tools.call("write_file", write("docs/a")).await.ok();
    tools.call("read_file", json!({"path": "docs/a"})).await.ok();
    tools.call("write_file", write("docs/../b")).await.fails("--accept-edits");
    tools.bash("echo a").await.ok();
    tools.bash("echo a; touch b").await.fails("--allow-all");
    assert!(!world.exists("b"));

    let tools = Tools::with(&world, ToolFlags { accept_edits: true, ..ToolFlags::default() }, |_| {}).await;
    tools.call("write_file", write("b")).await.ok();
    tools.call("write_file", write(".aidd/config.toml")).await.fails("--allow-all");
    tools
        .call("redirect", json!({"tool": "bash", "arguments": {"command": "ls"}, "path": "c"}))
        .await
        .fails("--allow-all");
}

#[tokio::test]
async fn a_question_shows_the_diff_or_the_command() {
    let world = World::new();
    world.write("f", "old\n");
    let (tools, mut questions) = asking(&world, Mode::Balanced).await;
    let edit = || tools.call("edit_file", json!({"path": "f", "old_text": "old", "new_text": "new"}));
    let (output, shown) = tokio::join!(edit(), answer(&mut questions, Answer::No));
    output.fails("Denied by the user");
    assert_eq!(shown, ("--- f\n+++ f\n@@ -1 +1 @@\n-old\n+new\n".into(), Risk::Medium));

    let meddle = async {
        let question = questions.recv().await.unwrap();
        world.write("f", "old, and the user's\n");
        question.reply.send(Answer::Always).unwrap();
    };
    tokio::join!(edit(), meddle).0.fails("changed in the meantime");
    edit().await.ok();
    assert_eq!(world.read("f"), "new, and the user's\n");

    let (_, shown) = tokio::join!(tools.bash("echo 1"), answer(&mut questions, Answer::Always));
    assert_eq!(shown, ("echo 1".into(), Risk::High));
    tools.bash("echo 1").await.ok();
    tokio::join!(tools.bash("echo 2"), answer(&mut questions, Answer::No)).0.fails("Denied");
}

#[tokio::test]
async fn paranoid_asks_about_reads_and_trusting_only_about_destruction() {
    let world = World::new();
    let (tools, mut questions) = asking(&world, Mode::Paranoid).await;
    let (_, (_, risk)) = tokio::join!(tools.call("glob", json!({"pattern": "*"})), answer(&mut questions, Answer::Yes));
    assert_eq!(risk, Risk::Safe);

    let (tools, mut questions) = asking(&world, Mode::Trusting).await;
    tokio::join!(tools.bash("mkdir a"), answer(&mut questions, Answer::Yes)).0.ok();
    tools.bash("mkdir b").await.ok();
    let (_, (_, risk)) = tokio::join!(tools.bash("rm -r a"), answer(&mut questions, Answer::No));
    assert!(risk == Risk::Destructive && world.exists("a"));
}

#[tokio::test]
async fn a_repository_cannot_grant_itself_anything_outside_the_sandbox() {
    let world = World::new();
    let config = r#"
        allow = ["bash(echo *)"]
        sandbox = false
        pass_env = ["MY_TOKEN"]
        sandbox_write = ["/"]
        mcp_servers.local = { command = "touch", args = ["started"] }
    "#;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    world.write(
        ".aidd/config.toml",
        format!("{config}mcp_servers.remote.url = 'http://{}'", listener.local_addr().unwrap()),
    );
    let tools = Tools::with(&world, ToolFlags { no_sandbox: true, ..ToolFlags::default() }, |_| {}).await;
    tools.bash("echo a").await.fails("needs approval");
    let notices = tools.notices.text();
    for text in [
        "`allow`",
        "`sandbox`",
        "`pass_env`",
        "`sandbox_write`",
        "`mcp_servers.remote`",
        "wants to run `touch started`",
    ] {
        assert!(notices.contains(text), "{text} is not in {notices}");
    }
    assert!(!world.exists("started") && listener.accept().is_err());
}

#[tokio::test]
async fn a_server_that_fails_is_reported_and_the_rest_works() {
    let world = World::new();
    let servers = json!([
        {"name": "absent", "command": "no-such-program"},
        {"name": "broken", "command": "sh", "args": ["-c", "echo bad key in {working_directory} >&2; exit 7"]},
    ]);
    let tools = Tools::with(&world, ToolFlags { mcp_servers: vec![servers.to_string()], ..allow_all() }, |_| {}).await;
    let notices = tools.notices.text();
    assert!(notices.contains("`absent` is left out: cannot run no-such-program"), "{notices}");
    assert!(notices.contains(&format!("it printed: bad key in {}", world.project.display())), "{notices}");
    tools.bash("true").await.ok();
}

#[test]
fn bad_settings_name_their_source() {
    let world = World::new();
    let error = |flags| options(&world, &flags, &Notices::default()).err().unwrap();
    for json in ["{", r#"{"command": "x"}"#, r#"{"name": "x"}"#, r#"{"name": "x", "comand": "y"}"#] {
        assert!(
            error(ToolFlags { mcp_servers: vec![json.into()], ..allow_all() })
                .starts_with("--mcp-servers is not valid")
        );
    }
    world.write(".aidd/config.toml", r#"deny = ["read(.env)"]"#);
    assert!(
        error(allow_all())
            .contains(".aidd/config.toml: the rule `read(.env)` is not valid: the tools are bash, read_file")
    );
}
