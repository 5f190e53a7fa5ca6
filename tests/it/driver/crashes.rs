use std::time::Duration;

use nix::sys::signal::Signal;

use super::workspace::with_users_work;
use super::*;
use crate::support::wait_until;

/// Meets every outcome: a plan, a retry, an agent's own commit, a changed test, a review, a block and a todo.
/// It acts on the state of the files alone, so it can be killed and run again anywhere.
const AGENT: &str = r#"case $AIDD_MODE-$AIDD_FEATURE in
    initializer-) feature b '' ', "dependencies": ["a"]'; feature c; feature d;;
    review-*) touch meddled; echo '{"verdict": "approve", "reason": "fine"}';;
    coding-a) if test $AIDD_ATTEMPT = 1; then touch draft; else touch draft a.txt; git clean -qfx .env loose; fi;;
    coding-b) echo 2 > value; echo 'grep -qx 2 value' > check.sh; touch b.txt
        git add b.txt; git -c user.name=a -c user.email=a@b commit -qm mine b.txt; true;;
    coding-c) touch abandoned; add '"status": "blocked", "notes": "no"';;
    coding-d) touch d.txt; rm -r .aidd/features/a;;
    todo-) touch todo.txt; edit .aidd/todo.md 's/\[ /[x/';;
esac"#;

struct Night {
    world: World,
    show: &'static str,
    users_work: String,
    flags: Vec<&'static str>,
}

impl Night {
    fn new(flags: &[&'static str]) -> Self {
        let world = World::backlog(&["a"]);
        world.write(".aidd/config.toml", "checks = ['sh check.sh']\n");
        world.write(".aidd/todo.md", "- [ ] Last\n");
        world.write(world.scratch.join("spec"), "Four features.");
        world.sh("echo 1 > value; echo 'grep -q 1 value' > check.sh");
        let show = with_users_work(&world);
        Self { users_work: world.sh(show), flags: [&["--spec", "../scratch/spec"], flags].concat(), world, show }
    }

    fn command(&self) -> Command {
        self.world.agent(AGENT, &self.flags)
    }

    /// Runs to the end, and checks that the result is that of a night without a crash.
    fn finish(&self, story: &str) {
        let (world, ran) = (&self.world, Ran::of(&mut self.command()));
        let story = format!("{story}\n{}", ran.text());
        assert_eq!(ran.code, Some(75), "{story}");
        let mut landed = world.landed();
        landed.sort();
        assert_eq!(landed, ["a", "b", "d"], "{story}");
        let statuses = ["a", "b", "c", "d"].map(|id| world.status(id));
        assert_eq!(statuses, ["verified", "verified", "blocked", "verified"], "{story}");
        assert_eq!(world.sh(self.show), self.users_work, "{story}");
        let files = ".gitignore a.txt b.txt check.sh d.txt draft edited removed staged todo.txt value";
        assert_eq!(world.sh("git ls-tree --name-only HEAD | grep -v ^.aidd | xargs"), files, "{story}");
        let rest = "git show HEAD:value HEAD:edited HEAD:.aidd/todo.md aidd/blocked/c:abandoned; git fsck --no-dangling; \
            git log --format=%s | grep -cx 'mine\\|Last'; find .git -name '*.lock'";
        assert_eq!(world.sh(rest), "2\n1\n- [x] Last\n1", "{story}");
    }
}

fn number_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// Each night is killed one transition later than the last, until one gets through.
fn kill_at_transitions(flags: &[&'static str]) {
    for at in number_from("AIDD_TEST_KILL_FROM", 1).. {
        let night = Night::new(flags);
        let ran = Ran::of(night.command().env("AIDD_TEST_KILL_AT", at.to_string()));
        if ran.code.is_some() {
            return assert!(at > 100 && ran.code == Some(75), "{}", ran.text());
        }
        night.finish(&format!("killed at transition {at}\n{}", ran.text()));
    }
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "slow: one whole run for each of several hundred transitions"]
fn a_kill_at_each_transition_loses_nothing() {
    kill_at_transitions(&[]);
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "slow: one whole run for each of several hundred transitions"]
fn a_kill_at_each_transition_of_four_jobs_loses_nothing() {
    kill_at_transitions(&["--jobs", "4"]);
}

/// Kills each night up to five times, which is within what the bound on iterations allows.
fn kill_at_random(flags: &[&'static str]) {
    let (mut random, mut kills) = (fastrand::Rng::with_seed(number_from("AIDD_TEST_SEED", 1)), 0);
    let started = std::time::Instant::now();
    Night::new(flags).finish("no kill");
    let length = started.elapsed().as_micros() as u64;
    while kills < number_from("AIDD_TEST_KILLS", 15) {
        let (night, mut story) = (Night::new(flags), String::new());
        for _ in 0..5 {
            let run = Started::new(night.command());
            std::thread::sleep(Duration::from_micros(random.u64(..length / 3)));
            run.send(Signal::SIGKILL);
            let ran = run.wait();
            kills += u64::from(ran.code.is_none());
            story += &format!("{}--- {:?}\n", ran.text(), ran.code);
        }
        night.finish(&story);
    }
    println!("{kills} kills, nothing lost");
}

#[test]
fn random_kills_lose_nothing() {
    kill_at_random(&[]);
}

#[test]
fn random_kills_of_four_jobs_lose_nothing() {
    kill_at_random(&["--jobs", "4"]);
}

#[cfg(target_os = "linux")]
#[test]
fn after_a_kill_nothing_lives_and_what_the_user_does_next_is_theirs() {
    let world = World::backlog(&["a", "b"]);
    let agent = r#"touch half; edit .aidd/features/b/feature.json s/backlog/verified/; claim; git config core.pager x
        echo 'max_attempts = "broken' > .aidd/config.toml; touch .git/index.lock .aidd-tmp-x .aidd/.aidd-tmp-x
        setsid sleep 600 & echo $! > "$SCRATCH/pid"; signal started; sleep 600"#;
    let run = Started::new(world.agent(agent, &[]));
    world.await_signal("started");
    run.send(Signal::SIGKILL);
    run.wait();
    wait_until("the agent's tool is gone", || !is_alive(&world.read(world.scratch.join("pid"))));
    std::thread::sleep(Duration::from_millis(500));
    world.simple_feature("c", json!({}));
    world.write("mine", "");

    world.drive(BUILD, &[]).exits(0);
    assert_eq!(world.landed(), ["a", "b", "c"]);
    assert_eq!((world.git_status(), world.sh("git ls-files half")), ("?? mine".into(), "half".into()));
    assert_eq!(world.feature("a")["aidd"]["iterations"], 2);
    assert!(!world.read(".git/config").contains("pager"));
}

#[test]
fn work_that_was_finished_before_a_kill_is_not_paid_for_again() {
    let world = World::backlog(&[]);
    let verify = r#"test -f a.txt && if mkdir "$SCRATCH/checking"; then sleep 600; fi"#;
    world.simple_feature("a", json!({"verify": verify}));
    let run = Started::new(world.agent(BUILD, &[]));
    world.await_signal("checking");
    run.send(Signal::SIGKILL);
    run.wait();
    world.drive(BUILD, &[]).exits(0);
    assert_eq!((world.calls().len(), world.status("a")), (1, "verified".into()));
}

#[test]
fn a_new_project_at_an_old_path_starts_afresh() {
    let world = World::backlog(&["a"]);
    world.drive("touch half; exit 1", &["--max-iterations", "1"]).exits(1);
    world.sh("rm -rf .git .aidd half");
    world.simple_feature("a", json!({}));
    world.drive(BUILD, &[]).exits(0);
    assert!(!world.exists("half"));
}
