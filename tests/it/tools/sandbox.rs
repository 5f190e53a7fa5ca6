//! On a kernel without Landlock, these tests check only that the user is told so.

use std::path::Path;

use super::*;

const COMMIT: &str = "echo x > new && git add new && git -c user.name=A -c user.email=a@example.com commit -qm New";

async fn confined(world: &World, workspace: &Path) -> Option<Tools> {
    let mut is_enforced = false;
    let adjust = |options: &mut Options| {
        (options.workspace, is_enforced) = (workspace.into(), options.confinement.is_enforced())
    };
    let tools = Tools::with(world, allow_all(), adjust).await;
    assert_eq!(tools.notices.text().contains("no sandbox"), !is_enforced);
    is_enforced.then_some(tools)
}

#[tokio::test]
async fn credentials_are_unreadable_and_the_home_folder_unwritable() {
    let world = World::new();
    for path in
        [".aws/credentials", ".config/aidd/credentials.toml", ".config/gcloud/db", "dotfiles/ssh/id", "diary/day"]
    {
        world.write(world.home.join(path), "private");
    }
    for path in
        [".profile", ".config/aidd/skills/a/run.sh", ".cargo/bin/cargo", ".local/state/aidd/journal", "shared/file"]
    {
        world.write(world.home.join(path), "public");
    }
    world.write(USER_CONFIG, "sandbox_write = ['~/shared']\nsandbox_hide = ['~/diary']");
    world.sh("ln -s dotfiles/ssh ~/.ssh; ln -s ~/.aws ~/alias; ln -s ~/.aws inside");
    let Some(tools) = confined(&world, &world.project).await else { return };
    for path in [
        "~/.ssh/id",
        "~/dotfiles/ssh/id",
        "~/alias/credentials",
        "inside/credentials",
        "~/.config/aidd/credentials.toml",
        "~/.config/gcloud/db",
        "~/diary/day",
    ] {
        tools.bash(&format!("cat {path}")).await.fails("If the sandbox refused this");
    }
    for path in [
        "~/new",
        "~/.profile",
        "~/.cargo/bin/cargo",
        "~/.cargo/config.toml",
        "~/.local/state/aidd/journal",
        "~/.config/aidd/skills/a/run.sh",
    ] {
        tools.bash(&format!("echo x > {path}")).await.fails("ermission denied");
    }
    for command in ["ln ~/.aws/credentials copy", "mv ~/.aws here", "rm ~/.profile"] {
        tools.bash(command).await.fails("Exit code");
    }
    assert_eq!(tools.bash("cat ~/.profile ~/.config/aidd/skills/a/run.sh").await.ok(), "publicpublic");
    tools.bash(r#"set -e; mkdir a; echo x > a/f; mv a/f "$(mktemp)"; echo x > ~/shared/new; echo x > /dev/null; echo x > /dev/stderr"#).await.ok();

    let open = Tools::with(&world, ToolFlags { no_sandbox: true, ..allow_all() }, |_| {}).await;
    assert_eq!(open.bash("cat ~/.ssh/id").await.ok(), "private");
}

#[tokio::test]
async fn the_environment_of_aidd_and_its_keeper_is_closed() {
    let world = World::new();
    let Some(tools) = confined(&world, &world.project).await else { return };
    tools.bash("cat /proc/$PPID/environ > /dev/null").await.fails("ermission denied");
    tools.bash(&format!("cat /proc/{}/environ > /dev/null", std::process::id())).await.fails("ermission denied");
    tools.bash("cat /proc/$$/environ > /dev/null").await.ok();
}

#[tokio::test]
async fn git_works_in_a_subdirectory_and_in_a_worktree_inside_the_state_folder() {
    let world = World::new();
    world.write("app/file", "");
    world.commit();
    world.sh("git worktree add -q ~/.local/state/aidd/one; git worktree add -q ~/.local/state/aidd/two");
    // As anywhere outside a temporary folder, the project is not writable for its own sake.
    world.sh("mv ../project ~/project; ln -s ~/project ../project; cd ~/project; git worktree repair");
    for (workspace, beyond) in
        [("project/app", "../file"), (".local/state/aidd/one", "../two/file"), (".local/state/aidd/two/app", "../file")]
    {
        let Some(tools) = confined(&world, &world.home.join(workspace)).await else { return };
        assert_eq!(tools.bash(&format!("{COMMIT} && git branch b && git branch -qD b")).await.ok(), "[No output.]");
        tools.bash(&format!("echo x > {beyond}")).await.fails("ermission denied");
    }
}

#[tokio::test]
async fn a_rewritten_git_file_opens_no_other_repository() {
    let world = World::new();
    world.sh("git init -q ~/other; echo gitdir: ~/other/.git > .git");
    let Some(tools) = confined(&world, &world.project).await else { return };
    tools.bash("echo x >> ~/other/.git/config").await.fails("ermission denied");
}
