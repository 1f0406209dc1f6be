//! Running as a systemd service.

mod notify;
mod service;
mod units;

pub use notify::{report, stderr_is_journal};
pub use service::{install, is_lingering, uninstall};
pub use units::{installed, serves_another_home};
