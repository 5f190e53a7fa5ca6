//! Listing, checking, migrating and syncing backlogs, and copying shared directories.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use aidd::backlog::{self, Backlog, Filter, Status, Todos};
use aidd::event::{Event, Events};
use aidd::workspace::shared::Shared;
use serde_json::{Value, json};

use crate::support::{Ran, World};

fn listed(world: &World, flags: &[&str]) -> Value {
    serde_json::from_str(&world.run(&[&["--feature-list", "--json"], flags].concat()).exits(0).stdout).unwrap()
}

/// Every file under a folder, with its content.
fn snapshot(world: &World, folder: &str) -> String {
    world.sh(&format!("find {folder} -type f | sort | while read -r file; do echo \"$file\"; cat \"$file\"; done"))
}

fn ready(backlog: &Backlog) -> Vec<&str> {
    backlog.ready(&Filter::default()).iter().map(|feature| feature.id.as_str()).collect()
}

mod command {
    use super::*;

    fn shop() -> World {
        let world = World::new();
        for feature in [
            json!({"id": "db", "title": "Schema", "status": "verified", "category": "Core"}),
            json!({"id": "old", "title": "Imported", "passes": true, "category": "core"}),
            json!({"id": "cart", "title": "\u{1b}]0;x\u{7}Cart\u{1b}[2J\u{9b}", "priority": "low", "dependencies": ["db"]}),
            json!({"id": "pay", "title": "Pay", "priority": 1, "dependencies": ["cart"], "tags": ["Money"]}),
            json!({"id": "mail", "title": "Mail", "status": "blocked", "aidd": {"reason": "no\nkey", "branch": "aidd/blocked/mail"}}),
        ] {
            world.add_feature(feature);
        }
        world.write("TODO.md", "- [ ] Tidy \u{1b}[31mup\n- [x] Start\n");
        world
    }

    #[test]
    fn the_list_shows_progress_order_and_what_needs_a_person() {
        let world = shop();
        let before = snapshot(&world, ".");
        let ran = world.run(&["--status"]).exits(0).says("2 of 5 features done (40%)");
        let ran = ran.says("Core    [####################] 2/2").says("Next, in this order\n  cart  Cart");
        let ran = ran.says("pay  Pay (waits on cart)").says("Mail: no key (work saved on aidd/blocked/mail)");
        ran.says("Done, but unproven\n  old").says("[ ] Tidy up").never_says("\u{1b}").never_says("\u{9b}");
        let list = listed(&world, &[]);
        assert_eq!(json!([list["total"], list["done"], list["next"], list["todos"]["open"]]), json!([5, 2, "cart", 1]));
        assert_eq!(snapshot(&world, "."), before);
    }

    #[test]
    fn the_list_takes_filters() {
        let world = shop();
        assert_eq!(listed(&world, &["--filter-by", "category", "--filter", "CORE"])["total"], 2);
        assert_eq!(listed(&world, &["--filter-by", "tags", "--filter", "money"])["features"][0]["id"], "pay");
        assert_eq!(listed(&world, &["--feature", "pay"])["features"][0]["waits_on"], json!(["cart"]));
        world.run(&["--feature-list", "--feature", "nope"]).exits(2).says("no feature \"nope\"");
    }

    #[test]
    fn a_closed_pipe_is_no_error() {
        let world = shop();
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Ran::of(world.aidd(&["--feature-list"]).stdout(Stdio::from(writer))).exits(0).stderr, "");
    }

    #[test]
    fn the_check_names_each_fault() {
        let world = shop();
        world.run(&["--check-features"]).exits(0).says("errors: 0");
        world.write(".aidd/features/torn/feature.json", "{\n  \"id\": \"torn\"\n  \"title\": \"x\"\n}");
        world.write(".aidd/features/copy/feature.json", world.read(".aidd/features/db/feature.json"));
        world.write(".aidd/features/up/feature.json", r#"{"id": "../../up"}"#);
        world.write(".aidd/features/flat.json", r#"{"description": "Lost"}"#);
        world.write(".aidd/features/huge/feature.json", vec![b' '; 5 << 20]);
        world.sh("mkdir .aidd/features/pipe; mkfifo .aidd/features/pipe/feature.json");
        world.add_feature(json!({"id": "cart", "title": "Cart", "dependencies": ["pay", "typo"]}));
        let ran = world.run(&["--check-features"]).exits(1).says("torn/feature.json:3: invalid JSON");
        let ran = ran.says("copy/feature.json: the id \"db\" is also used").says("\"../../up\" cannot name a folder");
        let ran = ran.says("flat.json: looks like a feature").says("larger than 4 MiB").says("special file");
        ran.says("cycle: cart -> pay -> cart").says("depends on \"typo\"").says("errors: 7");
        world.run(&["--feature-list"]).exits(0).says("see the errors below");
    }

    #[test]
    fn sync_fails_until_a_conflict_is_settled() {
        let world = shop();
        world.run(&["--sync"]).exits(0).says("0 to .aidd, 5 to .automaker");
        let retitle = |home: &str, title: &str| {
            let path = format!("{home}/features/pay/feature.json");
            let mut feature: Value = serde_json::from_str(&world.read(&path)).unwrap();
            feature["title"] = title.into();
            feature["description"] = "Pay".into();
            world.write(path, feature.to_string());
        };
        retitle(".aidd", "By card");
        retitle(".automaker", "By cash");
        let before = snapshot(&world, ".");
        world.run(&["--sync"]).exits(1).says("conflict: pay: both sides changed title");
        assert_eq!(snapshot(&world, "."), before);
        retitle(".aidd", "By cash");
        world.run(&["--sync"]).exits(0).says("5 unchanged");
    }
}

mod stores {
    use super::*;

    #[test]
    fn every_store_reads_the_same_before_and_after_migration() {
        let stories = r#"{"userStories": [{"id": "US 2", "title": "b", "priority": 2, "dependencies": ["US 1"]},
            {"id": "US 1", "title": "a", "priority": 1}, {"id": "../3", "title": "c", "priority": 3, "passes": true}]}"#;
        let ranked = r#"[{"id": "z", "description": "a"}, {"id": 7, "description": "b", "status": "verified"},
            {"id": "a", "description": "c"}]"#;
        for (files, next) in [
            (&[("prd.json", stories)][..], &["US-1"][..]),
            (&[(".automaker/feature_list.json", ranked)], &["z", "a"]),
            (
                &[(
                    "feature_list.json",
                    "\u{feff}[{\"description\": \"a\", \"complete\": true},\r\n{\"description\": \"b\"}]",
                )],
                &["feature-002"],
            ),
            (
                &[
                    (".autok/features/completed/a/feature.json", r#"{"title": "a"}"#),
                    (".autok/features/backlog/b/feature.json", r#"{"id": "b", "title": "b"}"#),
                ],
                &["b"],
            ),
        ] {
            let world = World::new();
            world.write(".aidd/config.toml", "");
            world.write(".aidd/features/.gitkeep", "");
            files.iter().for_each(|(path, text)| world.write(path, text));
            for migrated in [false, true] {
                let backlog = Backlog::load(&world.project);
                assert_eq!((backlog.done(), &ready(&backlog)[..], backlog.problems()), (1, next, vec![]), "{files:?}");
                assert_eq!(backlog::migrate(&world.project).unwrap().is_empty(), migrated);
            }
            assert!(world.exists(format!(".aidd/features/{}/feature.json", next[0])));
            assert!(world.exists(".aidd/features/.gitkeep"));
            files.iter().for_each(|(path, text)| assert_eq!(world.read(path), *text));
        }
    }

    #[test]
    fn a_list_item_keeps_its_fields_and_style() {
        let world = World::new();
        world.write(
            "feature_list.json",
            "[\r\n\t{\r\n\t\t\"title\": \"a\",\r\n\t\t\"n\": 1.50,\r\n\t\t\"priority\": \"low\"\r\n\t}\r\n]",
        );
        backlog::migrate(&world.project).unwrap();
        let expected = "{\n\t\"title\": \"a\",\n\t\"n\": 1.50,\n\t\"priority\": \"low\",\n\t\"id\": \"feature-001\",\n\
            \t\"status\": \"backlog\",\n\t\"passes\": false\n}\n";
        assert_eq!(world.read(".aidd/features/feature-001/feature.json"), expected.replace('\n', "\r\n"));
    }

    #[test]
    fn a_store_that_is_not_read_is_named() {
        let world = World::new();
        let problems = || Backlog::load(&world.project).problems().iter().map(|p| p.to_string()).collect::<String>();
        world.write("prd.json", r#"[{"title": "a"}]"#);
        backlog::migrate(&world.project).unwrap();
        world.write("prd.json", r#"[{"title": "a"}, {"title": "b"}]"#);
        world.write(".aidd/feature_list.json", r#"[{"title": "c"}]"#);
        assert!(problems().contains("prd.json: has changed since it was imported"), "{}", problems());
        assert!(problems().contains(".aidd/feature_list.json: is not read"), "{}", problems());
    }

    #[test]
    fn documents_come_over_once() {
        let world = World::new();
        for (name, text) in [("spec.md", "spec"), ("todo.md", "- [ ] a"), ("project.txt", "old rules")] {
            world.write(format!(".automaker/{name}"), text);
        }
        world.write(".aidd/project.txt", "rules");
        assert_eq!(backlog::spec_path(&world.project).unwrap(), Path::new(".automaker/spec.md"));
        let written = backlog::migrate(&world.project).unwrap();
        assert_eq!(written, [".aidd/app_spec.txt", ".aidd/todo.md", ".aidd/imported.json"].map(PathBuf::from));
        world.sh("rm .aidd/todo.md");
        assert!(backlog::migrate(&world.project).unwrap().is_empty());
        assert_eq!(Todos::load(&world.project).unwrap(), Todos::default());
    }

    #[test]
    fn an_interrupted_migration_is_done_again() {
        let world = World::new();
        world.write("feature_list.json", r#"[{"title": "a"}, {"title": "b"}]"#);
        backlog::migrate(&world.project).unwrap();
        world.sh("cd .aidd; mv features/feature-002 features/stale; mv features .aidd-tmp-features");
        backlog::migrate(&world.project).unwrap();
        assert_eq!(
            world.sh("ls -A .aidd .aidd/features | xargs"),
            ".aidd: features imported.json .aidd/features: feature-001 feature-002"
        );
    }

    #[test]
    fn a_broken_list_is_refused_and_a_broken_folder_stays_broken() {
        let world = World::new();
        world.write("feature_list.json", "[\n{\"id\": \"a\"},\n{\"id\": \"A\"}]");
        assert!(backlog::migrate(&world.project).unwrap_err().to_string().starts_with("feature_list.json:3:"));
        assert!(!world.exists(".aidd"));

        world.write(".automaker/features/a/feature.json", "{");
        world.write(".automaker/features/b/feature.json", r#"{"title": "b", "dependencies": ["a"]}"#);
        world.write(".automaker/features/c/feature.json", r#"{"title": "c"}"#);
        backlog::migrate(&world.project).unwrap();
        let backlog = Backlog::load(&world.project);
        assert_eq!(ready(&backlog), ["c"]);
        assert_eq!(backlog.problems()[0].path, Path::new(".aidd/features/a/feature.json"));
    }

    #[test]
    fn a_refresh_gives_what_a_load_gives() {
        let world = World::new();
        let mut backlog = Backlog::load(&world.project);
        for (folder, text) in [
            ("b", Some(r#"{"title": "b", "dependencies": ["first"]}"#)),
            ("a", Some(r#"{"title": "a"}"#)),
            ("a", Some(r#"{"title": "first"}"#)),
            ("a", Some(r#"{"title": "first", "status": "verified"}"#)),
            ("c", Some(r#"{"id": "a"}"#)),
            ("a", Some("{")),
            ("a", None),
            ("c", Some(r#"{"title": "c"}"#)),
        ] {
            let path = PathBuf::from(format!(".aidd/features/{folder}/feature.json"));
            match text {
                Some(text) => world.write(&path, text),
                None => std::fs::remove_file(world.project.join(&path)).unwrap(),
            }
            backlog.refresh(&world.project, [&*path, Path::new("src/main.rs")]);
            let loaded = Backlog::load(&world.project);
            assert_eq!((backlog.features(), backlog.problems()), (loaded.features(), loaded.problems()));
            assert_eq!(ready(&backlog), ready(&loaded));
        }
    }
}

mod sync {
    use super::*;

    const CARD: &str = ".automaker/features/a/feature.json";

    /// Features `a` and `b`, just imported from a board.
    fn board() -> World {
        let world = World::new();
        for id in ["a", "b"] {
            let card = json!({"id": id, "description": "first", "status": "backlog", "model": "m"});
            world.write(format!(".automaker/features/{id}/feature.json"), format!("{card:#}"));
        }
        backlog::migrate(&world.project).unwrap();
        world
    }

    /// The ids imported, exported, removed and in conflict.
    fn sync(world: &World) -> [String; 4] {
        let report = backlog::sync(&world.project).unwrap();
        let conflicts = report.conflicts.into_iter().map(|conflict| conflict.id).collect();
        [report.imported, report.exported, report.removed, conflicts].map(|ids| ids.join(" "))
    }

    #[test]
    fn changes_to_different_fields_merge() {
        let world = board();
        let mut feature = Backlog::load(&world.project).get("a").unwrap().clone();
        feature.set_status(Status::Completed);
        feature.set("aidd", json!({"attempts": 1}));
        feature.save(&world.project).unwrap();
        let edited = world.read(CARD).replace("first", "second");
        world.write(CARD, &edited);
        assert_eq!(sync(&world), ["a", "a", "", ""]);
        assert_eq!(world.read(CARD), edited.replace("backlog", "verified"));
        assert_eq!(
            (&world.feature("a")["description"], &world.feature("a")["status"]),
            (&json!("second"), &json!("completed"))
        );
        assert_eq!(sync(&world), ["", "", "", ""]);

        world.write(CARD, edited);
        assert_eq!(sync(&world), ["a", "", "", ""]);
        assert_eq!(world.feature("a")["passes"], false);
    }

    #[test]
    fn new_features_cross_in_the_form_that_the_other_side_needs() {
        let world = board();
        world.write(
            ".aidd/features/7/feature.json",
            "\u{feff}{\"id\": 7, \"title\": \"T\", \"priority\": \"low\", \"passes\": true}",
        );
        world.write(".automaker/features/c/feature.json", r#"{"id": "c", "description": "C", "status": "verified"}"#);
        assert_eq!(sync(&world), ["c", "7", "", ""]);
        let card: Value = serde_json::from_str(&world.read(".automaker/features/7/feature.json")).unwrap();
        let expected = json!({"id": "7", "title": "T", "priority": 4, "status": "verified", "description": "T", "category": "Uncategorized"});
        assert_eq!(card, expected);
        assert_eq!(world.feature("c")["status"], "completed");
        assert_eq!(sync(&world), ["", "", "", ""]);
    }

    #[test]
    fn only_a_clear_deletion_crosses_and_it_can_be_undone() {
        let world = board();
        world.write(CARD, "{");
        assert_eq!(sync(&world), ["", "", "", ""]);
        world.sh("rm -r .automaker");
        assert_eq!(sync(&world), ["", "a b", "", ""]);

        let ours = world.read(".aidd/features/a/feature.json");
        world.write(".aidd/features/a/feature.json", ours.replace("first", "second"));
        world.sh("rm -r .automaker/features/a");
        assert_eq!(sync(&world), ["", "", "", "a"]);
        world.write(".aidd/features/a/feature.json", &ours);
        assert_eq!(sync(&world), ["", "", "a", ""]);
        world.sh("cd .aidd/features/a; test ! -e feature.json; mv feature.json.deleted feature.json");
        assert_eq!(sync(&world), ["", "a", "", ""]);
    }
}

mod shared {
    use super::*;

    fn read(world: &World, list: &str) -> Shared {
        let file = world.scratch.join("copydirs.txt");
        world.write(&file, list);
        Shared::read(&file, &world.home).unwrap()
    }

    /// Syncs, and returns what the user was told.
    fn sync(world: &World, shared: &Shared) -> String {
        let told = Arc::new(Mutex::new(String::new()));
        let sink = told.clone();
        let events = Events::new(move |record| {
            if let Event::Notice { text, .. } = record.event {
                sink.lock().unwrap().push_str(&(text + "\n"));
            }
        });
        shared.sync(&world.project, &world.scratch.join("state"), &events).unwrap();
        told.lock().unwrap().clone()
    }

    #[test]
    fn listed_paths_are_copied_once_and_missing_ones_named_once() {
        let world = World::new();
        world.sh("mkdir -p ~/rules/.git; cd ~/rules; echo a > run; chmod +x run; : > .git/HEAD; echo b > \"$SCRATCH/c# notes\"");
        let shared = read(&world, "\u{feff}# mine\r\n\r\n  ~/rules/  # team\r\n\"c# notes\"\r\n~/gone\r\n");
        assert_eq!(shared.names(), ["c# notes", "gone", "rules"].map(PathBuf::from));
        let told = sync(&world, &shared);
        assert!(told.contains("gone: it does not exist") && told.contains("rules: 1 copied"), "{told}");
        assert_eq!(world.sh("test -x rules/run; find . -type f | sort"), "./c# notes\n./rules/run");
        assert_eq!(sync(&world, &shared), "");
    }

    #[test]
    fn only_untouched_copies_are_deleted() {
        let world = World::new();
        world.sh("mkdir -p ~/s/sub s; for f in sub/copy edited same; do echo 1 > ~/s/$f; done; echo 1 > s/same; echo 1 > s/own");
        let shared = read(&world, "~/s");
        sync(&world, &shared);
        world.sh("echo 22 > s/edited; mv ~/s ~/away");
        sync(&world, &shared);
        assert!(world.exists("s/sub/copy"));
        world.sh("mkdir ~/s");
        assert_eq!(sync(&world, &shared), "Refreshed shared s: 0 copied, 1 removed\n");
        assert_eq!(world.sh("ls s"), "edited\nown\nsame");
    }

    #[test]
    fn the_projects_version_is_backed_up_but_an_old_copy_is_not() {
        let world = World::new();
        world.sh("echo shared > ~/rc; echo mine > rc");
        let shared = read(&world, "~/rc");
        let told = sync(&world, &shared);
        let backup = told.lines().next().unwrap().split_once(" is at ").unwrap().1;
        assert_eq!((&*world.read(backup), &*world.read("rc")), ("mine\n", "shared\n"));
        world.sh("echo newer > ~/rc");
        assert_eq!(sync(&world, &shared), "Refreshed shared rc: 1 copied, 0 removed\n");
        assert_eq!(world.read("rc"), "newer\n");
    }

    #[test]
    fn harmful_sources_and_links_are_skipped() {
        let world = World::new();
        world
            .sh("mkdir -p ~/.git ~/.aidd ~/linked ~/outside ~/s inner; for d in .git .aidd linked; do : > ~/$d/f; done
            ln -s ~/outside linked; ln -s \"$PWD\" ~/s/project; ln -s . ~/s/loop; mkfifo ~/s/pipe; : > inner/f");
        let told = sync(&world, &read(&world, "~/.git\n~/.aidd\n~/linked\n~/s\n..\n../project\n../project/inner\n."));
        assert_eq!(told.matches("Skipping").count(), 9, "{told}");
        assert_eq!(world.sh("find . ~/outside -type f"), "./inner/f");
    }
}
