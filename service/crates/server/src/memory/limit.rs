//! Finds how much memory the process may use, and how much of that calls may have.

use std::{fs, path::Path, sync::Arc, time::Duration};

use kempool_settings::Settings;
use rustix::process::{Resource, getrlimit};
use tokio::time::sleep;

use super::Budget;

/// What the process takes with no caller: Python, the code, and the queues of logs and traces.
const PROCESS_BYTES: usize = 96 << 20;
/// What a connection takes outside the budget: its buffers, and its caller's allowance.
const CONNECTION_BYTES: usize = 160 << 10;
/// A container's limit can be changed while it runs.
const POLL: Duration = Duration::from_secs(1);

/// Sets the budget's limit at once, and returns a task that keeps it current.
pub(crate) fn fit_to_limit(
    budget: &Arc<Budget>,
    settings: &Settings,
    has_store: bool,
) -> impl Future<Output = ()> + use<> {
    let cache = usize::from(has_store) * settings.store.cache_bytes;
    let reserved = (settings.limits.connections.saturating_mul(CONNECTION_BYTES))
        .saturating_add(PROCESS_BYTES + cache);
    let (budget, given) = (Arc::clone(budget), settings.limits.memory_bytes);
    let fit = move || budget.set_limit(for_calls(given.unwrap_or_else(system_limit), reserved));
    fit();
    async move {
        loop {
            sleep(POLL).await;
            fit();
        }
    }
}

/// At most a third, since the allocator keeps freed memory for a while. At least a fifth, since a
/// small server seldom has all of its connections open and its cache full.
fn for_calls(memory: usize, reserved: usize) -> usize {
    (memory.saturating_sub(reserved)).clamp(memory / 5, memory / 3)
}

/// The least of the control group's limit, `RLIMIT_DATA` and the machine's memory.
fn system_limit() -> usize {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = [
        cgroup_limit(Path::new("/sys/fs/cgroup"), &groups),
        getrlimit(Resource::Data).current,
        machine_memory(),
    ];
    let least = limits.into_iter().flatten().min();
    (least.and_then(|bytes| bytes.try_into().ok())).unwrap_or(usize::MAX / 2)
}

fn machine_memory() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let total = text.strip_prefix("MemTotal:")?.split_whitespace().next()?;
    total.parse().ok().map(|kibibytes: u64| kibibytes << 10)
}

/// `groups` is the text of `/proc/self/cgroup`. A group's ancestors limit it too, and a container
/// may see its own group as the root.
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let file = match controllers {
            "" => "memory.max",
            _ if controllers.split(',').any(|it| it == "memory") => "memory.limit_in_bytes",
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
        (ancestors.filter_map(|group| read(group)?.trim().parse::<u64>().ok())).min()
    };
    groups.lines().filter_map(of_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Scratch;

    #[test]
    fn the_least_limit_of_a_group_and_its_ancestors_counts_in_both_versions() {
        let root = Scratch::new();
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/server/memory.max", "max\n"),
            ("pod/small/memory.max", "700\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = root.0.join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let limit = |groups| cgroup_limit(&root.0, groups);
        assert_eq!(limit("0::/pod/server\n"), Some(1000));
        assert_eq!(limit("0::/pod/small\n"), Some(700));
        assert_eq!(limit("5:cpu:/pod\n4:memory:/docker/1\n0::/\n"), Some(2000));
        assert_eq!(limit("0::/\n"), None);
    }
}
