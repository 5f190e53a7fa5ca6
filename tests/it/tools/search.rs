use super::*;

fn project() -> World {
    let world = World::new();
    world.write(".gitignore", "build/\n");
    world.write("src/b.rs", "one\r\nNeedle\r\nthree\r\n");
    world.write("src/deep/a.rs", "needle\n");
    world.write(".hidden.md", "needle\n");
    world.write("build/out.rs", "needle\n");
    world.write("binary", "\0needle\n");
    world
}

#[tokio::test]
async fn glob_lists_files_in_order_without_the_ignored() {
    let world = project();
    let tools = Tools::open(&world).await;
    let glob = async |arguments| tools.call("glob", arguments).await.ok();
    assert_eq!(glob(json!({"pattern": "*.rs"})).await, "src/b.rs\nsrc/deep/a.rs\n");
    assert_eq!(glob(json!({"pattern": "src/*.rs"})).await, "src/b.rs\n");
    assert_eq!(glob(json!({"pattern": "deep/*.{rs,md}", "path": "src"})).await, "src/deep/a.rs\n");
    assert_eq!(glob(json!({"pattern": world.project.join("*.md")})).await, ".hidden.md\n");
    assert_eq!(glob(json!({"pattern": "*", "path": "build"})).await, "build/out.rs\n");
    tools.call("glob", json!({"pattern": "["})).await.fails("[");
    tools.call("glob", json!({"pattern": "*", "path": "nowhere"})).await.fails("does not exist");
}

#[tokio::test]
async fn grep_finds_lines() {
    let world = project();
    world.commit();
    world.write("../.gitignore", "*");
    let tools = Tools::open(&world).await;
    let grep = async |arguments| tools.call("grep", arguments).await.ok();
    assert_eq!(grep(json!({"pattern": "needle|refs/heads"})).await, ".hidden.md:1:needle\nsrc/deep/a.rs:1:needle\n");
    assert_eq!(
        grep(json!({"pattern": "^Needle$", "path": "src/b.rs", "context": 1})).await,
        "src/b.rs-1-one\nsrc/b.rs:2:Needle\nsrc/b.rs-3-three\n"
    );
    assert_eq!(
        grep(json!({"pattern": "needle", "glob": "*.rs", "ignore_case": true, "files_only": true})).await,
        "src/b.rs\nsrc/deep/a.rs\n"
    );
    tools.call("grep", json!({"pattern": "("})).await.fails("not a valid regex");
}

#[tokio::test]
async fn a_cut_result_is_the_start_of_the_whole() {
    let world = World::new();
    for number in 0..300 {
        world.write(format!("{}/{number}", number % 7), format!("{}\n", "match ".repeat(100)).repeat(3));
    }
    let tools = Tools::open(&world).await;
    let cut = tools.call("grep", json!({"pattern": "match"})).await.ok();
    tools.call("redirect", json!({"tool": "grep", "arguments": {"pattern": "match"}, "path": "all"})).await.ok();
    let (shown, _) = cut.split_once("[There is more").unwrap();
    assert!((25_000..=30_000).contains(&shown.len()) && world.read("all").starts_with(shown));
    assert_eq!(world.read("all").lines().count(), 900);
}

#[tokio::test]
async fn git_shows_the_changes_of_the_workspace_alone() {
    let world = World::new();
    world.write("app/file", "old\n");
    world.write("other", "old\n");
    let tools = Tools::with(&world, ToolFlags::default(), |options| options.workspace.push("app")).await;
    tools.call("git", json!({"action": "status"})).await.fails("not a git repository");
    world.commit();
    world.sh("echo new > app/file; echo new > other");
    assert_eq!(tools.call("git", json!({"action": "status"})).await.ok(), "## main\n M file\n");
    let diff = tools.call("git", json!({"action": "diff"})).await.ok();
    assert!(diff.contains("+++ b/file\n@@ -1 +1 @@\n-old\n+new\n") && !diff.contains("other"), "{diff}");
}

#[tokio::test]
async fn a_denied_file_is_out_of_reach_of_every_tool() {
    let world = World::new();
    world.write(USER_CONFIG, r#"deny = ["read_file(.env*)"]"#);
    world.write(".aidd/config.toml", "deny = [\"write_file(locked)\"]\nallow = [\"read_file(.env*)\"]");
    world.write("app/.env", "A=1\n");
    world.commit();
    world.sh("echo A=hunter2 > app/.env; ln -s app/.env alias");
    let tools = Tools::open(&world).await;
    for (tool, arguments) in [
        ("read_file", json!({"path": "app/.env"})),
        ("read_file", json!({"path": "alias"})),
        ("edit_file", json!({"path": "app/.env", "old_text": "A=hunter", "new_text": ""})),
        ("write_file", json!({"path": "app/.env", "content": ""})),
        ("grep", json!({"pattern": "A", "path": "alias"})),
        ("git", json!({"action": "diff", "path": "app/.env"})),
        ("bash", json!({"command": "cd app && cat .env"})),
        ("redirect", json!({"tool": "read_file", "arguments": {"path": "app/.env"}, "path": "copy"})),
    ] {
        tools.call(tool, arguments).await.fails("`read_file(.env*)`");
    }
    assert_eq!(tools.call("grep", json!({"pattern": "hunter2"})).await.ok(), "No matches.");
    assert_eq!(tools.call("glob", json!({"pattern": "app/*"})).await.ok(), "No matches.");
    assert_eq!(tools.call("read_file", json!({"path": "app"})).await.ok(), "[The folder is empty.]");
    assert_eq!(tools.call("git", json!({"action": "diff"})).await.ok(), "No changes.");
    tools.call("redirect", json!({"tool": "todo", "path": "locked"})).await.fails("`write_file(locked)`");
}
