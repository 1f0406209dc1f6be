//! The limits that control groups (v1 or v2) put on this process. sysinfo knows no CPU limits.
//!
//! Where these files do not exist, as on macOS, there are no limits to report.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use crate::units::{gigabytes, round};

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Container {
    memory_limit_gb: Option<f64>,
    /// What counts against the limit, less the file cache that is dropped first.
    memory_used_gb: Option<f64>,
    cpu_limit_cores: Option<f64>,
}

/// The tightest limits that are below what the machine has. `root` is the file system's root.
pub fn read(root: &Path, machine_bytes: u64, machine_cores: usize) -> Option<Container> {
    let memberships = std::fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let mounts = root.join("sys/fs/cgroup");
    let groups = |controller| groups(&mounts, &memberships, controller);

    let memory = groups("memory")
        .filter_map(|group| Some((memory_limit(&group)?, group)))
        .filter(|(limit, _)| *limit < machine_bytes)
        .min_by_key(|(limit, _)| *limit);
    let cores = groups("cpu")
        .filter_map(|group| cpu_quota(&group))
        .chain(groups("cpuset").filter_map(|group| pinned_cores(&group)))
        .filter(|&cores| cores > 0.0 && cores < machine_cores as f64)
        .min_by(f64::total_cmp);

    (memory.is_some() || cores.is_some()).then(|| Container {
        memory_limit_gb: memory.as_ref().map(|(limit, _)| gigabytes(*limit)),
        memory_used_gb: memory.and_then(|(_, group)| memory_used(&group)).map(gigabytes),
        cpu_limit_cores: cores.map(|cores| round(cores, 3)),
    })
}

/// The folders of this process's group and of every group above it, whose limits apply too. In a
/// container often only the top one exists.
fn groups(mounts: &Path, memberships: &str, controller: &str) -> impl Iterator<Item = PathBuf> {
    memberships
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'))
        .filter(move |(names, _)| names.is_empty() || names.split(',').any(|it| it == controller))
        .flat_map(move |(names, path)| {
            let mount = if names.is_empty() { mounts.to_owned() } else { mounts.join(controller) };
            Path::new(path.trim_start_matches('/')).ancestors().map(move |path| mount.join(path))
        })
}

/// The text of the first of these files that exists: v2's name, then v1's.
fn setting(group: &Path, names: &[&str]) -> Option<String> {
    let text = names.iter().find_map(|name| std::fs::read_to_string(group.join(name)).ok())?;
    Some(text.trim().to_owned())
}

fn memory_limit(group: &Path) -> Option<u64> {
    setting(group, &["memory.max", "memory.limit_in_bytes"])?.parse().ok()
}

fn memory_used(group: &Path) -> Option<u64> {
    let charged: u64 =
        setting(group, &["memory.current", "memory.usage_in_bytes"])?.parse().ok()?;
    let statistics = setting(group, &["memory.stat"]).unwrap_or_default();
    let cache = ["total_inactive_file ", "inactive_file "]
        .iter()
        .find_map(|key| statistics.lines().find_map(|line| line.strip_prefix(key)?.parse().ok()));
    Some(charged.saturating_sub(cache.unwrap_or(0)))
}

fn cpu_quota(group: &Path) -> Option<f64> {
    let quota = setting(group, &["cpu.max", "cpu.cfs_quota_us"])?;
    let period = setting(group, &["cpu.max", "cpu.cfs_period_us"])?;
    let quota: f64 = quota.split(' ').next()?.parse().ok()?;
    Some(quota / period.rsplit(' ').next()?.parse::<f64>().ok()?)
}

/// Counts a list such as `0-3,8`.
fn pinned_cores(group: &Path) -> Option<f64> {
    setting(group, &["cpuset.cpus.effective", "cpuset.effective_cpus"])?
        .split(',')
        .map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(last.parse::<f64>().ok()? - first.parse::<f64>().ok()? + 1.0)
        })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Memory limit, memory used and cores, on a machine with 16 GB and 8 cores.
    fn limits(memberships: &str, files: &[(&str, &str)]) -> Option<[Option<f64>; 3]> {
        let root = tempfile::tempdir().unwrap();
        let write = |path: PathBuf, text: &str| {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
        write(root.path().join("proc/self/cgroup"), memberships);
        for (name, text) in files {
            write(root.path().join("sys/fs/cgroup").join(name), text);
        }
        let found = read(root.path(), 16 << 30, 8)?;
        Some([found.memory_limit_gb, found.memory_used_gb, found.cpu_limit_cores])
    }

    #[test]
    fn the_tightest_v2_limit_of_any_ancestor_applies() {
        let files = [
            ("pod/app/memory.max", "4294967296"),
            ("pod/app/cpu.max", "50000 100000"),
            ("pod/cpu.max", "max 100000"),
            ("pod/memory.max", "2147483648"),
            ("pod/memory.current", "1073741824"),
            ("pod/memory.stat", "anon 1\ninactive_file 268435456"),
        ];
        assert_eq!(limits("0::/pod/app", &files), Some([Some(2.0), Some(0.75), Some(0.5)]));
    }

    #[test]
    fn a_v1_container_sees_its_own_group_at_the_top() {
        let files = [
            ("memory/memory.limit_in_bytes", "536870912"),
            ("memory/memory.usage_in_bytes", "402653184"),
            ("memory/memory.stat", "inactive_file 0\ntotal_inactive_file 134217728"),
            ("cpu/cpu.cfs_quota_us", "150000"),
            ("cpu/cpu.cfs_period_us", "100000"),
        ];
        let memberships = "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n0::/";
        assert_eq!(limits(memberships, &files), Some([Some(0.5), Some(0.25), Some(1.5)]));
    }

    #[test]
    fn pinning_to_some_cores_is_a_limit() {
        let files = [("cpuset.cpus.effective", "0-1,6"), ("memory.max", "max")];
        assert_eq!(limits("0::/", &files), Some([None, None, Some(3.0)]));
    }

    #[test]
    fn the_kernels_ways_of_saying_unlimited_are_no_limits() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("cpu/cpu.cfs_quota_us", "-1"),
            ("cpu/cpu.cfs_period_us", "100000"),
            ("cpuset/cpuset.effective_cpus", "0-7"),
        ];
        assert_eq!(limits("4:memory:/\n3:cpuset:/\n1:cpu:/", &files), None);
    }
}
