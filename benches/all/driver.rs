//! The loop, with a shell command for an agent.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;

use crate::measure::{Sample, median, peak_mib, time, typical, watch};
use crate::support::World;

const BUILD: &str = r#": > "$AIDD_FEATURE.txt""#;

fn add_features(world: &World, count: usize) {
    world.write(".aidd/app_spec.txt", "One file for each feature.\n");
    for id in (0..count).map(|n| format!("f{n}")) {
        let (description, verify) = (format!("Make the file {id}.txt"), format!("test -f {id}.txt"));
        world.add_feature(json!({"id": id, "description": description, "status": "backlog", "verify": verify}));
    }
    world.commit();
}

fn project(features: usize) -> World {
    let world = World::new();
    add_features(&world, features);
    world
}

fn run(world: &World, agent: &str, flags: &[&str]) -> Command {
    world.aidd(&[&["--cli", "command", "--agent-command", agent], flags].concat())
}

fn stamping() -> String {
    format!(r#"date +%s%N >> "$SCRATCH/starts"; {BUILD}"#)
}

/// The milliseconds from each agent's start to the next one's.
fn gaps(world: &World) -> Vec<f64> {
    let starts: Vec<f64> = world.read(world.scratch.join("starts")).lines().map(|it| it.parse().unwrap()).collect();
    starts.windows(2).map(|pair| (pair[1] - pair[0]) / 1e6).collect()
}

fn print_gap(what: &str, world: &World, flags: &[&str]) {
    time(&mut run(world, &stamping(), flags));
    let started = Instant::now();
    world.sh("for n in $(seq 20); do : > bare$n; git add -A; git commit -qm bare; done");
    let (gap, bare) = (median(gaps(world)), started.elapsed().as_secs_f64() * 1000.0 / 20.0);
    println!("  {what}: {gap:.1} ms, {:.1} times a bare commit ({bare:.1} ms)", gap / bare);
}

pub fn gap() {
    for features in [12, 300] {
        print_gap(&format!("{features} features"), &project(features), &[]);
    }
    print_gap("5,000 features", &project(5000), &["--max-iterations", "30"]);
}

pub fn large_repository() {
    let world = World::new();
    world.write(".gitignore", "node_modules\n");
    (0..100_000).for_each(|n| world.write(format!("src/{}/{}/{n}.c", n % 100, n % 47), n.to_string()));
    (0..200_000).for_each(|n| world.write(format!("node_modules/{}/{n}.js", n % 40_000), ""));
    world.sh("git init -q -b main; git config gc.auto 0");
    add_features(&world, 12);
    print_gap("100,000 files, and 200,000 ignored", &world, &[]);
}

pub fn parallel() {
    let cases = [
        ("24 features of 2 s", 24, 8, [2.0; 4], 0.0),
        ("16 features of 2 s", 16, 4, [2.0; 4], 0.0),
        ("48 features of 2 s", 48, 16, [2.0; 4], 0.0),
        ("24 features of 0.5 to 5 s", 24, 8, [5.0, 0.5, 3.0, 1.5], 0.0),
        ("24 features of 2 s, with a 2 s test suite", 24, 8, [2.0; 4], 2.0),
    ];
    for (what, features, jobs, seconds, suite) in cases {
        let world = World::new();
        if suite > 0.0 {
            world.write(".aidd/config.toml", format!("checks = ['sleep {suite}']"));
        }
        add_features(&world, features);
        let times = seconds.map(|seconds| seconds.to_string()).join(" ");
        let agent = format!("set -- {times}; shift $((${{AIDD_FEATURE#f}} % 4)); sleep $1; {BUILD}");
        let wall = time(&mut run(&world, &agent, &["--jobs", &jobs.to_string()])) / 1000.0;
        // The same order with no overhead: each feature, and one run of the suite, goes to the first free job.
        let mut ends = vec![0.0_f64; jobs];
        for n in 0..features {
            *ends.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap() += seconds[n % 4] + suite;
        }
        let ideal = ends.into_iter().fold(0.0, f64::max);
        println!("  {what}, {jobs} jobs: {wall:.2} s, {:.2} times a perfect schedule ({ideal} s)", wall / ideal);
    }
}

pub fn backlog() {
    for features in [239, 500, 5000] {
        let world = project(features);
        time(&mut run(&world, BUILD, &["--max-iterations", "100"]));
        let [list, markdown, html] = [&["--feature-list"][..], &["report"], &["report", "--format", "html"]]
            .map(|arguments| typical(11, &mut world.aidd(arguments)));
        println!("  {features} features: --feature-list {list:.1} ms, report {markdown:.1} ms, as HTML {html:.1} ms");
    }
}

pub fn flood() {
    let floods = [
        ("1 GB of lines", "yes \"$(seq -s ' ' 30)\" | head -c 1000000000"),
        ("one line of 100 MB", "head -c 100000000 /dev/zero | tr '\\0' x"),
    ];
    for (what, flood) in floods {
        let (seconds, samples) = watch(&mut run(&project(1), &format!("{flood}; {BUILD}"), &[]));
        println!("  {what}: {seconds:.1} s, peak {:.1} MiB", peak_mib(&samples));
    }
}

pub fn idle() {
    let (_, samples) = watch(&mut run(&project(1), &format!("sleep 21; {BUILD}"), &[]));
    let ticks = samples[samples.len() - 10].cpu_ticks - samples[10].cpu_ticks;
    println!("  a silent agent for 20 s: {ticks} ticks of CPU");
}

pub fn long_night() {
    let world = project(2000);
    let (seconds, samples) = watch(&mut run(&world, &stamping(), &[]));
    let (gaps, tenth) = (gaps(&world), samples.len() / 10);
    println!("  2,000 iterations: {seconds:.0} s, refs left: {}", world.sh("git for-each-ref").lines().count());
    for (when, samples, gaps) in
        [("second", &samples[tenth..], &gaps[200..]), ("ninth", &samples[8 * tenth..], &gaps[1600..])]
    {
        let of = |figure: fn(&Sample) -> f64| median(samples[..tenth].iter().map(figure));
        println!(
            "  in the {when} tenth: gap {:.1} ms, {:.1} MiB, {} descriptors, {} children",
            median(gaps[..200].to_vec()),
            of(|it| it.resident_mib),
            of(|it| it.descriptors as f64),
            of(|it| it.children as f64),
        );
    }
    println!("  report on that history: {:.0} ms", typical(5, &mut world.aidd(&["report"])));
    dashboard(&world);
}

/// The time until the dashboard has sent its first view.
fn dashboard(world: &World) {
    let mut server = world.aidd(&["serve", "--port", "0"]).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url =
        lines.filter_map(|line| Some(line.split_once("http://")?.1.split(' ').next()?.to_owned())).next().unwrap();
    let (host, path) = url.split_once('/').unwrap();
    let (started, mut socket, mut page) = (Instant::now(), std::net::TcpStream::connect(host).unwrap(), Vec::new());
    write!(socket, "GET /api/view{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_end(&mut page).unwrap();
    assert!(page.starts_with(b"HTTP/1.1 200"));
    println!("  its dashboard: {:.0} ms, {} kB", started.elapsed().as_secs_f64() * 1000.0, page.len() / 1000);
    server.kill().and_then(|()| server.wait()).unwrap();
}
