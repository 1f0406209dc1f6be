//! The threads that queries run on. Further queries wait their turn.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};
use crate::limits::{CONCURRENT_QUERIES, MIB};

/// Holds the deepest query that the limits allow. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 128 * MIB;

/// A runtime only for the sake of its pool, which keeps threads warm and ends idle ones.
static WORKERS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_current_thread()
        .max_blocking_threads(CONCURRENT_QUERIES)
        .thread_stack_size(STACK_BYTES)
        .thread_name("query")
        .build()
});

/// A panic in `work` fails only this call.
pub async fn on_worker<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let workers = WORKERS.as_ref().map_err(Error::internal)?;
    workers.spawn_blocking(work).await.map_err(Error::internal)?
}
