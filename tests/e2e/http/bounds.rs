//! What is refused before it reaches the router.

use super::*;
use crate::harness::{BINARY, assert_contains};

#[tokio::test]
async fn foreign_pages_and_hosts_are_refused_until_they_are_listed() {
    let site = Site::new(OPEN);
    let foreign = [("origin", "https://app.example"), ("host", "mcp.example")];
    for (name, value) in foreign {
        let (code, refusal) = outcome(site.post("/mcp", &ping()).header(name, value)).await;
        assert_eq!(code, 403);
        assert_contains(&refusal.to_string(), &format!("allowed_{name}s"));
        for path in ["/sse", "/healthz"] {
            assert_eq!(status(site.to(Method::GET, path).header(name, value)).await, 403);
        }
        assert_eq!(site.websocket("/ws", &[(name, value)]).err(), Some(403));
    }

    let lists = "allowed_origins = [\"https://app.example\"]\nallowed_hosts = [\"mcp.example\"]\n";
    site.scratch.write_config(&config(&format!("{OPEN}{lists}")));
    site.scratch.reload();
    assert!(site.websocket("/ws", &foreign).is_ok());
    let preflight =
        site.to(Method::OPTIONS, "/mcp").header("access-control-request-headers", "mcp-name");
    for (request, name, part) in [
        (preflight, "access-control-allow-headers", "mcp-name"),
        (site.post("/mcp", &ping()), "access-control-expose-headers", "mcp-session-id"),
    ] {
        let response = request.header("origin", "https://app.example").send().await.unwrap();
        assert!(response.status().is_success());
        assert_eq!(response.headers()["access-control-allow-origin"], "https://app.example");
        assert_contains(response.headers()[name].to_str().unwrap(), part);
    }
}

#[tokio::test]
async fn bad_bodies_are_refused_with_their_cause() {
    let site = Site::new(&format!("{OPEN}[limits]\nmax_frame = \"1MiB\"\n"));
    let repeated =
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","name":"b"}}"#;
    for (body, expected, cause) in [
        (String::new(), 400, "invalid JSON"),
        ("[]".into(), 400, "empty batch"),
        ("[".repeat(100_000), 400, "nested"),
        (repeated.into(), 400, "twice"),
        (" ".repeat(8 << 20), 413, "max_frame"),
    ] {
        let (status, refusal) = outcome(site.to(Method::POST, "/mcp").body(body)).await;
        assert_eq!(status, expected, "{refusal}");
        assert_contains(&refusal.to_string(), cause);
    }
    assert_eq!(
        status(site.to(Method::POST, "/mcp").header("content-type", "text/plain").body("{}")).await,
        415
    );
    assert_contains(&site.raw_post("content-length: 99999999999\r\n\r\n"), "HTTP/1.1 413");
    let endless = format!("transfer-encoding: chunked\r\n\r\nffffff\r\n{}", " ".repeat(2 << 20));
    assert_contains(&site.raw_post(&endless), "HTTP/1.1 413");

    let mut socket = site.websocket("/ws", &[]).unwrap();
    let head_of_2_mib = [0x81, 0xff, 0, 0, 0, 0, 0, 0x20, 0, 0, 1, 2, 3, 4];
    socket.0.get_mut().write_all(&head_of_2_mib).unwrap();
    assert_eq!(socket.close_code(), 1008);
    let large = json!({"text": "x".repeat(1_000_000)});
    assert_eq!(
        text(&reply(site.post("/mcp", &call(1, "b__echo", large.clone()))).await),
        large.to_string()
    );
}

#[tokio::test]
async fn connections_leave_half_of_the_descriptors_to_the_rest() {
    let scratch = Scratch::new(&config(OPEN));
    let limited = ["-c", "ulimit -n 128 && exec \"$0\" daemon", BINARY];
    let daemon = scratch.start_daemon(scratch.program("sh").args(limited));
    let site = Site::of(scratch, daemon);
    let silent: Vec<_> = (0..64).map(|_| site.connect()).collect();
    let mut status_line = [0; 12];
    site.connect().read_exact(&mut status_line).unwrap();
    assert_eq!(&status_line, b"HTTP/1.1 503");
    assert_eq!(site.scratch.client().call("a__echo", json!({})).text, "{}");
    drop(silent);
    let health = || site.to(Method::GET, "/healthz").send();
    until("free place", async || health().await.is_ok_and(|it| it.status() == 200)).await;
}

#[tokio::test]
async fn at_the_limit_the_longest_unused_session_gives_way() {
    let site = Site::new(OPEN);
    let (listening, oldest, next) =
        (site.session().await, site.session().await, site.session().await);
    let _stream = Events::of(listening.to(Method::GET)).await;
    for _ in 3..=1024 {
        reply(site.post("/mcp", &initialize("2025-11-25"))).await;
    }
    for (session, expected) in [(listening, 200), (oldest, 404), (next, 200)] {
        assert_eq!(status(session.post(&ping())).await, expected);
    }
}

#[tokio::test]
async fn clients_that_stall_hold_up_nobody() {
    let site = Site::new(OPEN);
    let big = call(1, "a__big", json!({"bytes": 8 << 20})).to_string();
    let head =
        format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", big.len());
    let _stalled = [&head[..20], &head, &(head.clone() + &big)].map(|sent| {
        let mut stream = site.connect();
        stream.write_all(sent.as_bytes()).unwrap();
        stream
    });
    site.until_child_sees("\"big\"").await;
    assert_eq!(text(&reply(site.post("/mcp", &call(1, "a__echo", json!({})))).await), "{}");
}
