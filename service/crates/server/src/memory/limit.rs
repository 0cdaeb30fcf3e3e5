//! Finds how much memory the process may use.

use std::{fs, path::Path};

use rustix::process::{Resource, getrlimit};

/// The least of the control group's limit, `RLIMIT_DATA` and the machine's memory.
pub(super) fn system_limit() -> usize {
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
