//! The daemon's hold on one keeper. Dropping it ends the server's tree, as the daemon's death does.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, Command};

use crate::os::descriptor::send_descriptor;
use crate::os::process::{own_executable, signal_tree};
use crate::problem::{Context, Problem, Result};
use crate::supervisor::keeper::{Plan, Report, Stop};

pub struct Pipes {
    pub stdin: Sender,
    pub stdout: Receiver,
    pub stderr: Receiver,
}

pub struct Keeper {
    process: Child,
    socket: Lines<BufReader<UnixStream>>,
    pub server: u32,
    /// Whether the keeper had sent the server a signal before it ended.
    pub was_signalled: bool,
    /// How the server ended, once that is known.
    cause: Option<String>,
}

impl Keeper {
    /// Returns once the server's own process exists.
    pub async fn start(name: &str, plan: &Plan) -> Result<(Self, Pipes)> {
        let (mut keeper, pipes) =
            Self::spawn(name, plan).await.cannot("start a keeper").map_err(|problem| {
                problem.hint("Check the limits on open files and processes (`ulimit -a`).")
            })?;
        match keeper.next_report().await {
            Some(Report::Spawned(server)) => Ok((Self { server, ..keeper }, pipes)),
            report => {
                let end = keeper.process.wait().await.cannot("wait for the keeper")?;
                Err(match report {
                    Some(Report::Failed(problem)) => problem,
                    _ => Problem::new(format!("its keeper {} at the start", describe(end))),
                })
            }
        }
    }

    async fn spawn(name: &str, plan: &Plan) -> io::Result<(Self, Pipes)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let (their_stdin, stdin) = io::pipe()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let pipes = Pipes {
            stdin: Sender::from_owned_fd(stdin.into())?,
            stdout: Receiver::from_owned_fd(stdout.into())?,
            stderr: Receiver::from_owned_fd(stderr.into())?,
        };
        send_descriptor(&ours, their_stdin.as_fd())?;
        drop(their_stdin);
        ours.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(ours)?;
        let process = Command::new(own_executable()?)
            .arg0("mcpvisor")
            .args(["keeper", name])
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(their_stdout)
            .stderr(their_stderr)
            .spawn()?;
        socket.write_all(&plan.encode()?).await?;
        let socket = BufReader::with_capacity(256, socket).lines();
        Ok((Self { process, socket, server: 0, was_signalled: false, cause: None }, pipes))
    }

    async fn next_report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.socket.next_line().await.ok()??).ok()
    }

    /// Waits for the server's own process to end, and says how it did. Safe to cancel.
    pub async fn server_ended(&mut self) -> String {
        if self.cause.is_none() {
            self.cause = Some(match self.next_report().await {
                Some(Report::Exited { wait_status, was_signalled }) => {
                    self.was_signalled = was_signalled;
                    describe(ExitStatus::from_raw(wait_status))
                }
                _ => match self.process.wait().await {
                    Ok(end) if end.success() => "could not be killed".into(),
                    end => {
                        let end = end.map_or("was lost".into(), describe);
                        self.kill_leftovers();
                        format!("was ended because its keeper {end}")
                    }
                },
            });
        }
        self.cause.clone().unwrap_or_default()
    }

    pub async fn order(&mut self, stop: Stop) {
        // A keeper that has gone needs no order.
        let _ = self.socket.get_mut().write_all(&[stop as u8]).await;
    }

    /// Waits until nothing is left of the server's tree.
    pub async fn tree_ended(&mut self, plan: &Plan) {
        if self.process.wait().await.is_ok_and(|end| end.success()) {
            return;
        }
        self.kill_leftovers();
        if let Some(container) = plan.container.clone() {
            let plan = plan.clone();
            let _ = tokio::task::spawn_blocking(move || container.stop(&plan, false)).await;
        }
    }

    /// Does the work of a keeper that was killed, but for the orphans that only it knew.
    fn kill_leftovers(&self) {
        signal_tree(self.server, self.server, &[Signal::KILL]);
    }
}

/// Completes "the server …".
fn describe(end: ExitStatus) -> String {
    let Some(signal) = end.signal() else {
        return format!("exited with status {}", end.code().unwrap_or_default());
    };
    match signal_hook::low_level::signal_name(signal) {
        Some(name) => format!("was killed by {name}"),
        None => format!("was killed by signal {signal}"),
    }
}
