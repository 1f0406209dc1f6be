//! How clients come in.
