//! The keeper: a server's parent, outside the data path. When the server exits, the daemon asks, or
//! the daemon dies, it ends the server's whole tree.

mod container;
mod protocol;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions, test_kill_process_group, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

pub use container::{Container, is_engine};
pub use protocol::{Plan, Report, Stop};

use crate::os::descriptor::receive_descriptor;
use crate::os::detach::close_on_exec_from;
use crate::os::process::{self, KEEPER_NAME, signal_tree, to_pid};
use crate::os::sandbox::confine;
use crate::problem::{Context, Problem};

/// How long a server has after the end of its stdin, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(1500);
/// What survives SIGKILL for this long is stuck in the kernel, or belongs to another user.
const GIVE_UP: Duration = Duration::from_secs(2);
/// While a tree is being ended, not every change in it raises a signal here.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

/// The arguments only name the server in `ps`.
pub fn main(_args: Vec<OsString>) -> ExitCode {
    match keep() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "mcpvisor keeper, which only the daemon runs: {error}");
            ExitCode::FAILURE
        }
    }
}

fn keep() -> io::Result<()> {
    let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdin = receive_descriptor(&daemon)?;
    // Out of reach of a terminal's Ctrl-C, and of whoever kills the daemon's group.
    let _ = rustix::process::setsid();
    process::set_name(KEEPER_NAME);
    process::adopt_orphans()?;
    close_on_exec_from(3);
    let signals = Signals::catch()?;
    let plan = Plan::receive(&daemon)?;
    let _temp = plan.temp.as_deref().map(RemoveOnDrop);
    let id_file_is_stale = plan.container.as_ref().is_some_and(Container::has_id_file);
    let server = match spawn(&plan, stdin) {
        Ok(server) => server,
        Err(problem) => {
            report(&daemon, &Report::Failed(problem));
            return Ok(());
        }
    };
    report(&daemon, &Report::Spawned(server));
    // The daemon must see the end of the pipe when the server closes it.
    let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdout);

    let mut keeper = Keeper { daemon, signals, server, server_runs: true, has_signalled: false };
    let first_step = keeper.wait_for_stop();
    let began = Instant::now();
    keeper.end_tree(first_step);
    if let Some(container) = plan.container.as_ref().filter(|_| !id_file_is_stale) {
        container.stop(&plan, first_step != Stop::Kill && began.elapsed() < GRACE);
    }
    Ok(())
}

struct RemoveOnDrop<'a>(&'a Path);

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.0);
    }
}

fn spawn(plan: &Plan, stdin: OwnedFd) -> Result<u32, Problem> {
    let mut command = plan.command();
    command.args(&plan.args).stdin(stdin).process_group(0);
    if let Some(title) = &plan.title {
        command.arg0(title);
    }
    if let Some(temp) = &plan.temp {
        fs::create_dir(temp).cannot(format_args!("create {}", temp.display()))?;
    }
    let guard = plan.sandbox.as_ref().map(|it| confine(&mut command, it)).transpose()?;
    let server = command.spawn().map_err(|error| {
        let hint = match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => {
                "The file is there, so its interpreter is not: check its `#!` line, also for a \
                 Windows line ending."
            }
            Some(Errno::NOEXEC) => "It is built for another machine, or is a script without `#!`.",
            Some(Errno::ACCESS) if guard.is_some() => {
                "Add the folder of the command's runtime to `read` in the server's `sandbox`."
            }
            Some(Errno::BUSY | Errno::INVAL | Errno::NOSYS | Errno::PERM) if guard.is_some() => {
                "The sandbox cannot be enforced here, because this system restricts seccomp or \
                 Landlock. Use another, or remove the server's `sandbox`."
            }
            Some(Errno::ACCESS) => "Check the permissions of the command and of its `cwd`.",
            _ => "Check the server's `command`, `args` and `env`.",
        };
        Problem::new(format!("cannot run {}: {error}", plan.program.display())).hint(hint)
    })?;
    if let Some(start_guard) = guard {
        start_guard();
    }
    Ok(server.id())
}

fn report(mut daemon: &UnixStream, report: &Report) {
    let mut line = serde_json::to_vec(report).unwrap_or_default();
    line.push(b'\n');
    // A daemon that has died shows as the end of the socket.
    let _ = daemon.write_all(&line);
}

struct Signals {
    wakeups: UnixStream,
    told_to_end: Arc<AtomicBool>,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        let (wakeups, waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        let told_to_end = Arc::<AtomicBool>::default();
        for signal in [SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT] {
            if signal != SIGCHLD {
                signal_hook::flag::register(signal, told_to_end.clone())?;
            }
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self { wakeups, told_to_end })
    }

    /// Sleeps until a signal, the timeout or input on `socket`, and tells whether there is input.
    fn sleep(&self, socket: Option<&UnixStream>, timeout: Option<Duration>) -> bool {
        let sources = [&self.wakeups].into_iter().chain(socket);
        let mut sources: Vec<_> = sources.map(|it| PollFd::new(it, PollFlags::IN)).collect();
        let _ = poll(&mut sources, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        let _ = (&self.wakeups).read(&mut [0; 64]);
        sources.get(1).is_some_and(|socket| !socket.revents().is_empty())
    }
}

struct Keeper {
    daemon: UnixStream,
    signals: Signals,
    /// The server's pid, which is also its process group.
    server: u32,
    server_runs: bool,
    has_signalled: bool,
}

impl Keeper {
    fn wait_for_stop(&mut self) -> Stop {
        loop {
            self.reap();
            if !self.server_runs || self.signals.told_to_end.load(Relaxed) {
                return Stop::Term;
            }
            if self.signals.sleep(Some(&self.daemon), None) {
                let mut order = [Stop::Eof as u8];
                let _ = self.daemon.read_exact(&mut order);
                return Stop::from_byte(order[0]);
            }
        }
    }

    fn end_tree(&mut self, first_step: Stop) {
        if first_step == Stop::Eof {
            self.wait_until(GRACE, |keeper| keeper.reap() || !keeper.server_runs);
        }
        if first_step <= Stop::Term && !self.reap() {
            // A frozen process handles nothing until it is continued.
            self.signal(&[Signal::TERM, Signal::CONT]);
            self.wait_until(GRACE, Self::reap);
        }
        // Again and again, because a process can fork between being listed and being killed.
        self.wait_until(GIVE_UP, |keeper| {
            let is_gone = keeper.reap();
            if !is_gone {
                keeper.signal(&[Signal::KILL]);
            }
            is_gone
        });
    }

    fn signal(&mut self, signals: &[Signal]) {
        self.has_signalled = true;
        signal_tree(std::process::id(), self.server, signals);
    }

    fn wait_until(&mut self, limit: Duration, mut is_done: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        while !is_done(self) && began.elapsed() < limit {
            self.signals.sleep(None, Some(LOOK_AGAIN));
        }
    }

    /// Collects whoever has exited, and tells whether the whole tree is gone.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if self.server_runs && Some(pid) == to_pid(self.server) => {
                    self.server_runs = false;
                    let (wait_status, was_signalled) = (status.as_raw(), self.has_signalled);
                    report(&self.daemon, &Report::Exited { wait_status, was_signalled });
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return false,
                // Where orphans cannot be adopted, the group may outlive the last child.
                Err(_) => {
                    return to_pid(self.server)
                        .is_none_or(|it| test_kill_process_group(it).is_err());
                }
            }
        }
    }
}
