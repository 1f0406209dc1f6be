//! Who may do what, and what may be shown.

pub mod rate;
pub mod redact;
pub mod tokens;
