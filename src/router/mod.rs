//! Who asked what of whom: events in, actions out.

mod events;
mod status;

pub use events::*;
pub use status::*;
