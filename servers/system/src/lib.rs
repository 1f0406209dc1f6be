//! The built-in `system` server: read-only facts about this machine.

mod container;
mod cpu;
mod disks;
mod network;
mod overview;
mod processes;
mod sensors;
mod server;
mod units;

use std::ffi::OsString;
use std::process::ExitCode;

use mcpvisor_kit::{LevelFilter, ToolError};

const USAGE: &str = "\
Serves facts about this machine to an MCP client, on standard input and output.

Usage: mcpvisor server system

Tools: get_system_info, list_processes, get_network_info, get_sensors";

/// Runs the server. `args` are those after `mcpvisor server system`.
pub fn main(args: Vec<OsString>) -> ExitCode {
    match args.first() {
        None => mcpvisor_kit::serve(server::SystemServer::default(), LevelFilter::WARN),
        Some(flag) if flag == "--help" || flag == "-h" => {
            println!("{USAGE}");
            ExitCode::SUCCESS
        }
        Some(other) => {
            eprintln!("error: unexpected argument {other:?}; this server takes none\n\n{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn unavailable(error: sysinfo::Error) -> ToolError {
    ToolError::new(
        "unavailable",
        format!("The operating system did not give these facts: {error}"),
        "If the server runs in a sandbox, let it read /proc and /sys.",
    )
}
