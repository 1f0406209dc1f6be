//! Latency and memory over stdio, with 1,000,000 entities. Fails if a target is missed.
//!
//! `cargo bench -p mcpvisor-store`. The data goes under `target/`, so that syncs reach a real disk.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitCode, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ENTITIES: usize = 1_000_000;
const BATCH: usize = 1000;
/// Every fifth entity has an edge.
const EDGE_STEP: usize = 5;
const READS: usize = 5000;
const WRITES: usize = 3000;

/// Has no reader thread, whose hand-over would count towards every call.
struct Server {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Server {
    fn start(folder: &Path) -> Result<Self> {
        let mut child = Command::new(env!("CARGO_BIN_EXE_mcpvisor-store"))
            .env("MCPSTORE_PATH", folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let input = child.stdin.take().ok_or("no stdin")?;
        let output = BufReader::new(child.stdout.take().ok_or("no stdout")?);
        let mut server = Self { child, input, output };
        let client = json!({"name": "bench", "version": "0"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        server.request("initialize", hello)?;
        writeln!(server.input, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)?;
        Ok(server)
    }

    /// The result, and the milliseconds from sending the line to having read the reply's.
    fn request(&mut self, method: &str, params: Value) -> Result<(Value, f64)> {
        let line =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut reply = String::new();
        let started = Instant::now();
        self.input.write_all(line.as_bytes())?;
        self.output.read_line(&mut reply)?;
        let elapsed = milliseconds(started);
        Ok((serde_json::from_str::<Value>(&reply)?["result"].take(), elapsed))
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<(Value, f64)> {
        let (mut result, elapsed) =
            self.request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        if result["structuredContent"]["status"] != "success" {
            return Err(format!("{tool} failed: {result}").into());
        }
        Ok((result["structuredContent"].take(), elapsed))
    }

    fn query(
        &mut self,
        language: &str,
        query: &str,
        parameters: Value,
        rows: usize,
    ) -> Result<f64> {
        let arguments = json!({"query": query, "language": language, "parameters": parameters});
        let (answer, elapsed) = self.call("query", arguments)?;
        if answer["row_count"] != rows {
            return Err(format!("{query} gave {answer}").into());
        }
        Ok(elapsed)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn key(number: usize) -> String {
    format!("user:{number}")
}

fn email(number: usize) -> String {
    format!("{:x}.{number}@example.com", fastrand::Rng::with_seed(number as u64).u32(..))
}

fn user(number: usize) -> Value {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let note: String = (0..80).map(|_| random.alphanumeric()).collect();
    json!({
        "name": format!("User {number}"),
        "email": email(number),
        // 7919 is prime, so every rank occurs once.
        "rank": number * 7919 % ENTITIES,
        "active": random.bool(),
        "tags": ["a", "b"],
        "note": note,
    })
}

fn load(server: &mut Server) -> Result<()> {
    server.call("create_index", json!({"label": "user", "property": "email"}))?;
    let started = Instant::now();
    for first in (0..ENTITIES).step_by(BATCH) {
        let numbers = first..first + BATCH;
        let users = numbers
            .clone()
            .map(|it| json!({"op": "put_entity", "key": key(it), "value": user(it)}));
        let edges = numbers.step_by(EDGE_STEP).map(
            |it| json!({"op": "put_edge", "from": key(it), "type": "FOLLOWS", "to": key(it / 2)}),
        );
        server.call("batch", json!({"operations": users.chain(edges).collect::<Vec<_>>()}))?;
    }
    println!("loading in batches of {BATCH}: {:.1} s", started.elapsed().as_secs_f64());
    let (_, elapsed) = server.call("create_index", json!({"label": "user", "property": "rank"}))?;
    println!("create_index over all: {:.1} s", elapsed / 1000.0);
    Ok(())
}

/// Prints the times and returns their median.
fn report(name: &str, mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    let [median, tail] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("{name}: p50 {median:.3} ms, p99 {tail:.3} ms");
    median
}

fn sample(name: &str, mut call: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    let times = (0..READS).map(|_| call(fastrand::usize(..ENTITIES - 10)));
    Ok(report(name, times.collect::<Result<_>>()?))
}

/// The medians of `put_entity`, a bare synced write and a ping, taken in turn under the same load.
fn writes(server: &mut Server, folder: &Path) -> Result<[f64; 3]> {
    let bare = rocksdb::DB::open_default(folder)?;
    let mut synced = rocksdb::WriteOptions::default();
    synced.set_sync(true);
    let (mut puts, mut bare_puts, mut pings) = (Vec::new(), Vec::new(), Vec::new());
    for number in ENTITIES..ENTITIES + WRITES {
        let (key, value) = (key(number), user(number));
        puts.push(server.call("put_entity", json!({"key": key, "value": value}))?.1);
        let (value, started) = (value.to_string(), Instant::now());
        bare.put_opt(key, value, &synced)?;
        bare_puts.push(milliseconds(started));
        pings.push(server.request("ping", json!({}))?.1);
    }
    Ok([report("put_entity", puts), report("bare synced write", bare_puts), report("ping", pings)])
}

fn main() -> Result<ExitCode> {
    fastrand::seed(1);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut server = Server::start(&folder.path().join("store"))?;
    load(&mut server)?;

    let get = sample("get_entity", |number| {
        let (entity, elapsed) = server.call("get_entity", json!({"key": key(number)}))?;
        if entity["value"] == user(number) { Ok(elapsed) } else { Err("a wrong value".into()) }
    })?;
    let mut targets = vec![("get_entity, ms".to_owned(), get, 0.2)];
    for (language, equality, range) in [
        (
            "cypher",
            "MATCH (u:User {email: $email}) RETURN u.key, u.name",
            "MATCH (u:User) WHERE u.rank >= $low AND u.rank < $low + 10 RETURN u.key, u.name",
        ),
        (
            "sql",
            "SELECT key, name FROM user WHERE email = $email",
            "SELECT key, name FROM user WHERE rank >= $low AND rank < $low + 10",
        ),
    ] {
        for (shape, query, rows) in [("equality", equality, 1), ("range of 10", range, 10)] {
            let name = format!("{language}, indexed {shape}");
            let parameters = |number| json!({"email": email(number), "low": number});
            let median = sample(&name, |it| server.query(language, query, parameters(it), rows))?;
            targets.push((name + ", ms", median, 2.0));
        }
    }
    let [put, bare, ping] = writes(&mut server, &folder.path().join("bare"))?;
    targets.push(("put_entity over a bare write plus a ping".to_owned(), put / (bare + ping), 1.5));
    for (language, query) in [
        ("cypher", "MATCH (u:User) RETURN u.active, count(*)"),
        ("sql", "SELECT active, count(*) FROM user GROUP BY active"),
    ] {
        println!(
            "{language}, grouping all: {:.0} ms",
            server.query(language, query, json!({}), 2)?
        );
    }
    targets.push(("peak resident memory, MB".to_owned(), server.peak_megabytes()?, 300.0));
    println!("on disk: {} bytes", server.call("get_stats", json!({}))?.0["storage_size_bytes"]);
    println!("load average: {}", std::fs::read_to_string("/proc/loadavg")?.trim());

    for (name, measured, limit) in &targets {
        let verdict = if measured < limit { "met" } else { "MISSED" };
        println!("{verdict}: {name}: {measured:.3} against {limit}");
    }
    let all_met = targets.iter().all(|(_, measured, limit)| measured < limit);
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
