use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn reads_ranges_images_and_folders() {
    let world = World::new();
    world.write("a/lines", "\u{FEFF}one\r\ntwo\r\nthree");
    world.write("a/dot.png", b"\x89PNG\r\n\x1a\n");
    world.write("a/program", b"\x7fELF\0");
    world.sh("mkfifo pipe; : > empty");
    let tools = Tools::open(&world).await;
    let read = |arguments| tools.call("read_file", arguments);
    assert_eq!(read(json!({"path": "a/lines"})).await.ok(), "1\tone\n2\ttwo\n3\tthree\n");
    assert_eq!(
        read(json!({"path": "a/lines", "offset": 2, "limit": 1})).await.ok(),
        "2\ttwo\n[There is more: go on with offset 3.]"
    );
    assert_eq!(read(json!({"path": "a/lines", "offset": 9})).await.ok(), "[The file has 3 lines.]");
    assert_eq!(read(json!({"path": "empty"})).await.ok(), "[The file has 0 lines.]");
    assert_eq!(read(json!({"path": world.project.join("a")})).await.ok(), "dot.png\nlines\nprogram");
    let image = read(json!({"path": "a/dot.png"})).await.images.remove(0);
    assert_eq!((&*image.media_type, &*image.base64), ("image/png", "iVBORw0KGgo="));
    read(json!({"path": "a/program"})).await.fails("binary");
    read(json!({"path": "pipe"})).await.fails("not a regular file");
    read(json!({"path": "missing"})).await.fails("cannot read missing");
}

#[tokio::test]
async fn a_long_file_or_line_comes_in_bounded_pieces() {
    let world = World::new();
    world.write("many", "x\n".repeat(100_000));
    world.write("wide", format!("{}\nend\n", "é".repeat(1 << 20)));
    let tools = Tools::open(&world).await;
    for (path, note) in [("many", "go on with offset"), ("wide", "That line is longer")] {
        let text = tools.call("read_file", json!({"path": path})).await.ok();
        assert!(text.len() < 31_000 && text.contains(note), "{path}: {} bytes", text.len());
    }
    assert_eq!(tools.call("read_file", json!({"path": "wide", "offset": 2})).await.ok(), "2\tend\n");
}

#[tokio::test]
async fn edits_keep_endings_marks_and_modes() {
    let world = World::new();
    world.write("mixed", "a\nb\r\nc\n");
    world.write("marked", "\u{FEFF}a\r\nb\r\n");
    world.write("wide", b"\xFF\xFEa\0\n\0b\0");
    world.sh("chmod 750 marked; ln -s marked link");
    let tools = Tools::open(&world).await;
    let edit = |path, old, new| tools.call("edit_file", json!({"path": path, "old_text": old, "new_text": new}));
    edit("mixed", "a\nb", "A\nb").await.ok();
    edit("mixed", "b\nc", "b\nC").await.ok();
    edit("link", "a\nb", "a\nnew\nb").await.ok();
    edit("wide", "b", "c").await.ok();
    assert_eq!(world.read("mixed"), "A\nb\r\nC\n");
    assert_eq!(world.read("marked"), "\u{FEFF}a\r\nnew\r\nb\r\n");
    assert_eq!(fs::read(world.project.join("wide")).unwrap(), b"\xFF\xFEa\0\n\0c\0");

    tools.call("write_file", json!({"path": "marked", "content": "x\ny\n"})).await.ok();
    tools.call("edit_file", json!({"path": "marked", "line": 1, "new_text": "top"})).await.ok();
    assert_eq!(world.read("marked"), "\u{FEFF}top\r\nx\r\ny\r\n");
    assert_eq!(fs::metadata(world.project.join("marked")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn a_refused_edit_changes_nothing() {
    let world = World::new();
    world.write("f", "same\nlet total = 1;\nsame\n");
    world.write("latin", b"caf\xE9\n");
    let tools = Tools::open(&world).await;
    let edit = |path, old| tools.call("edit_file", json!({"path": path, "old_text": old, "new_text": "x"}));
    edit("f", "same").await.fails("lines 1 and 3");
    edit("f", "let total = 2;").await.fails("line 2:\nlet total = 1;");
    edit("f", "").await.fails("empty");
    edit("latin", "caf").await.fails("not UTF-8");
    edit("missing", "a").await.fails("does not exist");
    tools.call("write_file", json!({"path": ".", "content": ""})).await.fails("not a regular file");
    assert_eq!(world.sh("cat f; ls -A"), "same\nlet total = 1;\nsame\nf\nlatin");
}

#[tokio::test]
async fn no_path_leads_out_of_the_project_or_into_git() {
    let world = World::new();
    world.commit();
    world.write("../scratch/outside", "private");
    world.sh(
        r#"ln -s "$SCRATCH" folder; ln -s "$SCRATCH/outside" file; ln -s "$SCRATCH/new" dangling; ln -s .git repo"#,
    );
    let tools = Tools::open(&world).await;
    let absolute = world.scratch.join("outside").display().to_string();
    for path in ["../scratch/outside", &absolute, "folder/outside", "file", "dangling", "new/../folder/new", "~/new"] {
        tools.call("read_file", json!({"path": path})).await.fails("outside the project");
        tools.call("write_file", json!({"path": path, "content": "x"})).await.fails("outside the project");
        tools.call("grep", json!({"path": path, "pattern": "."})).await.fails("outside the project");
    }
    assert_eq!(tools.call("grep", json!({"pattern": "private"})).await.ok(), "No matches.");
    for path in [".git/hooks/pre-commit", "repo/config", "sub/.GIT/config"] {
        tools.call("write_file", json!({"path": path, "content": "x"})).await.fails(".git");
    }
    assert_eq!(world.sh(r#"cd "$SCRATCH"; ls; cat outside"#), "outside\nprivate");
    tools.call("write_file", json!({"path": "deep/er/.gitignore", "content": "x"})).await.ok();
    assert_eq!(world.read("deep/er/.gitignore"), "x");
}

#[tokio::test]
async fn credentials_stay_guarded_when_the_project_is_the_home_folder() {
    let world = World::new();
    world.write("../home/.ssh/id", "private");
    let tools = Tools::with(&world, allow_all(), |options| options.workspace = world.home.clone()).await;
    tools.call("read_file", json!({"path": ".ssh/id"})).await.fails("credentials");
    tools.call("write_file", json!({"path": ".config/aidd/config.toml", "content": ""})).await.fails("credentials");
    assert_eq!(tools.call("grep", json!({"pattern": "private"})).await.ok(), "No matches.");
}

#[tokio::test]
async fn redirect_saves_the_whole_output() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let redirect =
        |command| tools.call("redirect", json!({"tool": "bash", "arguments": {"command": command}, "path": "out/n"}));
    assert!(redirect("seq 100000").await.ok().starts_with("Saved 100000 lines"));
    assert!(redirect("seq 100000; exit 3").await.fails("Exit code 3").len() < 31_000);
    assert_eq!(world.read("out/n").trim_end(), world.sh("seq 100000"));
}

#[tokio::test]
async fn redirect_saves_the_bytes_themselves_or_nothing() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    let redirect = |tool, arguments: Value, path| {
        tools.call("redirect", json!({"tool": tool, "arguments": arguments, "path": path}))
    };
    redirect("bash", json!({"command": r"printf 'caf\351\000\033[1m'"}), "raw").await.ok();
    redirect("read_file", json!({"path": "raw"}), "copy").await.ok();
    redirect("bash", json!({"command": "echo a; sleep 600", "timeout": 1}), "copy").await.fails("not written");
    redirect("bash", json!({"command": "head -c 34000000 /dev/zero"}), "copy").await.fails("not written");
    assert_eq!(std::fs::read(world.project.join("copy")).unwrap(), b"caf\xE9\0\x1B[1m");
    redirect("bash", json!({"command": "true"}), "empty").await.ok();
    redirect("grep", json!({"pattern": "absent"}), "none").await.ok();
    assert_eq!(world.read("empty") + &world.read("none"), "");
}
