//! `cargo bench` measures the release binary from outside; `cargo bench -- NAME...` runs some. Linux only.

mod driver;
mod engine;
mod measure;
mod peers;
#[path = "../../tests/it/support/mod.rs"]
#[allow(unused_imports)]
mod support;

const BENCHMARKS: &[(&str, fn())] = &[
    ("engine", engine::turns),
    ("peers", peers::race),
    ("conversation", engine::long_conversation),
    ("search", engine::search),
    ("gap", driver::gap),
    ("parallel", driver::parallel),
    ("backlog", driver::backlog),
    ("repository", driver::large_repository),
    ("flood", driver::flood),
    ("idle", driver::idle),
    ("night", driver::long_night),
];

fn main() {
    let has = |flag| std::env::args().any(|argument| argument == flag);
    // `cargo test --all-targets` runs this too, without the flag.
    if !has("--bench") {
        return;
    }
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string())) {
        if !has("--no-headings") {
            println!("{name}");
        }
        run();
    }
}
