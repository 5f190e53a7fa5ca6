//! The user's own files, where something other than a plain edit by an agent puts them at risk.

use super::*;

fn project(files: &[(&str, &str)]) -> World {
    let world = World::backlog(&["a"]);
    files.iter().for_each(|(path, text)| world.write(path, text));
    world.commit();
    world
}

/// What the one saved ref holds at `path`.
fn saved(world: &World, path: &str) -> String {
    world.sh(&format!("git show $(git for-each-ref --format='%(refname)' refs/aidd/saved):{path}"))
}

#[test]
fn what_a_check_destroys_is_put_back_or_saved() {
    // The check does harm before the work, or only after it.
    for condition in ["false", "test ! -f a.txt"] {
        let config = format!("checks = ['{condition} || {{ rm -f .env list; echo x > settings; echo x > my.key; }}']");
        let world = project(&[(".aidd/config.toml", &config), (".gitignore", ".env"), ("settings", "1\n")]);
        [".env", "list", "settings", "my.key"].iter().for_each(|path| world.write(path, "mine"));
        let ran = world.drive(BUILD, &[]).exits(0).says("Put back the deleted .env").says("list: it was changed");
        assert_eq!([world.read(".env"), saved(&world, "list"), saved(&world, "settings")], ["mine"; 3]);
        assert_eq!(world.read(format!("{}/my.key", super::large_files::kept_in(&ran))), "mine");
    }
}

#[test]
fn what_a_check_destroyed_before_a_crash_is_put_back_or_saved() {
    let world = World::backlog(&["a"]);
    let check = format!(
        "cd {}; mkdir once || exit 0; cd -; rm .env list; touch $OLDPWD/ruined; sleep 60",
        world.scratch.display()
    );
    world.write(".aidd/config.toml", format!("checks = ['{check}']"));
    world.commit();
    [".env", "list"].iter().for_each(|path| world.write(path, "mine"));
    let run = Started::new(world.agent(BUILD, &[]));
    world.await_signal("ruined");
    run.send(nix::sys::signal::SIGKILL);
    run.wait();
    world.drive(BUILD, &[]).exits(0).says("list: it was changed or removed");
    assert_eq!([world.read(".env"), saved(&world, "list")], ["mine"; 2]);
}

#[test]
fn what_checks_left_in_an_earlier_run_is_not_the_users() {
    let world = World::backlog(&["a", "b", "c"]);
    world.write(".aidd/config.toml", "checks = ['echo again >> log']");
    world.commit();
    for _ in 0..2 {
        world.drive(BUILD, &["--max-iterations", "1"]).exits(0).never_says("your version");
    }
    world.write("log", "mine");
    world.drive(BUILD, &[]).exits(0).never_says("NEEDS YOU");
    assert_eq!(saved(&world, "log"), "mine");
}

#[test]
fn an_edit_to_unfinished_work_is_saved() {
    let world = project(&[("app", "1\n")]);
    world.drive("echo agent >> app", &["--max-iterations", "1"]).exits(0);
    world.write("app", "mine");
    world.drive(&format!("git checkout -q -- app; {BUILD}"), &[]).exits(0).says("your edit is now part");
    assert_eq!(saved(&world, "app"), "mine");
}

#[test]
fn an_edit_while_the_old_tests_run_is_saved() {
    let config =
        "checks = ['sh test.sh; if test -f a.txt && ! grep -q new test.sh; then echo \"# mine\" > test.sh; fi']";
    let world = project(&[(".aidd/config.toml", config), ("test.sh", "true\n")]);
    world.drive(&format!("echo 'true # new' > test.sh; {BUILD}"), &[]).exits(0).says("test.sh: it changed while");
    assert_eq!((&*saved(&world, "test.sh"), &*world.read("test.sh")), ("# mine", "true # new\n"));
}

#[test]
fn edits_that_are_hidden_from_git_are_neither_overwritten_nor_committed() {
    for (bit, jobs) in [("skip-worktree", "2"), ("assume-unchanged", "2"), ("skip-worktree", "1")] {
        let world = project(&[("conf", "1\n")]);
        world.sh(&format!("git update-index --{bit} conf; echo mine >> conf"));
        let ran = world.drive(&format!("echo theirs >> conf; {BUILD}"), &["--jobs", jobs]).exits(0);
        ran.says(if jobs == "1" { "conf: the agent changed it, but you hide" } else { "conf is in the way" });
        assert!(world.read("conf").contains("mine") && world.sh("git show HEAD:conf") == "1");
        assert_ne!(world.sh("git ls-files -v conf"), "H conf");
    }
}

#[test]
fn work_on_a_hidden_file_without_edits_is_committed() {
    let world = project(&[("conf", "1\n")]);
    world.sh("git update-index --skip-worktree conf");
    world.drive(&format!("echo 2 > conf; {BUILD}"), &[]).exits(0);
    assert_eq!(world.sh("git show HEAD:conf"), "2");
}

#[test]
fn a_carried_link_leads_to_the_worktrees_own_copy() {
    let world = project(&[(".gitignore", ".env*")]);
    world.write(".env.local", "mine");
    world.sh("ln -s .env.local .env");
    world.drive(&format!("grep -q mine .env && echo theirs > .env && {BUILD}"), &["--isolate"]).exits(0);
    assert_eq!(world.read(".env.local"), "mine");
}

#[test]
fn a_folder_that_turns_back_into_a_file_is_kept() {
    let world = project(&[("config", "1\n")]);
    world.drive("rm config; mkdir config; echo 2 > config/default", &["--max-iterations", "1"]).exits(0);
    world.write("config/notes", "mine");
    let ran = world.drive("echo 'BLOCKED: no'", &[]).exits(75);
    assert_eq!(world.read(format!("{}/notes", super::large_files::kept_in(&ran))), "mine");
    assert_eq!(world.read("config"), "1\n");
}

#[test]
fn of_ignored_files_that_new_rules_expose_only_changed_text_is_committed() {
    let world = project(&[(".gitignore", "local.db\ndata/")]);
    ["local.db", "data/old"].iter().for_each(|path| world.write(path, "mine\0\n"));
    world.write("data/code", "mine\n");
    let agent = format!(": > .gitignore; echo row | tee -a local.db data/old data/code data/new; {BUILD}");
    world.drive(&agent, &[]).exits(0).says("local.db: not committed").says("built on your uncommitted data/code,");
    assert_eq!(world.git_status(), "?? data/old\n?? local.db");
}

#[test]
fn a_later_run_never_writes_over_what_an_earlier_one_kept() {
    let world = project(&[(".gitignore", ".env")]);
    world.write(".env", "mine");
    let ran = world.drive(&format!("echo theirs > .env; {BUILD}"), &[]).exits(0);
    world.write(".aidd/config.toml", "checks = ['echo port >> .env']");
    world.write(".env", "mine again");
    world.drive(BUILD, &["--validate"]).exits(0).says(".env: it was overwritten");
    assert_eq!(world.read(format!("{}/.env", super::large_files::kept_in(&ran))), "mine");
}

#[test]
fn output_that_unfinished_work_ignores_stays_ignored_while_that_work_is_taken_out() {
    let world = project(&[(".aidd/config.toml", "checks = ['true']")]);
    world.drive("echo out > .gitignore; mkdir out; touch out/old", &["--max-iterations", "1"]).exits(0);
    world.sh("touch other; git add other; git -c user.name=u -c user.email=u@example.com commit -qm Other");
    world.drive(&format!("rm -r out; {BUILD}"), &[]).exits(0).never_says("Undid");
    assert!(!world.exists("out"));
}

#[test]
fn a_staged_version_is_saved_when_a_commit_replaces_it() {
    let world = project(&[("app", "1\n")]);
    world.sh("echo staged > app; git add app; echo later > app");
    world.drive(&format!("echo agent >> app; {BUILD}"), &[]).exits(0).says("app: the version that you had staged");
    assert_eq!((&*saved(&world, "app"), &*world.git_status()), ("staged", ""));
}

#[test]
fn a_file_with_edits_can_be_renamed() {
    let world = project(&[("app", "1\n")]);
    world.write("app", "mine");
    world.drive(&format!("git mv app main; {BUILD}"), &[]).exits(0).says("it built on your uncommitted app");
    assert_eq!((&*world.git_status(), &*world.sh("git ls-files app main")), ("", "main"));
}

#[test]
fn saved_work_is_not_put_into_another_repository() {
    let world = World::backlog(&["a"]);
    world.drive("mkdir lib; echo x > lib/x; echo 'BLOCKED: no'", &[]).exits(75);
    world.sh("git init -q lib");
    world.drive(BUILD, &["--retry", "a"]).exits(0);
    assert!(!world.exists("lib/x"));
}

#[test]
fn an_agents_commit_of_a_secret_is_kept_on_no_ref() {
    let world = World::backlog(&["a"]);
    world.write(".env", "mine");
    world
        .drive(&format!("{BUILD}; git add -A; git -c user.name=a -c user.email=a@example.com commit -qm All"), &[])
        .exits(0);
    assert_eq!((&*world.sh("git log --all --oneline -- .env"), &*world.read(".env")), ("", "mine"));
}

#[test]
fn a_submodule_that_an_agent_moves_back_is_reported() {
    let world = World::backlog(&["a"]);
    let commit = "git -C sub -c user.name=u -c user.email=u@example.com commit -q --allow-empty -m";
    world.sh(&format!("git init -q sub; {commit} First"));
    world.commit();
    let mine = world.sh(&format!("{commit} Mine; git -C sub rev-parse HEAD"));
    let ran = world.drive(&format!("git -C sub checkout -q HEAD^; {BUILD}"), &[]).exits(0);
    ran.says(&format!("git checkout {mine}")).never_says("Undid");
}
