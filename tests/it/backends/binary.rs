//! The fake CLIs on `PATH`, run by the `aidd` binary.

use serde_json::json;

use super::{FAKES, World};
use crate::support::Ran;

const PROGRAMS: [(&str, &str); 5] = [
    ("claude-code", "claude"),
    ("codex", "codex"),
    ("gemini", "gemini"),
    ("kilocode", "kilocode"),
    ("opencode", "opencode"),
];

fn project() -> World {
    let world = World::new();
    world.add_feature(json!({"id": "job", "title": "Make the file", "verify": "test -f job"}));
    world.commit();
    world
}

#[test]
fn each_cli_lands_a_feature_and_its_streamed_secret_is_masked() {
    for (cli, program) in PROGRAMS {
        let world = project();
        std::os::unix::fs::symlink(format!("{FAKES}/agent"), world.bin.join(program)).unwrap();
        let mut aidd = world.aidd(&["--cli", cli]);
        aidd.env("FAKES", FAKES).env("DEPLOY_TOKEN", "hush-1234-quiet-5678");
        aidd.env("TURN", r#"call touch; touch "$AIDD_FEATURE"; returns ok; say hush-1234- quiet-5678; finish"#);
        let ran = Ran::of(&mut aidd).exits(0).says("[ASSISTANT]").says("[TOOL USE]").says("[TOKENS]");
        ran.says("[masked DEPLOY_TOKEN]").never_says("hush-");
        assert_eq!(world.feature("job")["status"], "verified", "{cli}");
        let kept = world.sh("cat .aidd/iterations/*");
        assert!(
            kept.contains("[masked DEPLOY_TOKEN]") && !kept.contains("hush-") && !kept.contains("quiet-"),
            "{kept}"
        );
    }
}

#[test]
fn a_missing_cli_is_named_with_its_package() {
    project().run(&["--cli", "codex"]).exits(70).says("npm install -g @openai/codex");
}
