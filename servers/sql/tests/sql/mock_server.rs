//! Microsoft's mock TDS server, behind a relay that notes what the client sends.

use std::sync::{Arc, Mutex};

use mssql_mock_tds::{
    ColumnDefinition, ColumnValue, ConnectionStore, MockTdsServer, QueryRegistry, QueryResponse,
    Row, SqlDataType,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

pub const LOOPBACK: &str = "127.0.0.1:0";

const SQL_BATCH: u8 = 1;
const RPC: u8 = 3;
const ATTENTION: u8 = 6;
const LOGIN: u8 = 16;
const PRELOGIN: u8 = 18;
const TLS_RECORDS: std::ops::RangeInclusive<u8> = 20..=23;

pub struct Mock {
    pub port: u16,
    pub logins: Arc<tokio::sync::Mutex<ConnectionStore>>,
    registry: Arc<tokio::sync::Mutex<QueryRegistry>>,
    sent: Arc<Mutex<Vec<String>>>,
    relays: Arc<Mutex<JoinSet<()>>>,
    runtime: Runtime,
}

impl Mock {
    pub fn plain() -> Self {
        Self::start(MockTdsServer::new(LOOPBACK))
    }

    pub fn start(server: impl Future<Output = std::io::Result<MockTdsServer>>) -> Self {
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(server).unwrap();
        let relay = runtime.block_on(TcpListener::bind(LOOPBACK)).unwrap();
        let mock = Self {
            port: relay.local_addr().unwrap().port(),
            logins: server.connection_store(),
            registry: server.query_registry(),
            sent: Arc::default(),
            relays: Arc::default(),
            runtime,
        };
        let (address, sent, relays) = (server.local_addr(), mock.sent.clone(), mock.relays.clone());
        mock.runtime.spawn(server.run());
        mock.runtime.spawn(async move {
            while let Ok((client, _)) = relay.accept().await {
                let server = TcpStream::connect(address).await.unwrap();
                relays.lock().unwrap().spawn(pass_on(client, server, sent.clone()));
            }
        });
        mock
    }

    pub fn connection_string(&self) -> String {
        format!(
            "Server=tcp:127.0.0.1,{};User Id=reader;Password=hunter2;Encrypt=disable",
            self.port
        )
    }

    /// A batch is matched by its whole text, and a parameterised query by a part of it.
    pub fn answer(&self, sql: &str, response: QueryResponse) {
        self.registry.blocking_lock().register(sql, response);
    }

    /// What was sent since the last look: each batch's text, `LOGIN`, `RPC` or `ATTENTION`.
    pub fn take_sent(&self) -> Vec<String> {
        std::mem::take(&mut self.sent.lock().unwrap())
    }

    pub fn has_seen(&self, entry: &str) -> bool {
        self.sent.lock().unwrap().iter().any(|sent| sent == entry)
    }

    pub fn cut_connections(&self) {
        let mut relays = std::mem::take(&mut *self.relays.lock().unwrap());
        self.runtime.block_on(relays.shutdown());
    }
}

async fn pass_on(mut client: TcpStream, mut server: TcpStream, sent: Arc<Mutex<Vec<String>>>) {
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let requests = copy_packets(from_client, to_server, |kind, body| {
        sent.lock().unwrap().extend(match *kind {
            SQL_BATCH => mssql_mock_tds::protocol::parse_sql_batch(body).ok(),
            RPC => Some("RPC".into()),
            ATTENTION => Some("ATTENTION".into()),
            LOGIN => Some("LOGIN".into()),
            _ => None,
        });
    });
    // The mock sends its TLS handshake in result packets, and tiberius takes only pre-login ones.
    let responses = copy_packets(from_server, to_client, |kind, body| {
        if body.first().is_some_and(|first| TLS_RECORDS.contains(first)) {
            *kind = PRELOGIN;
        }
    });
    tokio::select! {
        _ = requests => {}
        _ = responses => {}
    }
}

/// Copies TDS packets by way of `inspect`, and bare bytes once the stream is encrypted.
async fn copy_packets(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    inspect: impl Fn(&mut u8, &[u8]),
) -> std::io::Result<u64> {
    let mut header = [0; 8];
    loop {
        from.read_exact(&mut header).await?;
        if TLS_RECORDS.contains(&header[0]) {
            to.write_all(&header).await?;
            return tokio::io::copy(&mut from, &mut to).await;
        }
        let mut body = vec![0; usize::from(u16::from_be_bytes([header[2], header[3]])) - 8];
        from.read_exact(&mut body).await?;
        inspect(&mut header[0], &body);
        to.write_all(&[&header[..], &body].concat()).await?;
    }
}

/// A result of text columns, from lines with `|` between the values. An empty value is NULL.
pub fn table(header: &str, lines: &[&str]) -> QueryResponse {
    let column = |name| ColumnDefinition::new(name, SqlDataType::NVarCharMax);
    let value = |text: &str| match text {
        "" => ColumnValue::NVarCharMaxNull,
        _ => ColumnValue::NVarCharMax(vec![text.encode_utf16().collect()]),
    };
    let rows = lines.iter().map(|line| Row::new(line.split('|').map(value).collect()));
    QueryResponse::new(header.split('|').map(column).collect(), rows.collect())
}
