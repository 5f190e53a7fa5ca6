//! Timing and watching a process.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The milliseconds that a command takes. It must succeed.
pub fn time(command: &mut Command) -> f64 {
    let started = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{output:?}");
    started.elapsed().as_secs_f64() * 1000.0
}

/// The median of `runs` runs, after one to warm up.
pub fn typical(runs: usize, command: &mut Command) -> f64 {
    time(command);
    median((0..runs).map(|_| time(command)))
}

/// A process at one moment.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub resident_mib: f64,
    pub peak_mib: f64,
    pub descriptors: usize,
    pub children: usize,
    pub cpu_ticks: u64,
}

pub fn sample(pid: u32) -> Option<Sample> {
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).ok();
    let (status, stat) = (read("status")?, read("stat")?);
    let mib = |key: &str| Some(status.split_once(key)?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0);
    Some(Sample {
        resident_mib: mib("VmRSS:")?,
        peak_mib: mib("VmHWM:")?,
        descriptors: fs::read_dir(format!("/proc/{pid}/fd")).ok()?.count(),
        children: read(&format!("task/{pid}/children"))?.split_whitespace().count(),
        cpu_ticks: stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).filter_map(|n| n.parse::<u64>().ok()).sum(),
    })
}

/// Runs a command, which must succeed, and samples it twenty times a second. Also returns the seconds it took.
pub fn watch(command: &mut Command) -> (f64, Vec<Sample>) {
    let (started, mut samples) = (Instant::now(), Vec::new());
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        samples.extend(sample(child.id()));
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    (started.elapsed().as_secs_f64(), samples)
}

pub fn peak_mib(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| sample.peak_mib).fold(0.0, f64::max)
}
