//! The memory limit of Linux control groups, which containers and batch schedulers set.

use std::fs::read_to_string;
use std::path::Path;

/// Returns the bytes that the process can use before it reaches a limit, or `u64::MAX` without one.
pub(crate) fn read_available_bytes() -> u64 {
    let memberships = read_to_string("/proc/self/cgroup").unwrap_or_default();
    find_min_available_bytes(Path::new("/sys/fs/cgroup"), &memberships)
}

/// Returns the minimum over the groups in `memberships` (lines of `id:controllers:path`) and their
/// ancestors, whose limits also apply. A container may mount only its own group, at the root.
fn find_min_available_bytes(mount_point: &Path, memberships: &str) -> u64 {
    let read_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file_names = match controllers {
            "" => ["memory.max", "memory.current", ""],
            "memory" => ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"],
            _ => return None,
        };
        let root = mount_point.join(controllers);
        Path::new(group).ancestors().filter_map(|group| read_group(&root.join(group), file_names)).min()
    };
    memberships.lines().filter_map(read_hierarchy).min().unwrap_or(u64::MAX)
}

/// Returns one group's limit minus its usage. The page cache counts as free: the kernel reclaims it first.
fn read_group(directory: &Path, [limit_file, usage_file, stat_prefix]: [&str; 3]) -> Option<u64> {
    let read_file = |name| read_to_string(directory.join(name)).ok();
    let read_bytes = |name| read_file(name)?.trim().parse::<u64>().ok();
    let (max_bytes, used_bytes) = (read_bytes(limit_file)?, read_bytes(usage_file).unwrap_or(0));
    let parse_cache_bytes = |line: &str| match line.strip_prefix(stat_prefix)?.split_once(' ')? {
        ("active_file" | "inactive_file", bytes) => bytes.parse::<u64>().ok(),
        _ => None,
    };
    let cache_bytes =
        read_file("memory.stat").unwrap_or_default().lines().filter_map(parse_cache_bytes).sum();
    Some(max_bytes.saturating_sub(used_bytes.saturating_sub(cache_bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_available_bytes(memberships: &str, files: &[(&str, &str)]) -> u64 {
        let mount_point = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = mount_point.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        find_min_available_bytes(mount_point.path(), memberships)
    }

    #[test]
    fn version_2_counts_ancestor_limits_and_excludes_page_cache() {
        let files = [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "anon 400\nfile 500\ninactive_file 300\nactive_file 100\n"),
            ("pod/job/memory.max", "max\n"),
        ];
        assert_eq!(compute_available_bytes("0::/pod/job\n", &files), 500);
        assert_eq!(compute_available_bytes("0::/other\n", &files), u64::MAX);
    }

    #[test]
    fn version_1_reads_a_group_mounted_at_the_root() {
        let files = [
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "700\n"),
            ("memory/memory.stat", "inactive_file 5\ntotal_inactive_file 50\n"),
        ];
        assert_eq!(compute_available_bytes("5:cpu:/\n4:memory:/docker/abc\n0::/\n", &files), 350);
    }
}
