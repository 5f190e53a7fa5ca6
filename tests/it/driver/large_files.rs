//! Files that are too large for a snapshot.

use super::BUILD;
use crate::support::{Ran, World};

/// The user's file, which starts with the line `mine`.
fn add_data(world: &World, mebibytes: u64) {
    world.write("data", "mine\n");
    std::fs::File::options().write(true).open(world.project.join("data")).unwrap().set_len(mebibytes << 20).unwrap();
}

/// A shell command that makes `path` 101 MiB long.
fn inflate(path: &str) -> String {
    format!("dd if=/dev/null of={path} bs=1048576 seek=101 2> /dev/null")
}

/// The folder that a run names for what was overwritten.
pub fn kept_in(ran: &Ran) -> String {
    ran.text().split_once("what it held is in ").unwrap().1.lines().next().unwrap().to_owned()
}

fn holds_a_large_object(world: &World) -> bool {
    let sizes = world.sh("git cat-file --batch-all-objects --batch-check='%(objectsize)'");
    sizes.lines().any(|size| size.parse::<u64>().unwrap() > 1 << 20)
}

#[test]
fn one_of_the_users_survives_git_clean_and_stays_out_of_git() {
    let world = World::backlog(&["a"]);
    add_data(&world, 11);
    world.drive(&format!("git clean -qfd; {BUILD}"), &[]).exits(0);
    assert_eq!((&*world.git_status(), &*world.sh("head -n 1 data")), ("?? data", "mine"));
    assert!(!holds_a_large_object(&world));
}

#[test]
fn one_that_is_overwritten_is_kept_once() {
    for overwrite in ["echo $AIDD_FEATURE > data", "rm data; echo theirs > data", "echo $AIDD_FEATURE >> data"] {
        let world = World::backlog(&["a", "b"]);
        add_data(&world, 11);
        let ran = world.drive(&format!("{overwrite}; {BUILD}"), &[]).exits(0);
        let folder = kept_in(&ran);
        assert_eq!(world.sh(&format!("head -n 1 '{folder}/data'")), "mine");
        assert_eq!(world.sh(&format!("find '{folder}/..' -size +10M | wc -l")).trim(), "1");
        assert_eq!(world.git_status(), "?? data");
    }
}

#[test]
fn one_that_appears_during_the_run_is_kept_when_it_is_replaced() {
    let world = World::backlog(&["a", "b"]);
    let agent =
        format!("if once first; then echo mine > data; {}; else rm data; touch data; fi; {BUILD}", inflate("data"));
    let ran = world.drive(&agent, &[]).exits(0).says("data: not committed: it is over 100 MiB");
    assert_eq!(world.sh(&format!("head -n 1 '{}/data'", kept_in(&ran))), "mine");
}

#[test]
fn one_that_only_checks_write_is_kept_by_one_run() {
    let world = World::backlog(&["a", "b"]);
    world.write(".aidd/config.toml", "checks = ['echo row >> data']");
    world.commit();
    add_data(&world, 11);
    world.drive(BUILD, &["--max-iterations", "1"]).exits(0).says("data: it was overwritten");
    world.drive(BUILD, &[]).exits(0).never_says("overwritten");
    world.sh("echo mine >> data");
    world.drive(BUILD, &["--validate"]).exits(0).says("data: it was overwritten");
}

#[test]
fn one_that_grows_on_a_retry_is_not_committed() {
    let world = World::backlog(&["a"]);
    let agent = format!("if once first; then echo small > model; else {}; {BUILD}; fi", inflate("model"));
    world.drive(&agent, &[]).exits(0).says("model: not committed: it is over 100 MiB");
    assert_eq!(world.git_status(), "?? model");
    assert!(!holds_a_large_object(&world));
}

#[test]
fn one_that_an_agent_made_in_an_earlier_run_is_still_its_work() {
    let world = World::backlog(&["a"]);
    world.drive("dd if=/dev/null of=asset bs=1048576 seek=11 2> /dev/null", &["--max-iterations", "1"]).exits(0);
    world.drive(BUILD, &[]).exits(0);
    assert_eq!((&*world.git_status(), &*world.sh("git ls-files asset")), ("", "asset"));
}

#[test]
fn one_of_the_users_that_grows_is_left_as_it_is() {
    let world = World::backlog(&["a"]);
    world.write("data", "mine\n");
    world.drive(&format!("echo more >> data; {}; {BUILD}", inflate("data")), &[]).exits(0).never_says("Undid");
    assert_eq!((&*world.git_status(), &*world.sh("head -n 2 data")), ("?? data", "mine\nmore"));
}

#[test]
fn one_that_appeared_during_the_work_may_be_deleted_but_is_kept() {
    let world = World::backlog(&["a"]);
    let agent = format!("if once first; then echo whose > junk; {}; else rm junk; {BUILD}; fi", inflate("junk"));
    let ran = world.drive(&agent, &[]).exits(0);
    assert_eq!((&*world.git_status(), &*world.sh(&format!("head -n 1 '{}/junk'", kept_in(&ran)))), ("", "whose"));
}

#[test]
fn a_small_file_of_the_users_is_saved_when_one_takes_its_place() {
    let world = World::backlog(&["a"]);
    world.write("data", "mine\n");
    world.drive(&format!(": > data; {}; {BUILD}", inflate("data")), &[]).exits(0).says("your version is on");
    assert_eq!(world.sh("git show $(git for-each-ref --format='%(refname)' --count=1 refs/aidd/saved):data"), "mine");
}

#[test]
fn work_that_a_check_makes_into_one_is_flagged() {
    let world = World::backlog(&["a"]);
    world.write(".aidd/config.toml", format!("checks = ['test ! -f db || {}']", inflate("db")));
    world.commit();
    world.drive(&format!("echo seed > db; {BUILD}"), &[]).exits(0).says("db: it changed while the checks were running");
}

#[test]
fn saved_work_is_not_put_over_one() {
    let world = World::backlog(&["a"]);
    world.drive("echo theirs > data", &["--max-attempts", "1"]).exits(75);
    add_data(&world, 11);
    world.drive(BUILD, &["--retry", "a"]).exits(0);
    assert_eq!((&*world.git_status(), &*world.sh("head -n 1 data")), ("?? data", "mine"));
}

#[test]
fn one_whose_folder_is_replaced_is_kept() {
    for replace in ["mkdir other; ln -s other folder", "touch folder"] {
        let world = World::backlog(&["a", "b"]);
        add_data(&world, 11);
        world.sh("mkdir folder; mv data folder");
        let ran = world.drive(&format!("if once first; then rm -r folder; {replace}; fi; {BUILD}"), &[]).exits(0);
        assert_eq!(world.sh(&format!("head -n 1 '{}/folder/data'", kept_in(&ran))), "mine");
        assert_eq!(world.sh(&format!("find '{}/..' -size +10M | wc -l", kept_in(&ran))).trim(), "1");
    }
}
