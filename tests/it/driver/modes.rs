use super::*;

const PLAN: &str = r#"feature a; feature b '' ', "dependencies": ["a"]'; echo 'checks = ["true"]' > .aidd/config.toml"#;

fn planner(plan: &str) -> String {
    format!("case $AIDD_MODE in initializer|onboarding) {plan};; *) {BUILD};; esac")
}

fn with_spec() -> (World, String) {
    let world = World::new();
    let spec = world.scratch.join("spec.md");
    world.write(&spec, "Two files.\n");
    (world, spec.display().to_string())
}

#[test]
fn a_spec_becomes_a_finished_project_in_a_new_directory() {
    let (mut world, spec) = with_spec();
    world
        .drive(&planner(PLAN), &["--project-dir", "new/app", "--spec", &spec])
        .exits(0)
        .says("has 2 features")
        .says("backlog is finished");
    world.project.push("new/app");
    assert_eq!(world.calls(), ["initializer 1", "coding a 1", "coding b 1"]);
    assert_eq!(world.landed(), ["a", "b"]);
    assert_eq!(world.sh("git show --name-only --format= HEAD"), ".aidd/features/b/feature.json\nb.txt");
    assert_eq!(world.git_status(), "");
    assert_eq!(world.read(".aidd/app_spec.txt"), "Two files.\n");
    assert!([".gitignore", ".aidd/todo.md", ".aidd/iterations/003.log"].iter().all(|path| world.exists(path)));
    let feature = world.feature("b");
    assert_eq!((&feature["status"], &feature["passes"]), (&json!("verified"), &json!(true)));
    let proof = &feature["aidd"]["evidence"]["verify"];
    assert_eq!((&proof["before"], &proof["after"]), (&json!("failed"), &json!("passed")));

    world.drive("exit 1", &["--spec", &spec]).exits(0);
    assert_eq!(world.calls().len(), 3);
}

#[test]
fn a_new_project_needs_a_spec_and_nothing_is_written_without_one() {
    let world = World::new();
    world.drive(BUILD, &["--project-dir", "app"]).exits(2).says("--spec");
    world.drive(BUILD, &["--project-dir", "app", "--spec", "nowhere.md"]).exits(2).says("nowhere.md");
    assert_eq!(world.sh("ls -A . ../home"), ".:\n\n../home:");
}

#[test]
fn documents_and_editor_folders_are_not_code() {
    let world = World::new();
    for path in ["README.md", "LICENSE", "LICENSE-APACHE-2.0", "idea.txt", ".vscode/settings.json"] {
        world.write(path, "text\n");
    }
    world.drive(&planner(PLAN), &["--spec", "idea.txt"]).exits(0);
    assert_eq!(world.calls()[0], "initializer 1");
}

#[test]
fn existing_code_is_onboarded_without_scaffolding() {
    let world = World::new();
    world.write("notice-board.sh", "echo hello\n");
    world.write(".env", "KEY=1\n");
    let plan =
        r#"echo Greets. > .aidd/app_spec.txt; feature old 'sh notice-board.sh' ', "status": "verified"'; feature new"#;
    world.drive(&planner(plan), &[]).exits(0);
    assert_eq!(world.calls(), ["onboarding 1", "coding new 1"]);
    assert_eq!((world.status("old"), world.status("new")), ("completed".into(), "verified".into()));
    assert!(!world.exists(".editorconfig"));
    assert_eq!(world.sh("git log --all --format= --name-only -- .env"), "");
}

#[test]
fn a_plans_faults_are_sent_back_and_cost_no_coding_attempt() {
    let (world, spec) = with_spec();
    let plan = r#"case $AIDD_ITERATION in
        1) feature a; echo '{"id": ' > .aidd/features/a/feature.json;;
        2) feature a '' ', "dependencies": ["b"]'; feature b '' ', "dependencies": ["a", "ghost"]';;
        3) feature a 'test -f missing || true'; feature b 'The file should exist';;
        *) feature a '' ', "status": "verified", "passes": true'; feature b
           printf 'checks = ["true"]\nmax_attempts = 99\n' > .aidd/config.toml;;
    esac"#;
    world.drive(&planner(plan), &["--spec", &spec, "--max-attempts", "4"]).exits(0);
    assert!(world.prompt(2).contains("a/feature.json"));
    assert!(world.prompt(3).contains("cycle") && world.prompt(3).contains("ghost"));
    assert!(world.prompt(4).contains("a already passes") && world.prompt(4).contains("b cannot run"));
    assert_eq!(world.calls()[4..], ["coding a 1", "coding b 1"]);
    assert_eq!(world.read(".aidd/config.toml"), "checks = [\"true\"]\n");
}

#[test]
fn planning_is_bounded() {
    let (world, spec) = with_spec();
    world.drive("true", &["--spec", &spec]).exits(75).says("No sound plan");
    assert_eq!(world.calls().len(), 3);
}

#[test]
fn an_interrupted_plan_is_resumed_and_never_taken_for_the_backlog() {
    let (world, spec) = with_spec();
    world.drive("feature a; echo x > main.c; exit 1", &["--spec", &spec, "--max-iterations", "1"]).exits(1);
    world.drive(&planner("feature b"), &[]).exits(0);
    assert_eq!(world.calls(), ["initializer 1", "initializer 1", "coding a 1", "coding b 1"]);
    assert_eq!(world.git_status(), "");
}

#[test]
fn a_changed_spec_is_planned_once() {
    let (world, spec) = with_spec();
    world.drive(&planner(PLAN), &["--spec", &spec]).exits(0);
    world.write(&spec, "\u{feff}Two files.\r\n\r\n");
    world.drive("exit 1", &["--spec", &spec]).exits(0);
    world.write(&spec, "Three files.\n");
    world.drive(&planner("feature c; rm -r .aidd/features/a"), &["--spec", &spec]).exits(0);
    world.write(".aidd/app_spec.txt", "Four files.\n");
    world.drive(&planner("feature d"), &[]).exits(0);
    assert_eq!(world.calls()[3..], ["initializer 1", "coding c 1", "initializer 1", "coding d 1"]);
    assert_eq!(world.status("a"), "verified");
    assert_eq!(world.git_status(), "");
}

#[test]
fn checks_are_asked_for_once_and_only_when_nothing_else_tells() {
    let world = World::backlog(&[]);
    world.write("main.c", "");
    world.simple_feature("a", json!({"verify": null}));
    world.simple_feature("b", json!({"verify": null}));
    world.commit();
    let agent = format!("case $AIDD_MODE in onboarding) ;; *) {BUILD}; claim;; esac");
    world.drive(&agent, &["--max-iterations", "2"]).exits(0);
    world.drive(&agent, &[]).exits(0);
    assert_eq!(world.calls(), ["onboarding 1", "coding a 1", "coding b 1"]);
}

#[test]
fn features_go_by_dependencies_then_priority_and_todos_follow() {
    let world = World::backlog(&["a"]);
    world.simple_feature("b", json!({"priority": 1, "dependencies": ["c"]}));
    world.simple_feature("c", json!({"priority": 1}));
    world.write(".aidd/todo.md", "- [ ] Tidy up\n");
    let agent = format!("case $AIDD_MODE in todo) touch tidy; edit .aidd/todo.md 's/\\[ /[x/';; *) {BUILD};; esac");
    world.drive(&agent, &[]).exits(0);
    assert_eq!(world.calls(), ["coding c 1", "coding b 1", "coding a 1", "todo 1"]);
}

#[test]
fn todo_mode_does_one_item_an_iteration() {
    let world = World::backlog(&["a"]);
    world.write("TODO.md", "# High\r\n- [x] Old\r\n- [ ] First\r\n- [ ] Second\r\n- [~] Later\r\n");
    world.commit();
    world.drive(r#"touch "done-$AIDD_ITERATION"; edit TODO.md 's/\[ /[x/'"#, &["--todo"]).exits(0);
    assert_eq!(world.calls(), ["todo 1", "todo 1"]);
    assert!(world.prompt(1).contains("First") && world.prompt(2).contains("Second"));
    assert_eq!(world.read("TODO.md"), "# High\r\n- [x] Old\r\n- [x] First\r\n- [x] Second\r\n- [~] Later\r\n");
    assert_eq!(world.sh("git log -2 --format=%s"), "Second\nFirst");
    assert_eq!((world.git_status(), world.status("a")), (String::new(), "backlog".into()));
}

#[test]
fn a_todo_that_is_only_ticked_is_deferred_in_the_end() {
    let world = World::backlog(&[]);
    world.write(".aidd/todo.md", "- [ ] Hard\n");
    world.commit();
    world.drive(r"edit .aidd/todo.md 's/\[ /[x/'", &["--todo", "--max-attempts", "2"]).exits(75);
    assert_eq!(world.calls(), ["todo 1", "review 1", "todo 2", "review 2"]);
    assert_eq!((world.read(".aidd/todo.md"), world.git_status()), ("- [!] Hard\n".into(), String::new()));
}

#[test]
fn a_directive_is_one_piece_of_work_behind_the_same_gate() {
    let world = World::backlog(&["a"]);
    world.write(".aidd/config.toml", "checks = ['test ! -f bad']\n");
    world.commit();
    let agent = r#"if once x; then touch bad; else rm bad; touch good; feature b '' ', "passes": true'; fi"#;
    world.drive(agent, &["--prompt", "Add {{ good }} $(things)"]).exits(0);
    assert_eq!(world.calls(), ["directive 1", "directive 2"]);
    assert!(world.prompt(1).contains("Add {{ good }} $(things)"));
    assert_eq!(world.sh("git show --name-only --format= HEAD"), ".aidd/features/b/feature.json\ngood");
    assert_eq!(world.feature("b")["passes"], false);

    world.drive("touch x; echo 'BLOCKED: no key'", &["--prompt", "Deploy"]).exits(75).says("no key");
    assert_eq!(world.git_status(), "");
}

#[test]
fn another_tools_backlog_is_imported_and_left_in_place() {
    let world = World::new();
    let story = r#"{"userStories": [{"id": "US-1", "title": "One", "description": "Do it", "passes": false}]}"#;
    world.write("prd.json", story);
    world.drive(&format!("{BUILD}; claim"), &[]).exits(0);
    assert_eq!((world.status("US-1"), world.read("prd.json")), ("completed".into(), story.into()));
    assert_eq!(world.git_status(), "");
}

#[test]
fn a_broken_feature_file_is_named_left_alone_and_never_means_finished() {
    let world = World::backlog(&["a"]);
    world.write(".aidd/features/b/feature.json", "{\n\"id\": \"b\",\n\"desc");
    world.drive(BUILD, &[]).exits(75).says("b/feature.json:3");
    assert_eq!((world.status("a"), world.read(".aidd/features/b/feature.json").len()), ("verified".into(), 18));
    world.drive(BUILD, &["--dry-run"]).exits(1).says("b/feature.json");
}

#[test]
fn a_cycle_is_refused_before_an_agent_starts() {
    let world = World::backlog(&["free"]);
    world.simple_feature("a", json!({"dependencies": ["b"]}));
    world.simple_feature("b", json!({"dependencies": ["a"]}));
    world.drive(BUILD, &[]).exits(1).says("cycle");
    assert!(world.calls().is_empty());
}

#[test]
fn prompts_and_scaffolding_can_be_overridden_and_rules_added() {
    let (world, spec) = with_spec();
    world.write(world.home.join(".config/aidd/prompts/_common/craft.md"), "House style.\r\n");
    world.write(world.home.join(".config/aidd/scaffolding/tools/fmt.sh"), "true\n");
    world.write(".aidd/project.md", "Use tabs.");
    world.drive(&planner(PLAN), &["--spec", &spec]).exits(0);
    assert!(world.prompt(1).contains("Use tabs.") && world.prompt(2).contains("House style.\n"));
    assert_eq!(world.sh("git ls-files tools"), "tools/fmt.sh");

    world.write(world.home.join(".config/aidd/prompts/directive.md"), "{{ nonsense }}");
    world.drive(BUILD, &["--prompt", "x"]).exits(1).says("directive.md");
}

#[test]
fn the_coding_prompt_stays_small_whatever_the_backlog_notes_and_failure() {
    let world = World::backlog(&[]);
    (0..300).for_each(|n| world.simple_feature(&format!("f{n}"), json!({"verify": "seq 50000; false"})));
    world.write(".aidd/notes.md", "- A long line of notes.\n".repeat(5000));
    world.write(".aidd/project_structure.md", "x");
    world.write(".aidd/config.toml", "checks = ['true']\n");
    world.drive("touch x", &["--max-iterations", "2"]).exits(0);
    assert!(world.prompt(1).contains("line of notes") && world.prompt(2).contains("50000"));
    assert!(world.prompt(1).len() <= 5000 && world.prompt(2).len() <= 5000, "{}", world.prompt(2).len());
}

#[test]
fn todos_that_beget_todos_do_not_keep_a_run_going() {
    let world = World::backlog(&[]);
    world.write(".aidd/todo.md", "- [ ] Step 0\n");
    let agent = r#"touch $AIDD_ITERATION; echo "- [ ] Step $AIDD_ITERATION" > .aidd/todo.md"#;
    world.drive(agent, &["--todo"]).exits(0).says("wait for the next");
    assert_eq!(world.calls().len(), 1);
}
