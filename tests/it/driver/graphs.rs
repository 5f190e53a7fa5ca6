//! Random dependency graphs with random failures.

use proptest::prelude::*;

use super::*;
use crate::fuzz::mutations::{draws, rounds};

const ATTEMPTS: u32 = 2;

#[test]
fn features_land_once_and_only_after_their_dependencies() {
    // For each feature: how often it fails, and whether it needs each earlier one.
    let node = (prop::sample::select(&[0, 0, 0, 1, 1][..]), prop::collection::vec(prop::bool::weighted(0.3), 7));
    let graphs = draws((prop::collection::vec(node, 7), 0..7usize, 2..5u32));
    for (nodes, hopeless, jobs) in graphs.take(rounds().ilog2() as usize / 2) {
        let (world, mut expected) = (World::backlog(&[]), Vec::new());
        for (n, (failures, needs)) in nodes.iter().enumerate() {
            let (id, needs) = (format!("f{n}"), Vec::from_iter((0..n).filter(|&m| needs[m]).map(|m| format!("f{m}"))));
            world.simple_feature(&id, json!({"dependencies": needs}));
            let failures = if n == hopeless { ATTEMPTS } else { *failures };
            world.write(world.scratch.join(&id), format!("failures={failures} needs='{}'", needs.join(" ")));
            if n != hopeless && needs.iter().all(|need| expected.contains(need)) {
                expected.push(id);
            }
        }
        world.commit();
        let agent = format!(
            r#". "$SCRATCH/$AIDD_FEATURE"
            for need in $needs; do git cat-file -e "main:$need.txt" && test -f "$need.txt" || signal early; done
            if test "$AIDD_ATTEMPT" -gt "$failures"; then {BUILD}; else echo $AIDD_ATTEMPT > "$AIDD_FEATURE.try"; fi"#
        );
        let flags = [format!("--jobs={jobs}"), format!("--max-attempts={ATTEMPTS}"), "--max-iterations=50".into()];
        let ran = world.drive(&agent, &flags.each_ref().map(String::as_str));
        let mut landed = world.landed();
        landed.retain(|id| world.status(id) != "blocked");
        landed.sort();
        assert_eq!(landed, expected, "{}", ran.text());
        assert!(!world.scratch.join("early").exists() && world.calls().len() <= 14, "{}", ran.text());
    }
}
