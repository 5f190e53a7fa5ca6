//! `aidd demo`.

use std::fs;

use super::*;

#[test]
fn it_needs_only_git_and_sh_and_catches_the_false_claim() {
    let world = World::new();
    for program in fs::read_dir(&world.bin).unwrap().map(Result::unwrap) {
        if program.file_name() != "git" && program.file_name() != "sh" {
            fs::remove_file(program.path()).unwrap();
        }
    }
    configure(&world, "deny = ['write_file']\nreview = true");
    let ran =
        world.run(&["demo"]).exits(0).says("scripted").says("1994 gave MDCCCCLXXXXIIII").never_says("[TOOL ERROR]");
    assert_eq!([ran.stdout.matches("[REJECTED]").count(), ran.stdout.matches("[VERIFIED]").count()], [1, 3]);
    let tried =
        world.sh("cd aidd-demo; sh roman.sh 3999; sh roman.sh XLII; sh roman.sh VX || echo $?; git status --short");
    assert_eq!(tried, "MMMCMXCIX\n42\n2");
}

#[test]
fn it_leaves_existing_folders_and_repositories_alone() {
    let world = World::new();
    world.write("aidd-demo/mine", "kept");
    world.commit();
    world.run(&["demo", "aidd-demo"]).exits(2).says("not empty");
    assert_eq!(world.run(&["demo", "--json"]).exits(0).events("run_ended")[0]["done"], 3);
    assert_eq!(world.sh("git log --format=%s; git status --short"), "Start\n?? aidd-demo-2/");
}
