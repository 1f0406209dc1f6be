//! Streamable HTTP in the stateless era.

use reqwest::header::HeaderMap;

use super::*;

fn with(request: RequestBuilder, name: &'static str, value: &str) -> RequestBuilder {
    request.headers(HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
}

#[tokio::test]
async fn headers_must_agree_with_the_body() {
    let site = Site::new(OPEN);
    let echo = || site.stateless(call(1, "a__echo", json!({})));
    for request in [
        with(echo(), "mcp-name", "b__echo"),
        with(echo(), "mcp-name", "=?base64?YV9fZWNobw?="),
        with(echo(), "mcp-method", "Tools/Call"),
        with(echo(), "mcp-protocol-version", "2025-11-25"),
        echo().header("mcp-name", "b__echo"),
        site.post("/mcp", &call(1, "a__echo", json!({}))).header("mcp-protocol-version", STATELESS),
    ] {
        let (status, frame) = outcome(request).await;
        assert_eq!(
            (status, &frame["error"]["code"], &frame["id"]),
            (400, &json!(-32020), &json!(1))
        );
    }
    assert!(!site.journal().contains("tools/call"));
    let encoded =
        with(echo(), "mcp-name", "=?base64?YV9fZWNobw==?=").header("mcp-session-id", "ignored");
    assert_eq!(reply(encoded).await["result"]["resultType"], "complete");
}

#[tokio::test]
async fn marked_arguments_must_be_mirrored() {
    let site = Site::new(&format!("{OPEN}[profiles.few]\nmode = 'search'\n"));
    let marked = |kind, name| json!({"type": kind, "x-mcp-header": name});
    let inner = json!({"type": "object", "properties": {"size": marked("integer", "Size")}});
    let properties = json!({"region": marked("string", "Region"), "inner": inner});
    let tools = json!([{"name": "m", "inputSchema": {"type": "object", "properties": properties}}]);
    reply(site.post("/mcp", &call(1, "a__set_tools", json!({"tools": tools})))).await;
    site.until_listed("a__m").await;

    let size = r#"{"inner": {"size": 42.0}}"#;
    for (arguments, header, expected) in [
        (r#"{"region": "eu"}"#, Some(("mcp-param-region", "eu")), 200),
        (r#"{"region": "é"}"#, Some(("mcp-param-region", "=?base64?w6k=?=")), 200),
        (r#"{"region": null}"#, None, 200),
        (size, Some(("mcp-param-size", "42")), 200),
        ("{}", Some(("mcp-param-unknown", "x")), 200),
        (r#"{"region": "eu"}"#, Some(("mcp-param-region", "us")), 400),
        (r#"{"region": "eu"}"#, None, 400),
        (size, Some(("mcp-param-size", "43")), 400),
        ("{}", Some(("mcp-param-region", "eu")), 400),
    ] {
        let request = site.stateless(call(1, "a__m", serde_json::from_str(arguments).unwrap()));
        let request = header.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        assert_eq!(status(request).await, expected, "{arguments} with {header:?}");
    }

    let indirect = call(1, "call_tool", json!({"name": "a__m", "arguments": {"region": "eu"}}));
    assert_eq!(status(site.stateless_at("/mcp/profiles/few", indirect)).await, 200);
}

#[tokio::test]
async fn errors_have_their_statuses() {
    let site = Site::new(OPEN);
    assert_eq!(error(site.stateless(ping())).await, (404, -32601));
    assert_eq!(error(site.stateless(call(1, "nothing", json!({})))).await, (200, -32602));
    let bare = |revision| {
        let list = site.post("/mcp", &request(1, "tools/list", json!({})));
        list.header("mcp-protocol-version", revision).header("mcp-method", "tools/list")
    };
    assert_eq!(error(bare(STATELESS)).await, (400, -32602));
    assert_eq!(error(bare("2099-01-01")).await, (400, -32022));
    assert_eq!(error(bare(STATELESS).json(&json!([ping()]))).await, (400, -32600));
}

#[tokio::test]
async fn hanging_up_cancels_the_call() {
    let site = Site::new(OPEN);
    let hanging = tokio::spawn(site.stateless(call(1, "a__hang", json!({}))).send());
    site.until_child_sees("\"hang\"").await;
    hanging.abort();
    drop(hanging);
    site.until_child_sees("notifications/cancelled").await;
}

#[tokio::test]
async fn a_subscription_is_a_stream_of_changes() {
    let site = Site::new(OPEN);
    site.tool_names("/mcp").await;
    let listen =
        request(5, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut events = Events::of(with(site.stateless(listen), "accept", "*/*")).await;
    assert_eq!(events.next().await["method"], "notifications/subscriptions/acknowledged");
    reply(site.stateless(call(1, "a__set_tools", json!({"tools": []})))).await;
    let change = events.next().await;
    assert_eq!(change["method"], "notifications/tools/list_changed");
    assert_eq!(change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 5);
}
