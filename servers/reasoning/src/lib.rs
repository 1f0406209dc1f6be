//! mcpvisor's built-in `reasoning` server: a cache of solved problems and a task board, on SQLite
//! or PostgreSQL. This is not a public API.

mod board;
mod cache;
mod db;
mod error;
mod ids;
mod input;
mod matching;
mod ratio;
mod server;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use mcpvisor_kit::LevelFilter;

const USAGE: &str = "\
A cache of solved problems and a task board, as an MCP server on stdio.

Usage: mcpvisor server reasoning

Environment:
  MCPREASONING_PATH  The SQLite file [default: reasoning.db in the server's data folder]
  DATABASE_URL       A postgres:// URL, to share the cache and the board between machines";

/// Runs the server until its input ends. `args` are those after `mcpvisor server reasoning`.
pub fn main(args: Vec<OsString>) -> ExitCode {
    if let Some(arg) = args.first() {
        if arg == "--help" || arg == "-h" {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        eprintln!("error: unexpected argument {arg:?}\n\n{USAGE}");
        return ExitCode::from(2);
    }
    mcpvisor_kit::init_logs(LevelFilter::WARN);
    let location = match db::Location::from_environment() {
        Ok(location) => location,
        Err(problem) => {
            eprintln!("error: {problem}");
            return ExitCode::FAILURE;
        }
    };
    // Held here to the end, because a PostgreSQL connection may not be dropped in async code.
    let database = Arc::new(db::Database::new(location, cache::refresh_index));
    server::open_early(&database);
    mcpvisor_kit::serve(server::Server::new(database.clone()), LevelFilter::WARN)
}
