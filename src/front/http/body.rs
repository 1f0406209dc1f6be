//! Reads the frame in a request's body, within bounds of size and time.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use futures_util::StreamExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::Refusal;
use super::access::{self, Caller};
use crate::wire::{Fault, Gauge, Incoming, Skimmer};

/// A body has this long, and a second more for each `SLOWEST` bytes that have come.
const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST: usize = 16 * 1024;
/// A body this short is taken even when the budget is spent, so that small calls go on.
const ALWAYS_TAKEN: usize = 64 * 1024;
/// How long the rest of a refused body is discarded, so that its sender gets to read the refusal.
const LINGER: Duration = Duration::from_secs(5);

/// Never returns `Incoming::Rejected`: that is a refusal.
pub async fn frame(caller: &Caller, headers: &HeaderMap, body: Body) -> Result<Incoming, Refusal> {
    // The second type is what `curl -d` sends unless told otherwise.
    let kinds = ["application/json", "application/x-www-form-urlencoded"];
    if headers.contains_key(header::CONTENT_TYPE)
        && !media_types(headers, header::CONTENT_TYPE)
            .any(|kind| kinds.iter().any(|it| it.eq_ignore_ascii_case(kind)))
    {
        let message = "Send the header `Content-Type: application/json`.";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let hub = &caller.front.hub;
    let limit = hub.settings().config.limits.max_frame;
    let bytes = read(body, limit, hub.budget(), PATIENCE).await?;
    if caller.grant.revoked.is_cancelled() {
        return Err(access::revoked());
    }
    match Incoming::parse(bytes) {
        Incoming::Rejected(rejected) => Err(Refusal::from(&rejected)),
        incoming => Ok(incoming),
    }
}

/// The types that a header lists, without their parameters.
pub fn media_types(headers: &HeaderMap, name: header::HeaderName) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).filter_map(|it| it.split(';').next()).map(str::trim)
}

async fn read(
    body: Body,
    limit: usize,
    budget: &Gauge,
    patience: Duration,
) -> Result<Vec<u8>, Refusal> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut chunks = body.into_data_stream();
    if announced > limit {
        return Err(refuse(Fault::TooLarge { limit }, &[], chunks));
    }
    let (began, mut charge) = (Instant::now(), budget.charge(0));
    let mut bytes = Vec::with_capacity(announced.min(ALWAYS_TAKEN));
    while !chunks.is_end_stream() {
        let earned = Duration::from_secs((bytes.len() / SLOWEST) as u64);
        let deadline = (began + earned).min(Instant::now()) + patience;
        let chunk = match timeout_at(deadline, chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => break,
            Ok(Some(Err(_))) => return Err(Refusal::bad_request("The body broke off.")),
            Err(_) => {
                let message = "The body came too slowly: the least is 16 KiB a second after 30 s.";
                return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message));
            }
        };
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(refuse(Fault::TooLarge { limit }, &bytes, chunks));
        }
        if bytes.len() > ALWAYS_TAKEN && !budget.budget_allows(chunk.len()) {
            return Err(refuse(Fault::OverBudget, &bytes, chunks));
        }
        charge.resize(bytes.len());
    }
    Ok(bytes)
}

fn refuse(fault: Fault, start: &[u8], mut rest: BodyDataStream) -> Refusal {
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = rest.next().await {} }));
    let mut skimmer = Skimmer::default();
    skimmer.feed(&start[..start.len().min(ALWAYS_TAKEN)]);
    Refusal::from(&skimmer.reject(fault))
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;
    use futures_util::stream;

    use super::*;

    async fn refusal(chunk: &'static [u8], pause: Duration, budget: &Gauge) -> StatusCode {
        let endless = stream::repeat(chunk).then(move |chunk| async move {
            tokio::time::sleep(pause).await;
            std::io::Result::Ok(chunk)
        });
        let patience = if pause.is_zero() { PATIENCE } else { 5 * pause };
        let read = read(Body::from_stream(endless), 1 << 20, budget, patience).await;
        read.unwrap_err().into_response().status()
    }

    #[tokio::test]
    async fn a_body_that_trickles_never_ends_or_exceeds_the_budget_is_refused() {
        let (budget, large) = (Gauge::default(), &[b' '; 1 << 15]);
        assert_eq!(refusal(b" ", Duration::from_millis(5), &budget).await, 408);
        assert_eq!(refusal(large, Duration::ZERO, &budget).await, 413);
        assert_eq!(budget.bytes(), 0);
        let _spent = budget.charge(usize::MAX / 2);
        assert_eq!(refusal(large, Duration::ZERO, &budget).await, 503);
    }
}
