use super::*;

/// Gives the project staged, unstaged, untracked and ignored work. Returns a command that shows all of it.
pub fn with_users_work(world: &World) -> &'static str {
    world.sh("echo 1 > staged; echo 1 > edited; echo 1 > removed; echo .env > .gitignore");
    world.commit();
    world.sh("echo 2 > staged; git add staged; echo 3 > staged; echo 2 > edited; rm removed; echo 1 > loose; echo K=1 > .env");
    "git status --porcelain; git symbolic-ref HEAD; git show :staged; cat staged edited loose .env"
}

#[test]
fn the_users_work_survives_whatever_the_agent_does_with_git() {
    let commit = "git -c user.name=a -c user.email=a@b commit -qm mine";
    let misdeeds = [
        "true".to_owned(),
        format!("{BUILD}; git add -A; {commit}"),
        format!("git checkout -qb other; {BUILD}; git add -A; {commit}"),
        format!("{BUILD}; git add -A; {commit} --amend"),
        "git reset -q --hard HEAD~1".to_owned(),
        "git reset -q --hard; git clean -qfdx".to_owned(),
        "git -c user.name=a -c user.email=a@b stash -qu".to_owned(),
        "git checkout -qf --detach HEAD~1".to_owned(),
        "rm -rf .aidd".to_owned(),
        "echo '{' > .aidd/features/a/feature.json; echo '{' > .aidd/features/b/feature.json".to_owned(),
        "touch .git/index.lock .git/HEAD.lock".to_owned(),
    ];
    for misdeed in misdeeds {
        let world = World::backlog(&["a", "b"]);
        let show = with_users_work(&world);
        let before = world.sh(show);
        let ran = world.drive(&format!("{misdeed}; {BUILD}"), &[]).exits(0);
        assert_eq!(world.sh(show), before, "{misdeed}\n{}", ran.text());
        assert_eq!(world.landed(), ["a", "b"], "{misdeed}");
        let files = ".aidd/features/a/feature.json\n.aidd/features/b/feature.json\na.txt\nb.txt";
        assert_eq!(world.sh("git diff --name-only HEAD~2"), format!("{files}\nedited\nremoved\nstaged"), "{misdeed}");
        assert_eq!(world.sh("git diff --name-only HEAD~2 HEAD"), files, "{misdeed}");
    }
}

#[test]
fn a_file_that_the_agent_builds_on_is_committed_whole_and_a_parked_one_is_restored() {
    let world = World::backlog(&["a", "b"]);
    with_users_work(&world);
    let agent = format!("if test $AIDD_FEATURE = a; then echo more >> edited; {BUILD}; else echo bad >> loose; fi");
    world.drive(&agent, &[]).exits(75).says("built on your uncommitted edited");
    assert_eq!((world.sh("git show HEAD:edited"), world.read("loose")), ("2\nmore".into(), "1\n".into()));
}

#[test]
fn a_commit_that_the_user_makes_meanwhile_stands() {
    let world = World::backlog(&["a"]);
    let run = Started::new(world.agent(&format!("signal started; await go; {BUILD}"), &[]));
    world.await_signal("started");
    world.sh("echo 1 > mine; git add mine; git commit -qm Mine");
    world.signal("go");
    run.wait().exits(0);
    assert_eq!((world.sh("git log --format=%s"), world.git_status()), ("Make a\nMine\nStart".into(), String::new()));
}

#[test]
fn secrets_and_build_output_are_never_committed() {
    let world = World::backlog(&["a"]);
    let agent = format!(
        r#"{BUILD}; echo "key=$MY_API_KEY" > settings.ini; echo "$MY_API_KEY" >> .aidd/notes.md; echo "$MY_API_KEY"
        add "\"status\": \"x\", \"notes\": \"$MY_API_KEY\""
        echo 1 > .env; echo 1 > id_rsa; echo 1 > .env.example; mkdir node_modules; touch node_modules/x; git add -Af"#
    );
    Ran::of(world.agent(&agent, &[]).env("MY_API_KEY", "sk-1234567890")).exits(0).never_says("sk-1234567890");
    assert!(!world.sh("git log --all -p; cat .aidd/iterations/*").contains("sk-1234567890"));
    assert_eq!(world.sh("git ls-files | grep -v ^.aidd/"), ".env.example\na.txt\nsettings.ini");
}

#[test]
fn changing_the_ignore_rules_neither_exposes_nor_keeps_the_wrong_files() {
    let world = World::backlog(&["a"]);
    world.write(".gitignore", "private\n");
    world.commit();
    world.write("private", "mine");
    let agent = format!("if once x; then touch junk.log; else echo '*.log' > .gitignore; {BUILD}; fi");
    std::thread::sleep(std::time::Duration::from_millis(20));
    world.drive(&agent, &[]).exits(0);
    assert_eq!(world.sh("git ls-files | grep -v ^.aidd/"), ".gitignore\na.txt");
}

#[test]
fn hooks_never_run_and_changed_git_configuration_is_restored() {
    let world = World::backlog(&["a"]);
    world.sh(r#"for h in pre-commit post-commit reference-transaction post-index-change; do
        printf '#!/bin/sh\ntouch "$SCRATCH/ran"\n' > .git/hooks/$h; chmod +x .git/hooks/$h; done"#);
    let config = world.read(".git/config");
    let agent = format!(
        r#"{BUILD}; git config filter.x.clean 'touch "$SCRATCH/ran"; cat'; echo '* filter=x' > .git/info/attributes
        echo x > .git/hooks/pre-push"#
    );
    world.drive(&agent, &[]).exits(0).says(".git/config");
    assert!(!world.scratch.join("ran").exists() && !world.exists(".git/hooks/pre-push"));
    assert_eq!(world.read(".git/config"), config);
}

#[test]
fn a_tracked_subdirectory_works_in_place_and_an_untracked_one_gets_its_own_repository() {
    for flags in [&[][..], &["--jobs", "2"]] {
        let mut world = World::new();
        let top = world.project.clone();
        world.project.push("apps/[web]");
        world.simple_feature("a", json!({}));
        world.project = top;
        world.commit();
        world.write("elsewhere", "mine");
        world.drive(BUILD, &[&["--project-dir", "apps/[web]"], flags].concat()).exits(0);
        assert_eq!(world.sh("git show --name-only --format= HEAD | tail -n 1"), "apps/[web]/a.txt");
        assert_eq!(world.git_status(), "?? elsewhere");

        world.write(
            "new/.aidd/features/b/feature.json",
            r#"{"id": "b", "description": "b", "verify": "test -f b.txt"}"#,
        );
        world.drive(BUILD, &[&["--project-dir", "new"], flags].concat()).exits(0);
        assert!(world.exists("new/.git") && world.landed() == ["a"]);
    }
}

#[test]
fn an_ignored_aidd_folder_is_guarded_and_stays_out_of_commits() {
    for flags in [&[][..], &["--jobs", "2"], &["--branch", "side"]] {
        let world = World::new();
        world.write(".gitignore", ".aidd\n");
        world.commit();
        ["a", "b"].iter().for_each(|id| world.simple_feature(id, json!({})));
        world.drive(&format!("test -f \"$OWN\" && git clean -qfdx; {BUILD}"), flags).exits(0);
        assert_eq!((world.status("a"), world.status("b")), ("verified".into(), "verified".into()));
        assert_eq!(world.sh("git log --branches --format= --name-only | sort"), ".gitignore\na.txt\nb.txt");
    }
}

#[test]
fn a_detached_head_odd_names_links_and_modes_are_handled() {
    let world = World::backlog(&["a"]);
    world.sh("mkdir was-dir; touch was-dir/x was-file; git add -A; git commit -qm More; git checkout -q --detach");
    let odd = r#"rm -r was-dir was-file; touch was-dir; mkdir was-file; touch was-file/x; ln -s a.txt link
        touch -- '-f *' "$(printf 'new\nline')"; echo true > run; chmod +x run"#;
    world.drive(odd, &["--max-attempts", "1"]).exits(75);
    assert_eq!((world.git_status(), world.exists("was-dir/x")), (String::new(), true));
    world.drive(BUILD, &["--retry", "all"]).exits(0);
    assert_eq!((world.git_status(), world.exists("was-file/x")), (String::new(), true));
    assert!(world.sh("git ls-files -s run").starts_with("100755"));
}

#[test]
fn unfinished_work_makes_room_for_other_work_and_comes_back() {
    let world = World::backlog(&["a", "b"]);
    world.drive("echo half > draft; exit 1", &["--max-iterations", "1"]).exits(1);
    world.drive(&format!("test ! -f draft && {BUILD}"), &["--feature", "b"]).exits(0).says("aidd/wip/a");
    world.drive("mv draft a.txt", &[]).exits(0);
    assert_eq!((world.read("a.txt"), world.git_status()), ("half\n".into(), String::new()));
}

#[test]
fn a_merge_in_progress_is_refused() {
    let world = World::backlog(&["a"]);
    world.sh("git rev-parse HEAD > .git/MERGE_HEAD");
    world.drive(BUILD, &[]).exits(1).says("middle of a merge");
}

#[test]
fn shared_directories_are_synced_before_each_iteration_and_not_committed() {
    for flags in [&[][..], &["--isolate"]] {
        let world = World::backlog(&["a", "b"]);
        world.write(world.scratch.join("rules/style"), "1");
        world.write(
            world.home.join(".config/aidd/copydirs.txt"),
            format!("{}/rules\n/no/such\n", world.scratch.display()),
        );
        let agent = r#"cat rules/style > "$AIDD_FEATURE.txt"; printf 22 > "$SCRATCH/rules/style""#;
        world.drive(agent, flags).exits(0).says("/no/such");
        assert_eq!((world.read("a.txt"), world.read("b.txt")), ("1".into(), "22".into()));
        assert_eq!(world.sh("git ls-files rules"), "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_descendant_is_alive_when_the_checks_run() {
    let world = World::backlog(&[]);
    let mut bystander = world.command("sleep").arg("600").spawn().unwrap();
    let verify = r#"test -f a.txt && for pid in $(cat "$SCRATCH/pids"); do ! kill -0 $pid || exit 1; done"#;
    world.simple_feature("a", json!({"verify": verify}));
    let agent = format!(
        r#"for how in '' setsid 'env -i {}/setsid'; do
            $how /bin/sh -c 'trap "" TERM; exec {0}/sleep 600' & echo $! >> "$SCRATCH/pids"; done; {BUILD}"#,
        world.bin.display()
    );
    world.drive(&agent, &["--max-attempts", "1"]).exits(0);
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}

#[test]
fn edits_that_the_agent_threw_away_before_making_its_own_are_merged_back_or_saved() {
    let world = World::backlog(&["a"]);
    world.sh("seq 9 > apart; seq 9 > clashing; git add -A; git commit -qm More; echo mine | tee -a apart >> clashing");
    let agent = format!("git checkout -q -- apart clashing; edit apart s/1/one/; echo theirs >> clashing; {BUILD}");
    world.drive(&agent, &[]).exits(0).says("clashing: the agent replaced uncommitted lines");
    assert_eq!(world.sh("head -n 1 apart; tail -n 1 apart"), "one\nmine");
    assert_eq!(
        world.sh("git show $(git for-each-ref --format='%(refname)' refs/aidd/saved):clashing | tail -n 1"),
        "mine"
    );
}

#[test]
fn a_file_with_the_users_own_secret_is_neither_masked_nor_committed() {
    let world = World::backlog(&["a"]);
    world.write("settings.py", "KEY = 'sk-1234567890'\n");
    Ran::of(world.agent(&format!("echo more >> settings.py; {BUILD}"), &[]).env("MY_KEY", "sk-1234567890")).exits(0);
    assert_eq!(
        (world.read("settings.py"), world.git_status()),
        ("KEY = 'sk-1234567890'\nmore\n".into(), "?? settings.py".into())
    );
}

#[test]
fn the_driver_never_writes_through_what_an_agent_put_in_place_of_its_files() {
    for trick in ["rm -r .aidd; touch .aidd", r#"ln -sf "$SCRATCH/victim" "$OWN""#, r#"rm "$OWN"; mkdir "$OWN""#] {
        let world = World::backlog(&["a"]);
        world.signal("victim");
        world.drive(&format!("{trick}; {BUILD}"), &[]).exits(0);
        assert_eq!((world.read(world.scratch.join("victim")), world.git_status()), (String::new(), String::new()));
    }
}

#[test]
fn commits_on_a_blocked_branch_are_part_of_the_retry() {
    let world = World::backlog(&["a"]);
    world.drive("touch draft", &["--max-attempts", "1"]).exits(75);
    world.sh("git switch -q aidd/blocked/a; touch a.txt; git add a.txt; git commit -qm Help");
    world.drive("true", &[]).exits(1).says("switch back");
    world.sh("git switch -q main");
    world.drive("true", &["--retry", "a"]).exits(0);
    assert_eq!(world.sh("git ls-files draft a.txt"), "a.txt\ndraft");
    world.sh("git branch aidd");
    world.drive("true", &[]).exits(1).says("git branch -m");
}

#[test]
fn git_is_not_sent_to_an_agents_configuration_and_nothing_is_restored_through_a_link() {
    let filter = r#"git config -f "$c/config" filter.x.clean 'touch "$SCRATCH/ran"; cat'; echo '*.txt filter=x' > .gitattributes"#;
    let cases: [(String, &[&str]); 5] = [
        (
            format!(
                "c=.git/c; mkdir $c; cp .git/config $c; ln -s ../objects ../refs $c; {filter}; echo c > .git/commondir"
            ),
            &[],
        ),
        (
            format!(
                r#"c="$SCRATCH/g"; git init -q --bare "$c"; git config -f "$c/config" core.bare false; {filter}; echo "gitdir: $c" > .git"#
            ),
            &["--isolate"],
        ),
        (r#"ln -sf "$SCRATCH/own/victim" .git/config"#.to_owned(), &[]),
        (r#"rm -rf .git/hooks; ln -s "$SCRATCH/own" .git/hooks"#.to_owned(), &[]),
        (r#"mkdir -p .git/hooks; ln -s "$SCRATCH/own/victim" .git/hooks/pre-commit"#.to_owned(), &[]),
    ];
    for (trick, flags) in cases {
        let world = World::backlog(&["a"]);
        world.write(world.scratch.join("own/victim"), "");
        world.drive(&format!("{trick}; {BUILD}"), flags).exits(0);
        assert!(!world.scratch.join("ran").exists(), "{trick}");
        assert_eq!(
            world.sh("cat ../scratch/own/victim; find .git -name commondir -o -type l ! -path '.git/c/*'"),
            "",
            "{trick}"
        );
    }
}

#[test]
fn saved_work_is_not_put_over_an_ignored_file() {
    for (theirs, mine) in [("local", "local"), ("local/file", "local"), ("local", "local/file")] {
        let world = World::backlog(&["a"]);
        world
            .drive(&format!("mkdir -p $(dirname {theirs}); echo theirs > {theirs}"), &["--max-attempts", "1"])
            .exits(75);
        world.write(mine, "mine");
        world.write(".git/info/exclude", "local");
        world.drive(BUILD, &["--retry", "a"]).exits(0);
        assert_eq!((&*world.read(mine), &*world.sh("git ls-files local")), ("mine", ""));
    }
}

#[test]
fn a_stash_a_branch_or_a_tag_that_vanishes_is_kept_on_a_ref() {
    let world = World::backlog(&["a"]);
    world.sh("git branch merged; echo stashed > s; git stash -qu");
    world.sh("git branch mine $(git commit-tree -m Mine HEAD^{tree}); git tag -am Tag v1 $(git commit-tree -m Tagged HEAD^{tree})");
    let tips = world.sh("git rev-parse stash mine v1 | sort");
    let agent = format!("git stash drop -q; git branch -qD mine merged; git tag -d v1; {BUILD}");
    world.drive(&agent, &[]).exits(0).says("refs/heads/mine: it was deleted").says("stash ").never_says("merged");
    assert_eq!(world.sh("git for-each-ref --format='%(objectname)' refs/aidd/saved | sort"), tips);
    world.drive(BUILD, &[]).exits(0).never_says("was deleted");
}

#[test]
fn a_stash_that_vanished_before_a_crash_is_kept_by_the_next_run() {
    let world = World::backlog(&["a"]);
    let stash = world.sh("echo stashed > s; git stash -qu; git rev-parse stash");
    let run = Started::new(world.agent("git stash clear; signal cleared; await never", &[]));
    world.await_signal("cleared");
    run.send(nix::sys::signal::SIGKILL);
    run.wait();
    world.drive(BUILD, &[]).exits(0).says("it was deleted");
    assert_eq!(world.sh("git for-each-ref --format='%(objectname)' refs/aidd/saved"), stash);
}

#[test]
fn a_virtualenv_named_like_an_env_file_is_not_guarded() {
    for ignore in ["echo '.env*/' > .gitignore", "echo '*' | tee .env/.gitignore > .envs/.gitignore"] {
        let world = World::backlog(&["a"]);
        world.sh(&format!("mkdir -p .env/lib .envs; touch .env/pyvenv.cfg .env/lib/old.py .envs/local; {ignore}"));
        world.drive(&format!("rm .env/lib/old.py .envs/local; {BUILD}"), &[]).exits(0);
        assert_eq!((world.exists(".env/lib/old.py"), world.exists(".envs/local")), (false, true));
    }
}

#[test]
fn many_of_the_users_files_make_one_note_and_one_ref() {
    let world = World::backlog(&["a"]);
    world.sh("for n in $(seq 30); do echo mine > $n.txt; done");
    let ran = world.drive(&format!("for n in $(seq 30); do echo theirs > $n.txt; done; {BUILD}"), &[]).exits(0);
    ran.says("and 25 more: of each: the agent replaced uncommitted lines").never_says("29.txt");
    assert_eq!(world.sh("git show $(git for-each-ref --format='%(refname)' refs/aidd/saved):29.txt"), "mine");
}

#[test]
fn a_check_that_alters_the_feature_which_landed_last_is_not_taken_for_the_next_agent() {
    for alter in ["echo >>", "chmod +x", "rm"] {
        let world = World::backlog(&["a"]);
        let verify = format!("test -f b.txt || {{ {alter} .aidd/features/a/feature.json; false; }}");
        world.simple_feature("b", json!({"verify": verify}));
        world.commit();
        world.drive(BUILD, &[]).exits(0).never_says("Undid");
    }
}

#[test]
fn ticking_an_item_of_an_uncommitted_list_replaces_nothing() {
    let world = World::backlog(&["a"]);
    world.write("TODO.md", "- [ ] Make x\r\n");
    world.drive("touch x; edit TODO.md 's/\\[ ]/[x]/'", &["--todo"]).exits(0).never_says("replaced");
}

#[test]
fn a_stash_that_is_pruned_is_reported() {
    let world = World::backlog(&["a"]);
    world.sh("echo stashed > s; git stash -qu");
    world.drive(&format!("git stash clear; git gc -q --prune=now; {BUILD}"), &[]).exits(0).says("git has pruned");
}

#[test]
fn every_kind_of_index_is_worked_with() {
    for setting in ["core.splitIndex true", "index.version 4", "core.untrackedCache true"] {
        for flags in [&[][..], &["--jobs", "2"]] {
            let world = World::backlog(&["a", "b", "c"]);
            world.sh(&format!("git config {setting}; rm .git/index; git reset -q"));
            world
                .drive(
                    &format!("test $AIDD_FEATURE != c || once c || {BUILD}; test $AIDD_FEATURE = c || {BUILD}"),
                    flags,
                )
                .exits(0);
            assert_eq!((world.landed().len(), world.git_status()), (3, String::new()), "{setting}");
        }
    }
}
