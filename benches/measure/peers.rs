//! The peers, which are measured if they are installed.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::site::{Site, own_path};

/// `servers` is an `mcpServers` object. The environment's `BENCH_FASTMCP` is a Python that has it.
pub fn fastmcp(servers: &Value) -> Option<Command> {
    let mut command = Command::new(std::env::var_os("BENCH_FASTMCP")?);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/measure/fastmcp_proxy.py"));
    command.arg(json!({"mcpServers": servers}).to_string());
    command.env("FASTMCP_CHECK_FOR_UPDATES", "off").env("FASTMCP_LOG_ENABLED", "false");
    command.env("FASTMCP_TELEMETRY_MODE", "off");
    Some(command)
}

/// In front of the echo server. The environment's `BENCH_MCP_PROXY` is its binary.
pub struct McpProxy {
    process: Child,
    pub address: String,
}

impl McpProxy {
    pub fn start(site: &Site) -> Option<Self> {
        let binary = std::env::var_os("BENCH_MCP_PROXY")?;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = format!(
            "[proxy]\nname = 'peer'\nseparator = '__'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n\
             [observability]\nlog_level = 'error'\n\
             [[backends]]\nname = 'a'\ntransport = 'stdio'\ncommand = {}\nargs = ['echo']\n",
            json!(own_path())
        );
        std::fs::write(site.path("proxy.toml"), config).unwrap();
        let mut command = Command::new(binary);
        let process = command
            .arg("--config")
            .arg(site.path("proxy.toml"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut proxy = Self { process, address: format!("127.0.0.1:{port}") };
        while TcpStream::connect(&proxy.address).is_err() {
            assert!(proxy.process.try_wait().unwrap().is_none(), "mcp-proxy ended");
            std::thread::sleep(Duration::from_millis(50));
        }
        Some(proxy)
    }
}

impl Drop for McpProxy {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
