//! The HTTP+SSE transport of 2024-11-05: one stream out, and a POST for each frame in.

use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::Response;

use super::access::Caller;
use super::session::{Session, Transport};
use super::{Refusal, body};

const QUERY: &str = "sessionId=";

pub async fn open(caller: Caller, uri: Uri) -> Result<Response, Refusal> {
    let session = Session::open(caller, Transport::Sse).await?;
    let endpoint = format!("event: endpoint\ndata: {}?{QUERY}{}\n\n", uri.path(), session.id);
    Ok(session.listen()?.stream(endpoint.into()))
}

pub async fn post(caller: Caller, request: Request) -> Result<StatusCode, Refusal> {
    let (head, body) = request.into_parts();
    let mut query = head.uri.query().unwrap_or_default().split('&');
    // This status makes a client that tried Streamable HTTP first fall back to a GET.
    let id = query.find_map(|pair| pair.strip_prefix(QUERY)).ok_or_else(|| {
        let message = "This transport begins with a GET. Streamable HTTP is served at /mcp.";
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message)
    })?;
    let incoming = body::frame(&caller, &head.headers, body).await?;
    caller.front.sessions.find(id, &caller, Transport::Sse)?.submit(incoming).await;
    Ok(StatusCode::ACCEPTED)
}
