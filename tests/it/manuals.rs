//! Completions and man pages.

use crate::support::World;

#[test]
fn bash_completes_a_flag() {
    let world = World::new();
    world.write("script", world.run(&["completions", "bash"]).exits(0).stdout);
    let complete = "COMP_WORDS=(aidd --audit-a); COMP_CWORD=1; _aidd aidd --audit-a aidd; echo ${COMPREPLY[@]}";
    if world.bin.join("bash").exists() {
        assert_eq!(world.sh(&format!("bash -c '. ./script 2> /dev/null; {complete}'")), "--audit-all");
    }
    world.run(&["completions", "zsh"]).exits(0).says("#compdef aidd");
    world.run(&["completions", "tcsh"]).exits(2).says("fish");
}

#[test]
fn every_command_has_a_man_page() {
    let world = World::new();
    let page = world.run(&["man"]).exits(0).says(r"\-\-max\-cost").says("EXIT STATUS").stdout;
    world.run(&["man", "--out-dir", "man/man1"]).exits(0);
    assert_eq!(world.read("man/man1/aidd.1"), page);
    assert!(world.read("man/man1/aidd-logs.1").contains(r"\-\-debug"));
}
