//! `aidd serve`, over HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::driver::{BUILD, Started};
use crate::report::{MARKUP, needs};
use crate::support::{World, wait_until};

/// A server on a free port, until it is dropped.
pub struct Served {
    child: Child,
    pub url: String,
    pub host: String,
    pub token: String,
}

/// Sends one request, and returns the connection.
fn open(host: &str, request: &str, fields: &str, body: &str) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let fields = format!("{fields}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{request} HTTP/1.1\r\n{fields}\r\n\r\n{body}").as_bytes()).unwrap();
    BufReader::new(stream)
}

/// The status, the head and the body of the answer.
pub fn call(host: &str, request: &str, fields: &str, body: &str) -> (u16, String, String) {
    let (mut answer, mut head, mut body) = (open(host, request, fields, body), String::new(), String::new());
    while answer.read_line(&mut head).unwrap() > 2 {}
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    answer.take(length.unwrap()).read_to_string(&mut body).unwrap();
    (head[9..12].parse().unwrap(), head, body)
}

impl Served {
    pub fn new(world: &World) -> Self {
        Self::of(&mut world.aidd(&["serve", "--port", "0"]))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = line.rsplit(' ').next().unwrap().to_owned();
        let (host, token) = url.strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
        Self { host: host.to_owned(), token: token.to_owned(), child, url }
    }

    fn fields(&self) -> String {
        format!("Host: {}\r\nAuthorization: Bearer {}", self.host, self.token)
    }

    fn get(&self, path: &str) -> (u16, String) {
        let (status, _, body) = call(&self.host, &format!("GET {path}"), &self.fields(), "");
        (status, body)
    }

    fn control(&self, message: Value) -> (u16, String) {
        let (status, _, body) = call(&self.host, "POST /api/control", &self.fields(), &message.to_string());
        (status, body)
    }

    /// Like the page, looks again only when the server announces a change.
    fn follow(&self, path: &str) -> impl FnMut(&str) {
        let mut changes = open(&self.host, "GET /api/changes", &self.fields(), "").lines().map(Result::unwrap);
        move |text| assert!(changes.any(|line| line.starts_with("data:") && self.get(path).1.contains(text)))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn every_path_is_guarded() {
    let world = World::backlog(&["a"]);
    let Served { host, token, .. } = &Served::new(&world);
    assert!(host.starts_with("127.0.0.1:"));
    let own = format!("Host: {host}");
    for path in ["/", "/dashboard.js", "/report", "/api/view", "/api/changes", "/api/diff", "/api/control", "/none"] {
        assert_eq!(call(host, &format!("GET {path}"), &own, "").0, 401, "{path}");
    }
    let page = format!("GET /?token={token}");
    assert_eq!(call(host, &page, "Host: other.example", "").0, 403);
    assert_eq!(call(host, &page, &format!("{own}\r\nOrigin: http://other.example"), "").0, 403);
    let (status, head, _) = call(host, &page, &own, "");
    assert!(status == 200 && head.contains("default-src 'none'") && head.contains("no-referrer"), "{head}");

    world.run(&["serve", "--host", "0.0.0.0"]).exits(2).says("--allow-remote");
    world.run(&["serve", "--port", host.split_once(':').unwrap().1]).exits(1).says("choose another port");
}

#[test]
fn it_attaches_to_a_run_and_steers_it() {
    let world = World::backlog(&["a", "b"]);
    let served = Served::new(&world);
    let mut view_shows = served.follow("/api/view");
    view_shows("Nothing has run here yet");
    let run = Started::new(world.agent(&format!("await speak; echo first words; await finish; {BUILD}"), &[]));
    view_shows(r#"data-follow="1""#);
    let mut transcript_shows = served.follow("/api/transcript?iteration=1");
    world.signal("speak");
    transcript_shows("first words");

    assert_eq!(served.control(json!({"nudge": "hello"})).0, 200);
    assert_eq!(served.control(json!("stop")).0, 200);
    view_shows("Stopping once");
    world.signal("finish");
    view_shows("Stopped on request");
    run.wait().exits(0);
    assert_eq!(world.landed(), ["a"]);
    wait_until("the run has gone", || served.control(json!("stop")).0 == 409);

    world.simple_feature("b", json!({"title": "Edited by hand"}));
    view_shows("Edited by hand");
}

#[test]
fn a_killed_run_is_announced() {
    let world = World::backlog(&["a"]);
    let run = Started::new(world.agent("signal started; await never", &[]));
    world.await_signal("started");
    let served = Served::new(&world);
    let mut view_shows = served.follow("/api/view");
    view_shows(r#"data-state="running""#);
    run.send(Signal::SIGKILL);
    view_shows(r#"data-state="killed""#);
    run.wait();
}

#[test]
fn retry_and_approve_need_no_run_and_hold_for_the_next() {
    for flags in [&[][..], &["--branch", "nightly"]] {
        let world = World::after_a_night(flags);
        let (served, calls) = (Served::new(&world), world.calls());
        assert_eq!(served.control(json!({"retry": "billing"})), (200, "Reopened billing.".to_owned()));
        assert_eq!(served.control(json!({"approve": "all"})), (200, "Approved search.".to_owned()));
        assert_eq!(served.control(json!({"retry": "login"})).1, "login is verified, not blocked.");
        assert_eq!(served.control(json!({"retry": "none"})).0, 400);
        assert_eq!((needs(&world.report(&[])), world.calls()), (vec!["unproven theme".to_owned()], calls));
        world.drive(BUILD, flags).exits(0);
        assert_eq!(world.report(&[])["done"], 5);
    }
}

#[test]
fn a_project_in_a_subdirectory_is_read_and_changed_on_its_branch() {
    let mut world = World::new();
    world.write("other.txt", "");
    world.commit();
    world.project.push("app");
    world.simple_feature("a", json!({}));
    world.simple_feature("b", json!({"status": "waiting_approval"}));
    world.sh("git add -A; git commit -qm App");
    world.drive(BUILD, &["--branch", "nightly"]).exits(75);
    assert_eq!(Served::new(&world).control(json!({"approve": "b"})).1, "Approved b.");
    assert_eq!(world.sh("git show --format= --name-only nightly"), "app/.aidd/features/b/feature.json");
    let report = world.report(&[]);
    assert_eq!((needs(&report).len(), &report["features"][0]["commit"]["size"]["added"]), (0, &json!(1)));
}

#[test]
fn diffs_and_transcripts_are_plain_and_bounded() {
    let world = World::after_a_night(&[]);
    let served = Served::new(&world);
    let (_, diff) = served.get(&format!("/api/diff?of={}", world.sh("git log --format=%H --grep='Feature: login'")));
    assert!(diff.contains(&format!("+{MARKUP}\n")) && !diff.contains("feature.json"), "{diff}");
    assert!(served.get("/api/diff?of=aidd/blocked/billing").1.contains("+half"));
    for wrong in ["--stat", "HEAD:login.txt", "0000000", ""] {
        assert_eq!(served.get(&format!("/api/diff?of={wrong}")).0, 400, "{wrong}");
    }
    world.sh("seq 30000 > long.txt; git add long.txt; git commit -qm Long");
    assert!(served.get("/api/diff?of=main").1.contains("Too long to show"));

    world.sh("cd .aidd/iterations; seq 200000 > 050.log; ln -s ../../login.txt 051.log");
    let excerpt: Value = serde_json::from_str(&served.get("/api/transcript?iteration=50").1).unwrap();
    let text = excerpt["text"].as_str().unwrap();
    assert!(excerpt["skipped"] == true && text.len() <= 256 << 10 && text.ends_with("\n200000\n"));
    assert!(served.get(&format!("/api/transcript?iteration=50&from={}", excerpt["next"])).1.contains(r#""text":"""#));
    assert_eq!(served.get("/api/transcript?iteration=51").0, 404);
}
