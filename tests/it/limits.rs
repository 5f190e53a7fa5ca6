//! Files past the limits in `docs/limits.md`.

use crate::support::World;

#[test]
fn a_huge_or_deep_config_is_refused_in_a_few_words() {
    for (config, cause) in
        [("a = 1\n".repeat(200_000), "larger than 1 MiB"), (format!("\na = {}", "[".repeat(9000)), "line 2")]
    {
        let world = World::backlog(&["a"]);
        world.write(".aidd/config.toml", config);
        let ran = world.drive("true", &["--dry-run"]).exits(2).says("config.toml").says(cause);
        assert!(ran.text().len() < 500, "{}", ran.text());
    }
}

#[test]
fn a_list_is_read_no_further_than_the_most_features() {
    for start in ["[", r#"{"features": ["#] {
        let world = World::new();
        let end = if start == "[" { "not JSON" } else { "{}]}" };
        world.write(".aidd/feature_list.json", format!("{start}{}{end}", "{},".repeat(50_001)));
        world.run(&["--check-features"]).says("more than 50");
    }
}

#[test]
fn project_rules_of_any_excess_are_refused_with_their_own_limit() {
    let world = World::backlog(&["a"]);
    for length in [300 << 10, 40 << 20] {
        world.write(".aidd/project.md", "x".repeat(length));
        world.drive("true", &["--dry-run"]).exits(1).says("project.md is over 256 KiB");
    }
}
