//! The daemon's loop: feeds the router, and carries out what it asks.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use crate::config::Settings;
use crate::home::Home;
use crate::hub::{Hub, Input};
use crate::problem::{Problem, Result};
use crate::router::Checked;

pub struct Engine {
    inputs: mpsc::Receiver<Input>,
}

impl Engine {
    pub fn new(_home: Arc<Home>, settings: Arc<Settings>, _exits_when_idle: bool) -> (Self, Hub) {
        let (hub, inputs) = Hub::new(watch::channel(settings).1);
        (Self { inputs }, hub)
    }

    /// Returns after `Stop` or a long idleness, once every child is gone.
    pub async fn run(mut self) {
        while self.inputs.recv().await.is_some() {}
    }
}

/// Starts one server of `settings` without a daemon, reads its lists into the cache, and stops it.
pub fn check_alone(_home: &Home, _settings: Arc<Settings>, _server: &str) -> Result<Checked> {
    Err(Problem::new("the engine is not connected yet"))
}
