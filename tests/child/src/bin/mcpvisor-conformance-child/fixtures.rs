//! The tools, prompts and resources that the scenarios name.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Server, Step, failed, inputs, notify};

/// One red pixel, and one sample of silence.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
const WAV: &str = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQIAAAAAAA==";

const TOOLS: [&str; 11] = [
    "test_simple_text",
    "test_image_content",
    "test_audio_content",
    "test_embedded_resource",
    "test_multiple_content_types",
    "test_error_handling",
    "test_tool_with_logging",
    "test_logging_tool",
    "test_tool_with_progress",
    "test_trigger_tool_change",
    "test_trigger_prompt_change",
];
const PROMPTS: [(&str, &[&str]); 5] = [
    ("test_simple_prompt", &[]),
    ("test_prompt_with_arguments", &["arg1", "arg2"]),
    ("test_prompt_with_embedded_resource", &["resourceUri"]),
    ("test_prompt_with_image", &[]),
    ("test_input_required_result_prompt", &[]),
];
const RESOURCES: [&str; 3] = ["static-text", "static-binary", "watched-resource"];

pub fn step(server: &mut Server, method: &str, params: &Value) -> Step {
    let added = |list| (0..*server.changes.get(list).unwrap_or(&0)).map(|n| format!("added_{n}"));
    let described = |name: &str, mut item: Value| {
        (item["name"], item["description"]) = (name.into(), format!("The fixture {name}.").into());
        item
    };
    Step::Done(match method {
        "tools/list" => {
            let names = TOOLS.iter().chain(&inputs::TOOLS).map(|name| name.to_string());
            let plain = names.chain(added("tools")).map(|name| (name, json!({"type": "object"})));
            let region = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
            let mirrored = ("test_header".into(), json!({"type": "object", "properties": region}));
            let tools =
                plain.chain([mirrored]).map(|it| described(&it.0, json!({"inputSchema": it.1})));
            json!({"tools": tools.collect::<Vec<_>>()})
        }
        "prompts/list" => {
            let prompts = PROMPTS.iter().map(|(name, arguments)| {
                let arguments = arguments.iter().map(|it| described(it, json!({"required": true})));
                described(name, json!({"arguments": arguments.collect::<Vec<_>>()}))
            });
            let added = added("prompts").map(|name| described(&name, json!({})));
            json!({"prompts": prompts.chain(added).collect::<Vec<_>>()})
        }
        "resources/list" => {
            json!({"resources": RESOURCES.map(|it| described(it, json!({"uri": format!("test://{it}")})))})
        }
        "resources/templates/list" => {
            let template = described("data", json!({"uriTemplate": "test://template/{id}/data"}));
            json!({"resourceTemplates": [template]})
        }
        "completion/complete" => {
            json!({"completion": {"values": ["paris", "park"], "hasMore": false}})
        }
        "resources/read" => return read(server, params["uri"].as_str().unwrap_or_default()),
        "prompts/get" => return prompt(server, params),
        "tools/call" => return call(server, params),
        _ => return failed(-32601, "Method not found", json!({})),
    })
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image() -> Value {
    json!({"type": "image", "data": PNG, "mimeType": "image/png"})
}

fn embedded(uri: &str, text: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": text}})
}

pub fn messages(contents: &[Value]) -> Value {
    let messages = contents.iter().map(|content| json!({"role": "user", "content": content}));
    json!({"messages": messages.collect::<Vec<_>>()})
}

fn call(server: &mut Server, params: &Value) -> Step {
    let in_steps = |report: &dyn Fn(u64)| {
        for step in 0..3 {
            report(step);
            std::thread::sleep(Duration::from_millis(50));
        }
        json!([text("Done.")])
    };
    let token = &params["_meta"]["progressToken"];
    let content = match params["name"].as_str().unwrap_or_default() {
        "test_simple_text" | "test_header" => json!([text("Plain text.")]),
        "test_image_content" => json!([image()]),
        "test_audio_content" => json!([{"type": "audio", "data": WAV, "mimeType": "audio/wav"}]),
        "test_embedded_resource" => json!([embedded("test://embedded-resource", "Embedded text.")]),
        "test_multiple_content_types" => {
            json!([
                text("Three kinds:"),
                image(),
                embedded("test://mixed-content-resource", "More.")
            ])
        }
        "test_error_handling" => {
            return Step::Done(json!({"isError": true, "content": [text("It always fails.")]}));
        }
        "test_tool_with_logging" | "test_logging_tool" => {
            in_steps(&|step| server.log(params, &format!("Step {step}")))
        }
        "test_tool_with_progress" => in_steps(&|step| {
            if !token.is_null() {
                notify(
                    "progress",
                    json!({"progressToken": token, "progress": 50 * step, "total": 100}),
                );
            }
        }),
        name @ ("test_trigger_tool_change" | "test_trigger_prompt_change") => {
            server.change(if name.contains("tool") { "tools" } else { "prompts" });
            json!([text("Changed.")])
        }
        _ => return inputs::step(server, params),
    };
    Step::Done(json!({"content": content}))
}

fn prompt(server: &Server, params: &Value) -> Step {
    let argument = |name| params["arguments"][name].as_str().unwrap_or_default();
    Step::Done(messages(&match params["name"].as_str().unwrap_or_default() {
        "test_simple_prompt" => vec![text("A plain prompt.")],
        "test_prompt_with_arguments" => {
            vec![text(&format!("arg1='{}', arg2='{}'", argument("arg1"), argument("arg2")))]
        }
        "test_prompt_with_embedded_resource" => {
            vec![embedded(argument("resourceUri"), "Embedded text."), text("Read it.")]
        }
        "test_prompt_with_image" => vec![image(), text("Look at it.")],
        _ => return inputs::step(server, params),
    }))
}

fn read(server: &Server, uri: &str) -> Step {
    let id = uri.strip_prefix("test://template/").and_then(|rest| rest.strip_suffix("/data"));
    let (kind, key, value) = match (uri, id) {
        ("test://static-text" | "test://watched-resource", _) => {
            ("text/plain", "text", "Text.".into())
        }
        ("test://static-binary", _) => ("image/png", "blob", PNG.into()),
        (_, Some(id)) => ("application/json", "text", json!({"id": id}).to_string()),
        _ => {
            let code = if server.is_stateless { -32602 } else { -32002 };
            return failed(code, "Resource not found", json!({"uri": uri}));
        }
    };
    Step::Done(json!({"contents": [{"uri": uri, "mimeType": kind, key: value}]}))
}
