//! Lends connections, replaces dead ones, and ends every call's transaction.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{Session, Target};
use crate::error::{Result, ToolError};

/// Further calls wait, within their timeout.
const MAX_CONNECTIONS: usize = 4;

/// How long a server may take over `BEGIN`, a cancellation or a rollback before it counts as gone.
const HOUSEKEEPING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Pool {
    target: Target,
    call_timeout: Duration,
    idle: Mutex<Vec<Session>>,
    permits: Semaphore,
}

/// A session in an open transaction, to be handed to [`Pool::release`].
pub struct Lease<'a> {
    pub session: Session,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(target: Target, call_timeout: Duration) -> Self {
        let permits = Semaphore::new(MAX_CONNECTIONS);
        Self { target, call_timeout, idle: Mutex::default(), permits }
    }

    pub async fn lease(&self) -> Result<Lease<'_>> {
        let _permit = self.permits.acquire().await.map_err(ToolError::internal)?;
        let used = self.idle.lock().await.pop();
        if let Some(mut session) = used {
            let begun = timeout(HOUSEKEEPING_TIMEOUT, session.begin(self.call_timeout)).await;
            if matches!(begun, Ok(Ok(()))) {
                return Ok(Lease { session, _permit });
            }
            tracing::info!("the connection was lost; connecting again");
            self.idle.lock().await.clear();
        }
        let mut session = self.target.connect().await?;
        session.begin(self.call_timeout).await?;
        Ok(Lease { session, _permit })
    }

    pub async fn release(&self, lease: Option<Lease<'_>>) {
        let Some(mut lease) = lease else { return };
        if timeout(HOUSEKEEPING_TIMEOUT, lease.session.finish()).await == Ok(true) {
            self.idle.lock().await.push(lease.session);
        }
    }
}
