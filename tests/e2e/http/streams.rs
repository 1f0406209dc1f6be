//! HTTP+SSE and WebSocket.

use super::*;

#[tokio::test]
async fn the_older_transport_answers_on_its_stream_and_ends_with_it() {
    let site = Site::new(OPEN);
    assert_eq!(status(site.post("/sse", &initialize("2024-11-05"))).await, 405);
    let mut events = Events::of(site.to(Method::GET, "/sse/servers/a")).await;
    let endpoint = events.data().await.unwrap();
    assert_eq!(status(site.post(&endpoint, &initialize("2024-11-05"))).await, 202);
    assert_eq!(events.next().await["result"]["protocolVersion"], "2024-11-05");
    assert_eq!(status(site.post(&endpoint, &call(1, "echo", json!({"a": "\n"})))).await, 202);
    assert_eq!(text(&events.until(|it| it["id"] == 1).await), r#"{"a":"\n"}"#);

    assert_eq!(status(site.post(&endpoint, &call(2, "hang", json!({})))).await, 202);
    site.until_child_sees("\"hang\"").await;
    drop(events);
    site.until_child_sees("notifications/cancelled").await;
    assert_eq!(status(site.post(&endpoint, &ping())).await, 404);
}

#[tokio::test]
async fn a_websocket_carries_a_frame_in_each_message() {
    let site = Site::new(OPEN);
    let mut socket = site.websocket("/ws", &[]).unwrap();
    assert_eq!(socket.ask(initialize("2025-11-25"))["result"]["protocolVersion"], "2025-11-25");
    assert_eq!(socket.ask("{broken")["error"]["code"], -32700);
    assert_eq!(
        text(&socket.ask(format!("{:#}", call(1, "a__big", json!({"bytes": 1 << 20}))))).len(),
        1 << 20
    );

    socket.0.send(call(2, "a__hang", json!({})).to_string().into()).unwrap();
    site.until_child_sees("\"hang\"").await;
    socket.0.close(None).unwrap();
    let farewell = std::iter::repeat_with(|| socket.0.read()).find_map(Result::err).unwrap();
    assert!(matches!(farewell, tungstenite::Error::ConnectionClosed), "{farewell}");
    site.until_child_sees("notifications/cancelled").await;
}
