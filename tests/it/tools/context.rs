use super::*;

#[test]
fn goes_from_the_general_to_the_specific_and_says_each_thing_once() {
    let world = World::new();
    world.commit();
    world.write("../home/.config/aidd/AGENTS.md", "Mine.");
    world.write("AGENTS.md", "Ours.\nAll of us.\n");
    world.write("CLAUDE.md", "\u{FEFF}Ours.\r\nAll of us.");
    world.write("app/CDD.md", "The app's.");
    world.write("../scratch/private", "Private.");
    world.sh(r#"ln -s "$SCRATCH/private" app/AGENTS.md"#);
    let (mut flags, notices) =
        (ToolFlags { instructions: vec!["Now.".into()], ..ToolFlags::default() }, Notices::default());
    let context = |flags: &ToolFlags| flags.context(&home(&world), &world.project.join("app"), &notices.events());
    let sections = [
        "from the user\n\nMine.",
        "from CLAUDE.md\n\nOurs.\nAll of us.",
        "from app/CDD.md\n\nThe app's.",
        "for this run\n\nNow.",
    ];
    assert_eq!(context(&flags), sections.map(|section| format!("# Instructions {section}")).join("\n\n"));
    assert!(notices.text().contains("app/AGENTS.md: it is a link that leads outside"));
    flags.no_context = true;
    assert_eq!(context(&flags), "# Instructions for this run\n\nNow.");
}

#[test]
fn a_long_file_is_cut_with_a_warning() {
    let (world, notices) = (World::new(), Notices::default());
    world.write("AGENTS.md", "é€".repeat(100_000));
    let context = ToolFlags::default().context(&home(&world), &world.project, &notices.events());
    assert!(context.len() < 33_000 && context.ends_with("left out.]") && notices.text().contains("shorten it"));
}
