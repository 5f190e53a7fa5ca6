use super::*;

fn listed(world: &World, notices: &Notices) -> Result<Vec<String>, String> {
    let skills = options(world, &allow_all(), notices)?.skills;
    Ok(skills
        .list()
        .filter(|(name, _)| *name != "large-output")
        .map(|(name, about)| format!("{name}: {about}"))
        .collect())
}

#[tokio::test]
async fn the_projects_skill_wins_and_comes_with_its_files() {
    let world = World::new();
    world.write("../home/.config/aidd/skills/ship/SKILL.md", "Personal.");
    world.write(".aidd/skills/release/SKILL.md", "---\nname: ship\ndescription: Releasing\n---\nRun the script.");
    world.write(".aidd/skills/release/scripts/go.sh", "echo go");
    world.write(".aidd/skills/other", "not the skill's");
    let tools = Tools::with(&world, ToolFlags::default(), |_| {}).await;
    assert!(tools.toolbox.specs().iter().any(|spec| spec.description.ends_with("\n- ship: Releasing")));
    let text = tools.call("skill", json!({"name": "ship"})).await.ok();
    assert!(text.starts_with("Run the script.\n") && text.ends_with(":\nscripts/go.sh"), "{text}");
    assert_eq!(tools.call("skill", json!({"name": "ship", "file": "scripts/go.sh"})).await.ok(), "echo go");
    tools.call("skill", json!({"name": "ship", "file": "../other"})).await.fails("no file");
    tools.call("skill", json!({"name": "sail"})).await.fails("- ship");
    assert!(tools.call("skill", json!({"name": "large-output"})).await.ok().contains("redirect"));
}

#[test]
fn skill_files_are_read_as_people_write_them() {
    let world = World::new();
    world.write(
        ".aidd/skills/a/SKILL.md",
        "\u{FEFF}\r\n--- \r\nName: \"a1\"\r\ndescription: >\r\n  Two\r\n  lines\r\n---\r\nBody",
    );
    world.write(".aidd/skills/b/skill.md", "\n# Plain text\nBody");
    world.write(".aidd/skills/c/SKILL.md", "---\rdescription: Use when: needed\r---\rBody");
    world.write(".aidd/skills/empty/SKILL.md", "\n");
    world.write(".aidd/skills/d/SKILL.md", b"caf\xE9");
    world.write("../scratch/SKILL.md", "Private");
    world.sh(r#"ln -s "$SCRATCH" .aidd/skills/e"#);
    let notices = Notices::default();
    assert_eq!(listed(&world, &notices).unwrap(), ["a1: Two lines", "b: Plain text", "c: Use when: needed"]);
    assert!(notices.text().contains("d/SKILL.md is not UTF-8") && notices.text().contains("e/SKILL.md is left out"));
}

#[test]
fn a_collision_names_both_folders() {
    let world = World::new();
    world.write(".aidd/skills/one/SKILL.md", "---\nname: two\n---\n");
    world.write(".aidd/skills/two/SKILL.md", "Body");
    let error = listed(&world, &Notices::default()).unwrap_err();
    assert!(error.contains("skills/one and ") && error.contains("skills/two; rename"), "{error}");
}
