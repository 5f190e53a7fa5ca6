//! Reads the process table. Where there is no `/proc`, it finds nothing.

use std::fs;
use std::path::Path;

use nix::unistd::Pid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    /// Whether it has left the session that it was started in, as the shell tools of agent CLIs do.
    pub detached: bool,
    /// CPU time in clock ticks, that of its reaped children included.
    pub ticks: u64,
}

/// Every process below one of `keepers`, parents first.
pub(super) fn descendants(keepers: &[Pid]) -> Vec<Process> {
    let mut found = Vec::new();
    let mut pending: Vec<Pid> = keepers.iter().flat_map(|&keeper| children(keeper)).collect();
    while let Some(pid) = pending.pop() {
        found.extend(describe(pid, keepers));
        pending.extend(children(pid));
    }
    found
}

fn children(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

fn describe(pid: Pid, keepers: &[Pid]) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The fields after the name, from the state on; see proc_pid_stat(5).
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let session = Pid::from_raw(fields.get(3)?.parse().ok()?);
    let ticks = fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    Some(Process { pid, detached: !keepers.contains(&session), ticks })
}

/// Whether a process named `name`, other than aidd's own, has its working directory in `dir` or below.
pub fn is_running_in(name: &str, dir: &Path) -> bool {
    fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()).any(|process| {
        fs::read_to_string(process.join("comm")).is_ok_and(|comm| comm.trim_end() == name)
            && fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(dir))
            && !children(Pid::this()).iter().any(|child| process.ends_with(child.to_string()))
    })
}
