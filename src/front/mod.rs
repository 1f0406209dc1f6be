//! How clients come in.

pub mod http;
pub mod socket;
