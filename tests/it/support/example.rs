//! A scripted model's build of `specs/tally.md`, from the plan to the last feature, for any agent with a shell tool.

use super::model::{Reply, Request};
use super::{Ran, World};

pub const SPEC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/specs/tally.md");

pub const FEATURES: [&str; 3] = ["count", "top", "files"];

/// Does the work of whichever iteration runs it.
pub const SCRIPT: &str = include_str!("example.sh");

/// One shell call per iteration, then a reply.
pub fn build(request: &Request) -> Reply {
    if request.results().is_empty() { request.shell(SCRIPT) } else { Reply::text("That is done.") }
}

/// Every feature is verified and has its own commit, and the program does what the spec says.
#[track_caller]
pub fn assert_built(world: &World) {
    for id in FEATURES {
        assert_eq!(world.feature(id)["status"], "verified", "{id}");
    }
    let committed = world.sh("git log --reverse --format='%(trailers:key=Aidd-Feature,valueonly)'");
    let committed: Vec<_> = committed.split_whitespace().collect();
    assert!(committed.len() == FEATURES.len() && FEATURES.iter().all(|id| committed.contains(id)), "{committed:?}");
    assert_eq!(world.sh("git status --porcelain -- tally tests .aidd"), "");

    assert_eq!(world.sh("echo 'The cat saw the other cat. The end!' | ./tally -n 2"), "3 the\n2 cat");
    assert_eq!(world.sh(r#"cd "$SCRATCH"; printf b > one; echo 'a B' > two; ../project/tally one two"#), "2 b\n1 a");
    Ran::of(world.command("./tally").args(["-n", "none"])).exits(2).says("usage");
    Ran::of(world.command("./tally").arg("absent")).exits(1).says("absent");
}
