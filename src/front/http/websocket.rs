//! WebSocket: one client for each connection, one frame in each message.

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;

use super::access::Caller;
use super::reply::{self, KEEP_ALIVE};
use crate::wire::Incoming;

const READ_BUFFER: usize = 16 * 1024;

pub async fn open(caller: Caller, upgrade: WebSocketUpgrade) -> Response {
    let limit = caller.front.hub.settings().config.limits.max_frame;
    upgrade
        .protocols(["mcp"])
        .read_buffer_size(READ_BUFFER)
        .max_frame_size(limit)
        .max_message_size(limit)
        .on_upgrade(|socket| converse(caller, socket))
}

async fn converse(caller: Caller, socket: WebSocket) {
    let (connection, mut inbox) = caller.front.hub.connect(caller.peer(None, false)).await;
    let (mut sink, mut source) = socket.split();
    let read_all = async {
        // A peer that is alive answers the pings.
        while let Ok(Some(message)) = timeout(4 * KEEP_ALIVE, source.next()).await {
            match message {
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                    connection.submit(Incoming::parse(message.into_data().into())).await;
                }
                Ok(_) => {}
                Err(_) => {
                    return (close_code::POLICY, "a message is malformed or past limits.max_frame");
                }
            }
        }
        (close_code::NORMAL, "")
    };
    let write_all = async {
        let mut pings = tokio::time::interval(KEEP_ALIVE);
        pings.reset();
        loop {
            let message = tokio::select! {
                delivery = inbox.recv() => Message::Text(reply::bytes(delivery?).try_into().ok()?),
                _ = pings.tick() => Message::Ping(Bytes::new()),
            };
            // The socket buffers a copy, so this one keeps the charge until it is written.
            if sink.send(message.clone()).await.is_err() {
                return Some(());
            }
        }
    };
    let (code, reason) = tokio::select! {
        biased;
        () = caller.dismissed() => (close_code::POLICY, "the token or the listener is gone"),
        _ = write_all => (close_code::AWAY, "the daemon ended the connection"),
        farewell = read_all => farewell,
    };
    drop((connection, inbox));
    let farewell = Message::Close(Some(CloseFrame { code, reason: reason.into() }));
    // If the peer closed first, sending fails, and closing writes the answer that it is owed.
    let _ = timeout(KEEP_ALIVE, async { (sink.send(farewell).await, sink.close().await) }).await;
}
