//! Counts the bytes that wait in buffers, for each connection and for the whole daemon.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most bytes that all queues and unfinished frames hold together.
const BUDGET: usize = 1 << 30;

/// One connection's bytes. `default()` starts a new budget; `share()` joins it.
#[derive(Debug, Clone, Default)]
pub struct Gauge {
    own: Arc<AtomicUsize>,
    total: Arc<AtomicUsize>,
}

impl Gauge {
    /// An empty gauge that draws on the same budget.
    pub fn share(&self) -> Self {
        Self { own: Arc::default(), total: self.total.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.own.load(Relaxed)
    }

    pub fn budget_allows(&self, more: usize) -> bool {
        self.total.load(Relaxed).saturating_add(more) <= BUDGET
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { gauge: self.clone(), bytes: 0 };
        charge.resize(bytes);
        charge
    }
}

/// Bytes that count against a gauge until this is dropped.
#[derive(Debug)]
pub struct Charge {
    gauge: Gauge,
    bytes: usize,
}

impl Charge {
    pub fn gauge(&self) -> &Gauge {
        &self.gauge
    }

    pub fn resize(&mut self, bytes: usize) {
        // Adding a wrapped difference subtracts.
        let difference = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.gauge.own.fetch_add(difference, Relaxed);
        self.gauge.total.fetch_add(difference, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
