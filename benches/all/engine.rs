//! The built-in agent, against a model on loopback that answers at once.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::json;

use crate::measure::{median, sample, time, typical};
use crate::support::World;
use crate::support::model::{Model, Reply, Request};

pub struct Conversation {
    start_ms: f64,
    /// From each request to the next, the server's own time included.
    turn_ms: Vec<f64>,
    whole_ms: f64,
    peak_mib: f64,
    first_request_bytes: usize,
}

pub fn exec(world: &World, model: &Model, flags: &[&str]) -> Command {
    let mut command = world.aidd(&[&["exec", "--provider", "openai", "--model", "m", "--allow-all"], flags].concat());
    command.arg("Go on.").envs(model.env());
    command
}

/// Has the agent that `start` gives make `turns` calls. `peak` finds its memory from its process id.
pub fn converse(
    start: impl Fn(&Model) -> Command,
    peak: fn(u32) -> f64,
    turns: usize,
    step: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Conversation {
    let seen = Arc::new(Mutex::new((Vec::new(), 0, 0.0)));
    let noted = seen.clone();
    let model = Model::start(move |request| {
        // Some agents also ask for a title.
        if !request.has_shell() {
            return Reply::text("ok");
        }
        let (times, pid, peak_mib) = &mut *noted.lock().unwrap();
        times.push(Instant::now());
        if times.len() <= turns {
            return step(request);
        }
        *peak_mib = peak(*pid);
        Reply::text("Finished.")
    });
    let (mut command, started) = (start(&model), Instant::now());
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    seen.lock().unwrap().1 = child.id();
    assert!(child.wait().unwrap().success(), "{command:?}");
    let between = |from: Instant, to: Instant| (to - from).as_secs_f64() * 1000.0;
    let (whole_ms, (times, _, peak_mib)) = (between(started, Instant::now()), seen.lock().unwrap().clone());
    assert_eq!(times.len(), turns + 1);
    let turn_ms = times.windows(2).map(|pair| between(pair[0], pair[1])).collect();
    let first_request_bytes = model.requests().iter().find(|request| request.has_shell()).unwrap().raw.len();
    Conversation { start_ms: between(started, times[0]), turn_ms, whole_ms, peak_mib, first_request_bytes }
}

fn with_aidd(world: &World, turns: usize, step: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Conversation {
    converse(|model| exec(world, model, &[]), |pid| sample(pid).unwrap().peak_mib, turns, step)
}

pub fn echo(request: &Request) -> Reply {
    request.shell(&format!("echo step-{}", request.number))
}

/// The medians.
pub fn describe(runs: &[Conversation]) -> String {
    let of = |figure: fn(&Conversation) -> f64| median(runs.iter().map(figure));
    format!(
        "start {:.1} ms, turn {:.1} ms, whole {:.0} ms, peak {:.1} MiB, first request {} bytes",
        of(|run| run.start_ms),
        of(|run| median(run.turn_ms.clone())),
        of(|run| run.whole_ms),
        of(|run| run.peak_mib),
        runs[0].first_request_bytes,
    )
}

pub fn turns() {
    println!("  50 turns: {}", describe(&Vec::from_iter((0..7).map(|_| with_aidd(&World::new(), 50, echo)))));
}

pub fn long_conversation() {
    let world = World::new();
    let Conversation { turn_ms, peak_mib, .. } = with_aidd(&world, 1000, echo);
    let [first, last] = [&turn_ms[..50], &turn_ms[950..]].map(|turns| median(turns.to_vec()));
    let resume = time(&mut exec(&world, &Model::replies([Reply::text("Yes.")]), &["--continue"]));
    println!(
        "  1,000 turns: turn {first:.1} ms at first and {last:.1} ms at last, peak {peak_mib:.1} MiB, resume {resume:.0} ms"
    );
}

pub fn search() {
    let world = World::new();
    for n in 0..50_000 {
        let text = format!("fn item_{n}() {{}}\n{}", "// an ordinary line of a source file\n".repeat(80));
        world.write(format!("src/{}/{}/file_{n}.rs", n % 40, n % 29), text);
    }
    let has_ripgrep = world.provide("rg");
    let searches = [
        ("grep", r"item_4\d999", vec!["-n", r"item_4\d999", "."]),
        ("glob", "*_4999?.rs", vec!["--files", "-g", "*_4999?.rs"]),
    ];
    for (tool, pattern, flags) in searches {
        let ours = median(with_aidd(&world, 7, move |_| Reply::call(tool, json!({"pattern": pattern}))).turn_ms);
        let theirs = has_ripgrep.then(|| typical(7, world.command("rg").args(flags)));
        let ratio = theirs.map_or("rg is not installed".to_owned(), |rg| format!("{:.2} times rg", ours / rg));
        println!("  {tool} in 50,000 files: {ours:.0} ms, {ratio}");
    }
}
