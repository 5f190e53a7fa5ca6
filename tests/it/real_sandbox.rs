//! Real package managers inside the sandbox, with a home folder that has no caches yet. No registry is contacted.

use std::env;

use crate::support::World;
use crate::tools::exec::{bash, converse, exec};

/// Runs `script` in a repository's subdirectory and in a linked worktree, and commits what it made.
fn succeeds(world: &World, script: &str) {
    world.sh(
        "cd; git init -q -b main repo; git config --global user.name A; git config --global user.email a@example.com
        mkdir repo/app; cd repo; git commit -q --allow-empty -m Start; git worktree add -q ~/.local/state/aidd/tree",
    );
    let script = format!(
        "set -e; if touch ~/unconfined 2>/dev/null; then exit 9; fi\n{script}\ngit add -A; git commit -qm Work; echo FINISHED"
    );
    for workspace in ["repo/app", ".local/state/aidd/tree"] {
        let mut command = exec(world, &["--yes"]);
        command.current_dir(world.home.join(workspace)).env("PATH", env::var_os("PATH").unwrap());
        // Version managers find their toolchains through the real home folder.
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            command.env(name, env::var_os(name).unwrap_or_else(|| env::home_dir().unwrap().join(usual).into()));
        }
        let (results, _) = converse(&mut command, &[bash(&script)]);
        assert!(results[0].ends_with("FINISHED\n"), "in {workspace}: {}", results[0]);
    }
}

#[test]
#[ignore = "needs Landlock, cargo and a linker"]
fn cargo_fetches_builds_and_tests() {
    let world = World::new();
    world.write("Cargo.toml", "[package]\nname = 'part'\nversion = '1.0.0'\nedition = '2021'");
    world.write("src/lib.rs", "pub const N: u8 = 1;");
    world.commit();
    let url = format!("file://{}", world.project.display());
    succeeds(
        &world,
        &format!("cargo init -q --name app; echo target > .gitignore; cargo add -q part --git {url}; cargo test -q"),
    );
    assert!(world.home.join(".cargo/git/db").is_dir());
}

#[test]
#[ignore = "needs Landlock and npm"]
fn npm_packs_installs_and_runs() {
    let world = World::new();
    world.write("package.json", r#"{"name": "part", "version": "1.0.0"}"#);
    world.write("index.js", "");
    let script = format!(
        r#"export npm_config_offline=true npm_config_update_notifier=false
        echo '{{"scripts": {{"test": "node -r part -e 0"}}}}' > package.json
        npm pack {}; npm install ./part-1.0.0.tgz; npm test"#,
        world.project.display()
    );
    succeeds(&world, &script);
    assert!(world.home.join(".npm/_cacache").is_dir());
}

#[test]
#[ignore = "needs Landlock and python3 with venv"]
fn pip_installs_into_a_venv() {
    let world = World::new();
    world.write("part.py", "");
    world.write("part-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: part\nVersion: 1\n");
    world.write("part-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    world.write("part-1.dist-info/RECORD", "");
    let script = format!(
        "python3 -m zipfile -c part-1-py3-none-any.whl {}/part*; echo .venv > .gitignore; python3 -m venv .venv
        .venv/bin/pip install --no-index --disable-pip-version-check ./part-1-py3-none-any.whl
        .venv/bin/python -c 'import part, multiprocessing, os; multiprocessing.Lock(); os.openpty()'",
        world.project.display()
    );
    succeeds(&world, &script);
}
