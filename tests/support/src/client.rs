//! A blocking MCP client over a child's stdin and stdout.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{PATIENCE, wait_until};

/// A running server. Dropping the client kills it.
pub struct Client {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    unclaimed: VecDeque<Value>,
    stderr: NamedTempFile,
    last_id: u64,
    /// The result of `initialize`.
    pub handshake: Value,
}

/// The outcome of `tools/call`.
#[derive(Debug, Clone)]
pub struct ToolResult {
    pub is_error: bool,
    /// All text blocks, joined by newlines.
    pub text: String,
    /// `structuredContent`, or null.
    pub structured: Value,
}

impl ToolResult {
    /// Reads a whole JSON-RPC response, and panics if it is a protocol error.
    pub fn from_response(response: &Value) -> Self {
        let result = &response["result"];
        let blocks = result["content"].as_array();
        let blocks = blocks.unwrap_or_else(|| panic!("not a tool result: {response}"));
        let texts: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        Self {
            is_error: result["isError"] == true,
            text: texts.join("\n"),
            structured: result["structuredContent"].clone(),
        }
    }
}

impl Client {
    /// Starts `command` and shakes hands.
    pub fn start(command: &mut Command) -> Self {
        let mut client = Self::spawn(command);
        client.initialize("2025-11-25", json!({}));
        client
    }

    /// Starts `command` and says nothing yet.
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().expect("a file for stderr");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().expect("a second handle"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout = BufReader::new(child.stdout.take().expect("piped stdout"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self {
            stdin: child.stdin.take(),
            child,
            lines,
            unclaimed: VecDeque::new(),
            stderr,
            last_id: 0,
            handshake: Value::Null,
        }
    }

    /// Shakes hands, and keeps the result in `handshake`.
    pub fn initialize(&mut self, revision: &str, capabilities: Value) {
        let hello = json!({
            "protocolVersion": revision,
            "capabilities": capabilities,
            "clientInfo": {"name": "test", "version": "0"},
        });
        self.handshake = self.request("initialize", hello);
        self.notify("notifications/initialized", json!({}));
    }

    /// The names in `tools/list`, in its order.
    pub fn tool_names(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        let tools = listed["tools"].as_array().expect("a list of tools");
        tools.iter().map(|tool| tool["name"].as_str().expect("a name").into()).collect()
    }

    /// Calls a tool and waits for its result.
    pub fn call(&mut self, tool: &str, arguments: Value) -> ToolResult {
        let id = self.send("tools/call", json!({"name": tool, "arguments": arguments}));
        ToolResult::from_response(&self.response(id))
    }

    /// Sends a request and returns its `result`. A protocol error panics.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response(id);
        assert!(response.get("error").is_none(), "{method} failed: {response}");
        response["result"].take()
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.write(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Waits for the whole response to request `id`.
    pub fn response(&mut self, id: u64) -> Value {
        self.message(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Waits for the first message that `wanted` accepts. The others are kept for later.
    pub fn message(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let waiting = self.unclaimed.iter().position(&wanted);
        if let Some(message) = waiting.and_then(|index| self.unclaimed.remove(index)) {
            return message;
        }
        loop {
            let message = parse(&self.line());
            if wanted(&message) {
                return message;
            }
            self.unclaimed.push_back(message);
        }
    }

    /// Waits for the first notification or request of this method.
    pub fn notification(&mut self, method: &str) -> Value {
        self.message(|message| message["method"] == method)
    }

    /// Waits for the next line that has not been read yet, exactly as it was written.
    pub fn line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap_or_else(|error| {
            panic!("no message from the server ({error}); stderr:\n{}", self.stderr())
        })
    }

    /// Takes the messages that were passed over while waiting for others.
    pub fn passed_over(&mut self) -> Vec<Value> {
        self.unclaimed.drain(..).collect()
    }

    /// Closes the server's stdin, waits for it to exit, and returns every unclaimed message.
    pub fn finish(&mut self) -> Vec<Value> {
        self.close();
        let mut messages = self.passed_over();
        messages.extend(self.lines.iter().map(|line| parse(&line)));
        messages
    }

    /// All that the server has written to stderr so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.stderr.path()).unwrap_or_default()).into()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Closes the server's stdin and waits for it to exit.
    pub fn close(&mut self) -> ExitStatus {
        self.stdin = None;
        wait_until("the server exits", || !matches!(self.child.try_wait(), Ok(None)));
        self.child.wait().expect("an exit status")
    }

    /// Writes any JSON value as one line.
    pub fn write(&mut self, message: &Value) {
        self.write_raw(format!("{message}\n"));
    }

    /// Writes these bytes, and no line feed of its own.
    pub fn write_raw(&mut self, bytes: impl AsRef<[u8]>) {
        let stdin = self.stdin.as_mut().expect("stdin is open");
        if let Err(error) = stdin.write_all(bytes.as_ref()) {
            panic!("cannot write to the server ({error}); stderr:\n{}", self.stderr());
        }
    }
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line)
        .unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {line}"))
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
