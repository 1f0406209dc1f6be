//! A scriptable MCP server on stdio that misbehaves on request. Each call runs on its own thread.
//!
//! # Options
//!
//! They come from the arguments, from `TEST_CHILD` (split at spaces) and from `--script=FILE` (one
//! a line, read at each start, so a test can change the child without changing its definition).
//! Arguments that do not start with `--` are only reported by `args`.
//!
//! | Option | Effect |
//! |---|---|
//! | `--starts=FILE` | appends its pid as a line at each start |
//! | `--journal=FILE` | appends every line that it receives |
//! | `--name=N`, `--version=V` | its `serverInfo` |
//! | `--protocol=REVISION` | answers the handshake with it, not with the one asked for |
//! | `--capabilities=JSON`, `--instructions=TEXT` | for the handshake |
//! | `--tools=A,B` | lists only these; a name that is not in the table below echoes |
//! | `--tools-file=FILE` | lists this JSON array, read at each `tools/list` |
//! | `--many-tools=N` | lists `tool_0` and so on |
//! | `--page=N`, `--page-forever` | pages its list |
//! | `--reply=METHOD=JSON`, `--error=METHOD=JSON` | a fixed result or error; both repeat |
//! | `--ignore=METHOD` | never answers it, such as `initialize` or `ping`; repeats |
//! | `--wrong-id=METHOD`, `--twice=METHOD` | answers it with another id, or twice |
//! | `--exit-on=METHOD`, `--exit-after=METHOD` | exits with 3 before or after answering it |
//! | `--deaf-after=METHOD` | stops reading stdin after it |
//! | `--exit=STATUS` | exits at once |
//! | `--stderr=TEXT` | writes this line to stderr at its start |
//! | `--start-gate=FILE` | reads nothing until the file exists |
//! | `--noise` | a banner, a blank line, broken JSON and invalid UTF-8 before every frame |
//! | `--stubborn` | ignores EOF and SIGTERM |
//! | `--detach=FILE` | detaches a stubborn grandchild that holds its pipes, and appends its pid |
//! | `--events=FILE` | appends `eof` and `term` as they come |
//!
//! Any other method, `server/discover` included, gets error -32601.
//!
//! # Tools
//!
//! Every tool first waits for the file `gate`, if it is given that argument. A cancelled call is
//! still answered.
//!
//! | Tool | Arguments | Effect or text |
//! |---|---|---|
//! | `echo` | any | the arguments, byte for byte |
//! | `frame` | | the whole request, byte for byte |
//! | `result`, `error` | `json` | the text `json` as the raw result, or as the raw error |
//! | `fail` | | a result with `isError` |
//! | `pid`, `cwd`, `args` | | its own; `args` is a JSON array |
//! | `env` | `name`? | that variable, or a JSON object of all |
//! | `sleep` | `ms` | `slept` |
//! | `hang` | | never answers |
//! | `crash` | `stderr`?, `status`? (3), `signal`? | writes the line and ends |
//! | `big` | `bytes` | so many `x` |
//! | `progress` | `steps`? (3), `ms`? | notifies, with `ms` before each step |
//! | `log` | `text`, `level`? | sends `notifications/message` |
//! | `stderr` | `text` | writes the line |
//! | `set_tools` | `tools` (names or objects), `quiet`? | changes its list and announces that |
//! | `send` | `line` | writes the raw line to stdout |
//! | `ask` | `method`, `params`? | sends its client a request; the raw reply |
//! | `flood` | `what` (`stderr`, `stderr_line`, `notifications`, `line`), `bytes`? | endless without `bytes` |
//! | `close_stdout`, `freeze` | | closes only stdout; stops itself with SIGSTOP |
//! | `detach` | `bytes`? | the pid of a detached, stubborn grandchild that holds so much memory |
//! | `allocate` | `bytes` | holds so much memory |
//! | `run` | `command` (an array) | runs it; its stdout and stderr, trimmed |
#![allow(clippy::unwrap_used)]

mod options;
mod server;
mod tools;

use std::fs::OpenOptions;
use std::io::{BufRead, Write};
use std::path::Path;
use std::process::{Command, Stdio, exit};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use options::Options;
use server::Server;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

/// Whatever waits "for ever" gives up after this, so that a failed test leaves nothing behind.
const FOR_EVER: Duration = Duration::from_secs(600);

fn main() {
    if let [_, role, bytes] = &std::env::args().collect::<Vec<_>>()[..] {
        match role.as_str() {
            "detach-parent" => return detach_parent(bytes),
            "detach-grandchild" => grandchild(bytes),
            _ => {}
        }
    }
    let options = Arc::new(Options::read());
    watch_term(options.clone());
    if let Some(file) = options.get("detach") {
        append(file, detach(0).as_bytes());
    }
    if let Some(file) = options.get("starts") {
        append(file, std::process::id().to_string().as_bytes());
    }
    options.all("stderr").for_each(|line| eprintln!("{line}"));
    if let Some(status) = options.number("exit") {
        exit(status as i32);
    }
    options.get("start-gate").into_iter().for_each(wait_for_file);

    let server = Arc::new(Server::new(options.clone()));
    for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
        if let Some(file) = options.get("journal") {
            append(file, &line);
        }
        server.receive(String::from_utf8_lossy(&line).into_owned());
    }
    options.get("events").into_iter().for_each(|file| append(file, b"eof"));
    if options.has("stubborn") {
        hang();
    }
}

fn watch_term(options: Arc<Options>) {
    if !options.has("stubborn") && !options.has("events") {
        return;
    }
    let mut signals = Signals::new([SIGTERM]).unwrap();
    thread::spawn(move || {
        for signal in &mut signals {
            options.get("events").into_iter().for_each(|file| append(file, b"term"));
            if !options.has("stubborn") {
                signal_hook::low_level::emulate_default_handler(signal).unwrap();
            }
        }
    });
}

/// Starts a process in a session of its own whose parent is gone, and returns its pid.
fn detach(bytes: u64) -> String {
    // The pid comes back on stdin's descriptor, so that the grandchild keeps stdout and stderr.
    let (pids, writer) = std::io::pipe().unwrap();
    let mut parent = Command::new(std::env::current_exe().unwrap());
    parent.args(["detach-parent", &bytes.to_string()]).stdin(writer).status().unwrap();
    drop(parent);
    std::io::BufReader::new(pids).lines().next().unwrap().unwrap()
}

#[expect(clippy::zombie_processes, reason = "the orphan is the point")]
fn detach_parent(bytes: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["detach-grandchild", bytes]).stdin(Stdio::inherit()).spawn().unwrap();
}

fn grandchild(bytes: &str) -> ! {
    rustix::process::setsid().unwrap();
    let _ignored = Signals::new([SIGTERM]).unwrap();
    allocate(bytes.parse().unwrap());
    rustix::io::write(std::io::stdin(), format!("{}\n", std::process::id()).as_bytes()).unwrap();
    hang()
}

fn allocate(bytes: u64) {
    std::hint::black_box(vec![1u8; bytes as usize].leak());
}

fn hang() -> ! {
    thread::sleep(FOR_EVER);
    exit(9)
}

/// One write, so that lines from several processes never mix.
fn append(file: &str, line: &[u8]) {
    let mut file = OpenOptions::new().create(true).append(true).open(file).unwrap();
    file.write_all(&[line, b"\n"].concat()).unwrap();
}

fn wait_for_file(file: &str) {
    let began = std::time::Instant::now();
    while !Path::new(file).exists() && began.elapsed() < FOR_EVER {
        thread::sleep(Duration::from_millis(5));
    }
}
