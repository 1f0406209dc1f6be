//! What the daemon and a keeper say on the socket that is the keeper's stdin.
//!
//! The daemon sends the server's stdin, the length of a [`Plan`], the plan, and at most one
//! [`Stop`]. The keeper sends [`Report`]s, one a line. Both are always the same build. The plan does
//! not travel in the keeper's arguments or environment, where `pkill -f` and `LD_PRELOAD` would
//! apply to the keeper too.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::container::Container;
use crate::os::sandbox::Confinement;
use crate::problem::Problem;

/// A server's process, with nothing left to look up or expand.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub program: PathBuf,
    /// `argv[0]`, where the program's path says nothing.
    pub title: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub container: Option<Container>,
    pub sandbox: Option<Confinement>,
    /// A folder that the keeper makes for this run, and removes after it.
    pub temp: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Spawned(u32),
    Failed(Problem),
    /// Descendants may still be there until the keeper exits.
    Exited {
        wait_status: i32,
        /// Whether the keeper had sent it a signal.
        was_signalled: bool,
    },
}

/// The step at which a stop begins. The end of the socket stands for `Eof`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    Eof,
    Term,
    Kill,
}

impl Stop {
    pub fn from_byte(byte: u8) -> Self {
        [Self::Term, Self::Kill].into_iter().find(|&it| it as u8 == byte).unwrap_or(Self::Eof)
    }
}

impl Plan {
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        Ok([&json.len().to_ne_bytes()[..], &json].concat())
    }

    pub fn receive(mut socket: &UnixStream) -> io::Result<Self> {
        let mut length = [0; size_of::<usize>()];
        socket.read_exact(&mut length)?;
        let mut json = vec![0; usize::from_ne_bytes(length)];
        socket.read_exact(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// The program in its folder and environment, without arguments.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(&self.env).current_dir(&self.cwd);
        command
    }

    pub fn program_name(&self) -> &str {
        Path::file_name(&self.program).and_then(|name| name.to_str()).unwrap_or_default()
    }
}
