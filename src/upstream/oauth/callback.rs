//! The listener on loopback that the browser comes back to.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

/// How long the browser has to fetch its last page.
const FAREWELL: Duration = Duration::from_secs(1);

/// A request from the browser, which waits for the text to show.
pub struct Visit {
    pub url: Url,
    pub page: oneshot::Sender<(StatusCode, String)>,
}

pub struct Callback {
    pub visits: mpsc::Receiver<Visit>,
    closing: CancellationToken,
    server: JoinHandle<io::Result<()>>,
}

impl Callback {
    /// Listens at `redirect`, and puts a free port in place of port 0.
    pub async fn open(redirect: &mut Url) -> io::Result<Self> {
        let ip: Option<IpAddr> = match redirect.host() {
            Some(Host::Domain("localhost")) => Some(Ipv4Addr::LOCALHOST.into()),
            Some(Host::Ipv4(ip)) => Some(ip.into()),
            Some(Host::Ipv6(ip)) => Some(ip.into()),
            _ => None,
        };
        let ip = ip.filter(|ip| ip.is_loopback() && redirect.scheme() == "http");
        let ip = ip.ok_or_else(|| io::Error::other("it is not plain HTTP on this machine"))?;
        let listener = TcpListener::bind((ip, redirect.port().unwrap_or(80))).await?;
        let _ = redirect.set_port(Some(listener.local_addr()?.port()));

        let (sender, visits) = mpsc::channel(1);
        let app = axum::Router::new().fallback(receive).with_state((redirect.clone(), sender));
        let closing = CancellationToken::new();
        let server = axum::serve(listener, app);
        let server = server.with_graceful_shutdown(closing.clone().cancelled_owned());
        Ok(Self { visits, closing, server: tokio::spawn(server.into_future()) })
    }

    pub async fn close(self) {
        self.closing.cancel();
        drop(self.visits);
        let _ = tokio::time::timeout(FAREWELL, self.server).await;
    }
}

async fn receive(
    State((mut url, visits)): State<(Url, mpsc::Sender<Visit>)>,
    uri: Uri,
) -> (StatusCode, String) {
    url.set_query(uri.query());
    let (page, shown) = oneshot::channel();
    let _ = visits.send(Visit { url, page }).await;
    shown.await.unwrap_or((StatusCode::NOT_FOUND, "mcpvisor is not waiting for this.".into()))
}
