//! The dashboard, the chat page and the HTML report in headless Chromium, which can reach nothing but loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::driver::{BUILD, Started};
use crate::report::MARKUP;
use crate::serve::{Served, call};
use crate::support::model::{Model, Reply};
use crate::support::{World, wait_until};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server";

struct Browser {
    driver: Child,
    host: String,
    session: String,
}

impl Browser {
    fn new(world: &World) -> Self {
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env("HOME", &world.scratch).stdout(Stdio::piped());
        let mut driver = driver.spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        let mut browser = Self { driver, host: format!("127.0.0.1:{}", port.unwrap()), session: "/session".into() };
        let mut flags: Vec<_> = FLAGS.split_whitespace().collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, method: &str, path: &str, body: &str) -> (u16, String, String) {
        call(&self.host, &format!("{method} {}{path}", self.session), &format!("Host: {}", self.host), body)
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let (status, _, answer) = self.send("POST", path, &body.to_string());
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
    }

    fn value(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    #[track_caller]
    fn sees(&self, selector: &str, text: &str) {
        let shown = format!("document.querySelector({selector:?})?.innerText.includes({text:?})");
        wait_until(&format!("{selector} shows {text}"), || self.value(&shown) == true);
    }

    /// In one step, since a live page may replace the element at any time.
    #[track_caller]
    fn click(&self, selector: &str) {
        let clicked = format!("(it => it && (it.click(), true))(document.querySelector({selector:?}))");
        wait_until(selector, || self.value(&clicked) == true);
    }

    fn type_in(&self, selector: &str, text: &str) {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/value"), json!({"text": text}));
    }

    /// No markup came alive, nothing was refused or thrown, and the page fits a phone.
    #[track_caller]
    fn is_sound(&self) {
        assert_eq!(self.value("document.images.length"), 0);
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
        let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}));
        assert_eq!(self.value("document.documentElement.scrollWidth <= 360"), true);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.send("DELETE", "", "");
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_report_stands_alone_in_light_and_dark() {
    let world = World::after_a_night(&[]);
    let browser = Browser::new(&world);
    for extra in [0, 495] {
        for number in 0..extra {
            world.simple_feature(&format!("f{number}"), json!({"dependencies": [format!("f{}", number / 2 - 1)]}));
        }
        let file = world.scratch.join(format!("report-{extra}.html"));
        world.write(&file, world.run(&["report", "--format", "html"]).exits(0).stdout);
        browser.post("/url", json!({"url": format!("file://{}", file.display())}));
        browser.sees(".needs", MARKUP);
        for chart in ["Burn-up", "by feature", "Timeline", "Dependencies"] {
            browser.sees(".charts", chart);
        }
        assert_eq!(browser.value("document.querySelectorAll('[id^=feature-]').length"), extra + 5);
        assert_eq!(browser.value("performance.getEntriesByType('resource').length"), 0);
        browser.is_sound();
    }
    let [light, dark] = ["light", "dark"].map(|scheme| {
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": media}));
        browser.value("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(light, dark);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_dashboard_shows_the_past_and_steers_a_run() {
    let world = World::after_a_night(&[]);
    let (served, browser) = (Served::new(&world), Browser::new(&world));
    browser.post("/url", json!({"url": served.url}));
    browser.sees("#needs", MARKUP);
    browser.click("#feature-login summary");
    for (button, text) in [("[data-diff]", format!("+{MARKUP}")), ("[data-transcript]", format!("] {MARKUP}"))] {
        browser.click(&format!("#feature-login {button}"));
        browser.sees("#viewer", &text);
        browser.click("#close");
    }
    browser.click("[data-approve=search]");
    browser.sees("#toast", "Approved search.");
    browser.click("[data-retry=billing]");
    browser.sees("#toast", "Reopened billing.");

    let script = format!(r#"echo one; await more; cat "$SCRATCH/markup"; await finish; {BUILD}"#);
    let run = Started::new(world.agent(&script, &["--jobs", "2"]));
    browser.sees(".job:nth-child(2) pre", "[ASSISTANT] one");
    world.signal("more");
    browser.sees(".job:nth-child(2) pre", &format!("[ASSISTANT] {MARKUP}"));
    browser.type_in("#nudge input", "hello\n");
    browser.sees("#toast", "Passed on");
    browser.is_sound();
    browser.click("#stop");
    browser.sees("#toast", "will stop");
    world.signal("finish");
    browser.sees("#head", "Stopped on request");
    run.wait().exits(0);

    assert_eq!(browser.value("document.getElementById('feature-login').open"), true);
    browser.type_in("#find", "INVOICES");
    wait_until("one feature is left", || browser.value("document.querySelectorAll('#features details').length") == 1);
    browser.click("#report");
    browser.sees("main", "Dependencies");
    browser.is_sound();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_chat_page_streams_stops_and_survives_a_reload() {
    let answer = Reply::text("**Bold** <img src=x> ![](http://127.0.0.1/x)").thinking("Pondering");
    let unfinished = Reply::text("So far, no more.").cut_after(3).then_hang();
    let (world, model) = (World::new(), Model::replies([answer, unfinished, Reply::error(401, "refused")]));
    let (served, browser) = (Served::with_model(&world, &model, &[]), Browser::new(&world));
    browser.post("/url", json!({"url": served.url}));
    browser.click("nav a[href^='/chat']");
    browser.sees("#effort", "xhigh");
    browser.type_in("#model", "claude-opus-5-6");
    browser.type_in("#effort", "high");
    browser.type_in("#text", "One\n");
    browser.sees(".reply footer", "claude-opus-5-6 · 100 tokens in, 10 out · $0.0006 estimated");
    browser.sees(".prose strong", "Bold");
    assert_eq!(model.requests()[0].body["output_config"]["effort"], "high");

    browser.sees("#actions", "Send");
    browser.type_in("#text", "Two\n");
    browser.sees(".draft", "So far");
    browser.click("#stop");
    browser.sees("#log", "Stopped");
    browser.post("/refresh", json!({}));
    ["Pondering", "<img src=x>", "So far"].iter().for_each(|text| browser.sees("#log", text));
    browser.sees("#effort", "xhigh");
    browser.type_in("#text", "Three\n");
    browser.sees(".error", "answered 401");
    let last = model.requests().pop().unwrap();
    assert_eq!((last.prompt().as_str(), last.model()), ("One\nTwo\nThree", "claude-opus-5-6"));
    browser.is_sound();
    browser.click("#fresh:enabled");
    browser.sees("#empty", "no tools");
}
