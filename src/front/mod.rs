//! How clients come in.

pub mod socket;
