//! Running as a systemd service.

mod notify;

pub use notify::{report, stderr_is_journal};
