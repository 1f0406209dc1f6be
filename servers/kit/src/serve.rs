//! Runs a server on standard input and output.

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{ToolError, transport};

/// How long abandoned work on other threads may delay the exit.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(200);

/// What the server says of itself, as `mcpvisor-KIND`.
pub fn server_info(
    kind: &str,
    instructions: &str,
    capabilities: ServerCapabilities,
) -> ServerConfig {
    let identity = Implementation::new(format!("mcpvisor-{kind}"), env!("CARGO_PKG_VERSION"));
    ServerConfig::new(capabilities).with_server_info(identity).with_instructions(instructions)
}

/// Sends logs to stderr. [`serve`] does this too; call it earlier to log while starting up.
pub fn init_logs(level: LevelFilter) {
    // Libraries log whole requests and connection settings at their chattier levels. tiberius logs
    // SQL Server's messages as errors, and they quote queries and values.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::ERROR))
        .with_target("tiberius", LevelFilter::OFF)
        .with_target("mcpvisor", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // An error only means that logging is set up already.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}

/// Serves one client of any protocol revision, on a single-threaded runtime, until the input ends
/// and the requests already read are answered.
pub fn serve(server: impl ServerHandler, log_level: LevelFilter) -> ExitCode {
    init_logs(log_level);
    match run(server) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(server: impl ServerHandler) -> Result<(), Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match server.serve(transport::stdio()).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    });
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    outcome
}

/// Runs slow synchronous work on another thread, so that the server goes on answering. A panic in
/// it fails only this call.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    tokio::task::spawn_blocking(work).await.map_err(ToolError::internal)?
}
