//! Processes through `ps`. A descendant that leaves both its parent and its group is lost.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Nothing names the running program itself, so after an upgrade this is the new one.
pub fn own_executable() -> io::Result<PathBuf> {
    super::start_path()
}

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// A process is named after its file, which is telling enough.
pub fn set_name(_name: &str) {}

struct Row {
    pid: u32,
    parent: u32,
    kibibytes: u32,
}

pub struct Table(Vec<Row>);

impl Table {
    pub fn read() -> Self {
        let mut ps = Command::new("/bin/ps");
        ps.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="]).stdin(Stdio::null());
        let listing = ps.output().map(|output| output.stdout).unwrap_or_default();
        let row = |line: &str| {
            let mut numbers = line.split_whitespace().map_while(|word| word.parse().ok());
            Some(Row { pid: numbers.next()?, parent: numbers.next()?, kibibytes: numbers.next()? })
        };
        Self(String::from_utf8_lossy(&listing).lines().filter_map(row).collect())
    }

    pub fn children(&self, parent: u32) -> Vec<u32> {
        self.0.iter().filter(|row| row.parent == parent).map(|row| row.pid).collect()
    }

    /// Here a keeper adopts nobody, so there is nothing to find below it but the server.
    pub fn keeper_of(&self, _server: u32) -> Option<u32> {
        None
    }

    pub fn memory(&self, pid: u32) -> Option<u64> {
        self.0.iter().find(|row| row.pid == pid).map(|row| u64::from(row.kibibytes) * 1024)
    }
}
