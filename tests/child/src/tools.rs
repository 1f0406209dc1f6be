//! The tools that main.rs documents.

use std::collections::BTreeMap;
use std::io::{Write, stderr, stdout};
use std::time::Duration;
use std::{env, process, thread};

use serde_json::{Value, json};
use signal_hook::consts::SIGSTOP;
use signal_hook::low_level::raise;

use crate::server::{Answer, Server, member, tool_named};
use crate::{allocate, detach, hang, wait_for_file};

pub const NAMES: &str = "echo,frame,result,error,fail,pid,cwd,args,env,sleep,hang,crash,big,\
    progress,log,stderr,set_tools,send,ask,flood,close_stdout,freeze,detach,allocate,run";

pub fn call(server: &Server, params: &Value, frame: &str) -> Answer {
    let arguments = &params["arguments"];
    arguments["gate"].as_str().into_iter().for_each(wait_for_file);
    let text = |name: &str| arguments[name].as_str().unwrap_or_default().to_owned();
    let number = |name: &str| arguments[name].as_u64();
    let said = match params["name"].as_str().unwrap_or_default() {
        "frame" => frame.into(),
        "result" => return Ok(text("json")),
        "error" => return Err(text("json")),
        "fail" => return Ok(json!({"content": content("failed"), "isError": true}).to_string()),
        "pid" => process::id().to_string(),
        "cwd" => env::current_dir().unwrap().display().to_string(),
        "args" => json!(env::args().skip(1).collect::<Vec<_>>()).to_string(),
        "env" if arguments["name"].is_string() => env::var(text("name")).unwrap_or_default(),
        "env" => json!(env::vars().collect::<BTreeMap<_, _>>()).to_string(),
        "sleep" => {
            pause(arguments);
            "slept".into()
        }
        "hang" => hang(),
        "crash" => {
            arguments["stderr"].as_str().into_iter().for_each(|line| eprintln!("{line}"));
            number("signal").into_iter().for_each(|signal| raise(signal as i32).unwrap());
            process::exit(number("status").unwrap_or(3) as i32)
        }
        "big" => "x".repeat(number("bytes").unwrap() as usize),
        "ask" => server.ask(&arguments["method"], &arguments["params"]),
        "close_stdout" => {
            rustix::stdio::dup2_stdout(std::fs::File::create("/dev/null").unwrap()).unwrap();
            hang()
        }
        "detach" => detach(number("bytes").unwrap_or(0)),
        "run" => run(&arguments["command"]),
        name if act(server, name, params) => "done".into(),
        _ => member(frame, "params").and_then(|it| member(it, "arguments")).unwrap_or("").into(),
    };
    Ok(json!({"content": content(&said)}).to_string())
}

/// The tools that have nothing to say. Returns whether `name` is one of them.
fn act(server: &Server, name: &str, params: &Value) -> bool {
    let arguments = &params["arguments"];
    let text = |name: &str| arguments[name].as_str().unwrap_or_default();
    match name {
        "progress" => progress(server, &params["_meta"]["progressToken"], arguments),
        "log" => log(server, arguments["level"].as_str().unwrap_or("info"), text("text")),
        "stderr" => eprintln!("{}", text("text")),
        "set_tools" => set_tools(server, arguments),
        "send" => server.send(text("line")),
        "flood" => flood(server, text("what"), arguments["bytes"].as_u64().unwrap_or(u64::MAX)),
        "freeze" => raise(SIGSTOP).unwrap(),
        "allocate" => allocate(arguments["bytes"].as_u64().unwrap()),
        _ => return false,
    }
    true
}

fn pause(arguments: &Value) {
    thread::sleep(Duration::from_millis(arguments["ms"].as_u64().unwrap_or(0)));
}

fn progress(server: &Server, token: &Value, arguments: &Value) {
    let total = arguments["steps"].as_u64().unwrap_or(3);
    for step in 1..=total {
        pause(arguments);
        if !token.is_null() {
            let progress = json!({"progressToken": token, "progress": step, "total": total});
            server.notify("notifications/progress", progress);
        }
    }
}

fn run(command: &Value) -> String {
    let mut words = command.as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let output = process::Command::new(words.next().unwrap()).args(words).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().into()
}

fn content(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

fn log(server: &Server, level: &str, text: &str) {
    server.notify("notifications/message", json!({"level": level, "data": text}));
}

fn set_tools(server: &Server, arguments: &Value) {
    let tools = arguments["tools"].as_array().unwrap().iter();
    *server.tools.lock().unwrap() =
        tools.map(|tool| tool.as_str().map_or(tool.clone(), tool_named)).collect();
    if arguments["quiet"] != true {
        server.notify("notifications/tools/list_changed", json!({}));
    }
}

fn flood(server: &Server, what: &str, bytes: u64) {
    let piece = "x".repeat(1023);
    let lines = format!("{}\n", &piece[..63]).repeat(16);
    for _ in 0..bytes.div_ceil(1024) {
        match what {
            "stderr" => stderr().write_all(lines.as_bytes()).unwrap(),
            "stderr_line" => stderr().write_all(piece.as_bytes()).unwrap(),
            "line" => stdout().write_all(piece.as_bytes()).unwrap(),
            _ => log(server, "info", &piece),
        }
    }
    match what {
        "stderr_line" => eprintln!(),
        "line" => server.send(""),
        _ => {}
    }
}
