//! The protocol: frames in, replies out.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::exit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::options::Options;
use crate::{hang, tools};

/// The raw JSON of a result, or of an error.
pub type Answer = Result<String, String>;

pub struct Server {
    options: Arc<Options>,
    pub tools: Mutex<Vec<Value>>,
    asked: Mutex<BTreeMap<String, mpsc::Sender<String>>>,
    requests_sent: AtomicU64,
}

/// The raw text of one member of a JSON object.
pub fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    members.get(name).map(|raw| raw.get())
}

pub fn tool_named(name: &str) -> Value {
    let description = format!("The {name} tool.");
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

impl Server {
    pub fn new(options: Arc<Options>) -> Self {
        let tools = match (options.get("tools"), options.number("many-tools")) {
            (_, Some(count)) => (0..count).map(|n| tool_named(&format!("tool_{n}"))).collect(),
            (names, _) => {
                names.unwrap_or(tools::NAMES).split_terminator(',').map(tool_named).collect()
            }
        };
        Self { options, tools: Mutex::new(tools), asked: Mutex::default(), requests_sent: 0.into() }
    }

    pub fn receive(self: &Arc<Self>, frame: String) {
        let id = member(&frame, "id").map(str::to_owned);
        let Some(method) = member(&frame, "method") else {
            if let Some(asker) = id.and_then(|id| self.asked.lock().unwrap().remove(&id)) {
                asker.send(frame).unwrap();
            }
            return;
        };
        let method: String = serde_json::from_str(method).unwrap();
        self.exit_if("exit-on", &method);
        let goes_deaf = self.options.applies("deaf-after", &method);
        match id.filter(|_| !self.options.applies("ignore", &method)) {
            Some(id) if method == "tools/call" => {
                let server = self.clone();
                std::thread::spawn(move || server.reply(&id, &method, &frame));
            }
            Some(id) => self.reply(&id, &method, &frame),
            None => self.exit_if("exit-after", &method),
        }
        if goes_deaf {
            hang();
        }
    }

    fn exit_if(&self, option: &str, method: &str) {
        if self.options.applies(option, method) {
            eprintln!("exiting at {method}");
            exit(3);
        }
    }

    fn reply(&self, id: &str, method: &str, frame: &str) {
        let (key, body) = match self.answer(method, frame) {
            Ok(result) => ("result", result),
            Err(error) => ("error", error),
        };
        let id = if self.options.applies("wrong-id", method) { "987654321" } else { id };
        let reply = format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{body}}}"#);
        self.send(&reply);
        if self.options.applies("twice", method) {
            self.send(&reply);
        }
        self.exit_if("exit-after", method);
    }

    fn answer(&self, method: &str, frame: &str) -> Answer {
        let fixed = |name| self.options.fixed(name, method);
        if let Some(answer) = fixed("reply").map(Ok).or(fixed("error").map(Err)) {
            return answer;
        }
        let params = member(frame, "params").and_then(|it| serde_json::from_str(it).ok());
        let params: Value = params.unwrap_or_default();
        match method {
            "initialize" => Ok(self.handshake(&params).to_string()),
            "ping" | "logging/setLevel" => Ok("{}".into()),
            "tools/list" => Ok(self.page(&params).to_string()),
            "tools/call" => tools::call(self, &params, frame),
            _ => Err(json!({"code": -32601, "message": "Method not found"}).to_string()),
        }
    }

    fn handshake(&self, params: &Value) -> Value {
        let option = |name| self.options.get(name);
        let capabilities =
            option("capabilities").unwrap_or(r#"{"tools":{"listChanged":true},"logging":{}}"#);
        let mut result = json!({
            "protocolVersion": option("protocol").or(params["protocolVersion"].as_str()),
            "capabilities": serde_json::from_str::<Value>(capabilities).unwrap(),
            "serverInfo": {
                "name": option("name").unwrap_or("test-child"),
                "version": option("version").unwrap_or("1.0.0"),
            },
        });
        if let Some(instructions) = option("instructions") {
            result["instructions"] = instructions.into();
        }
        result
    }

    fn page(&self, params: &Value) -> Value {
        let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        if self.options.has("page-forever") {
            let tool = tool_named(&format!("tool_{start}"));
            return json!({"tools": [tool], "nextCursor": (start + 1).to_string()});
        }
        let tools: Vec<Value> = match self.options.get("tools-file") {
            Some(file) => serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap(),
            None => self.tools.lock().unwrap().clone(),
        };
        let end = self.options.number("page").map_or(tools.len(), |it| tools.len().min(start + it));
        let mut page = json!({"tools": tools.get(start..end).unwrap_or_default()});
        if end < tools.len() {
            page["nextCursor"] = end.to_string().into();
        }
        page
    }

    pub fn send(&self, line: &str) {
        let noise: &[u8] = b"Server ready!\n\n{\"jsonrpc\": \"2.0\", broken\n\xff\xfe not UTF-8\n";
        let noise = if self.options.has("noise") { noise } else { b"" };
        let written = std::io::stdout().write_all(&[noise, line.as_bytes(), b"\n"].concat());
        if written.is_err() && !self.options.has("stubborn") {
            exit(0);
        }
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends the client a request, and waits for its reply.
    pub fn ask(&self, method: &Value, params: &Value) -> String {
        let id = self.requests_sent.fetch_add(1, Relaxed);
        let (asker, replies) = mpsc::channel();
        self.asked.lock().unwrap().insert(id.to_string(), asker);
        let params = if params.is_null() { &json!({}) } else { params };
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.send(&request.to_string());
        replies.recv().unwrap()
    }
}
