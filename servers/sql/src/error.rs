//! The ways a call can fail, each with what to do about it.

use std::fmt::Display;

pub use mcpvisor_kit::ToolError;

use crate::rows::shorten;

pub type Result<T> = std::result::Result<T, ToolError>;

/// Messages may quote a whole value or query.
const MAX_MESSAGE_CHARS: usize = 1_000;

pub fn rejected(reason: impl Display, hint: impl Into<String>) -> ToolError {
    failure("query_rejected", format!("Query rejected: {reason}."), hint)
}

pub fn database(message: impl Display) -> ToolError {
    let hint = "Correct the query; list_tables and describe_table show the exact names.";
    failure("database_error", format!("Database error: {message}"), hint)
}

/// A lock, a deadlock or a serialization failure. Nothing is retried here: the call's time is the
/// caller's to spend.
pub fn conflict(message: impl Display) -> ToolError {
    let mut error = database(message);
    error.hint = "Another session was in the way; the query may be right. Run it again.".into();
    error
}

pub fn unreachable(reason: impl Display) -> ToolError {
    let hint = "Check MCPSQL_CONNECTION_STRING and that the database is up. \
                The next call connects again.";
    unusable(reason, hint)
}

pub fn unusable(reason: impl Display, hint: &str) -> ToolError {
    failure("connection_failed", format!("Cannot use the database: {reason}"), hint)
}

pub fn failure(code: &'static str, message: String, hint: impl Into<String>) -> ToolError {
    ToolError::new(code, shorten(&message, MAX_MESSAGE_CHARS), hint)
}
