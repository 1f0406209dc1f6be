//! The client's ends, without the locks and buffers of the standard library.

use std::io::Write;
use std::os::fd::BorrowedFd;
use std::sync::Once;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::os::pipe;
use crate::problem::Problem;
use crate::text::visible;

pub const STDIN: BorrowedFd = rustix::stdio::stdin();
const STDOUT: BorrowedFd = rustix::stdio::stdout();

/// Writes to stdout. With nobody there the shim exits, and the daemon cancels its calls.
pub fn write(mut bytes: &[u8]) {
    static WIDENED: Once = Once::new();
    if bytes.len() > 4 * pipe::USUAL_SIZE {
        WIDENED.call_once(|| pipe::widen(STDOUT));
    }
    while !bytes.is_empty() {
        match rustix::io::write(STDOUT, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            // The client may have made the descriptor non-blocking for its own sake.
            Err(Errno::AGAIN) => drop(wait_for(STDOUT, PollFlags::OUT, None)),
            Err(Errno::PIPE | Errno::CONNRESET) => std::process::exit(0),
            Err(error) => {
                complain(&Problem::new(format!("cannot write to stdout: {error}")));
                std::process::exit(1)
            }
        }
    }
}

/// Notices a client that has gone even while there is nothing to write to it.
pub fn exit_when_stdout_closes() {
    // Without this thread, the next write notices.
    let _ = std::thread::Builder::new().spawn(|| {
        // Linux reports a hang-up unasked, but macOS watches only for what is asked.
        let mut stdout = [PollFd::from_borrowed_fd(STDOUT, PollFlags::HUP)];
        while poll(&mut stdout, None) == Err(Errno::INTR) {}
        if stdout[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            std::process::exit(0);
        }
    });
}

pub fn complain(problem: &Problem) {
    let _ = writeln!(std::io::stderr(), "mcpvisor: {}", visible(&problem.to_string()));
}

/// Returns false if the time ran out.
pub fn wait_for(descriptor: BorrowedFd, ready: PollFlags, limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    poll(&mut [PollFd::from_borrowed_fd(descriptor, ready)], limit.as_ref()) != Ok(0)
}
