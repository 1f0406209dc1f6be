//! `get_network_info`.

use mcpvisor_kit::ToolError;
use schemars::JsonSchema;
use serde::Serialize;
use sysinfo::{NetworkData, Networks};

use crate::unavailable;

#[derive(Serialize, JsonSchema)]
pub struct Network {
    interfaces: Vec<Interface>,
}

/// The counters are totals since the interface was created.
#[derive(Serialize, JsonSchema)]
struct Interface {
    name: String,
    /// Such as up or down. Loopback and tunnels often say unknown.
    state: String,
    /// With the length of the network's prefix, such as 127.0.0.1/8.
    addresses: Vec<String>,
    mac_address: Option<String>,
    mtu_bytes: u64,
    received_bytes: u64,
    sent_bytes: u64,
    received_packets: u64,
    sent_packets: u64,
    receive_errors: u64,
    send_errors: u64,
}

pub fn read() -> Result<Network, ToolError> {
    let networks = Networks::new_with_refreshed_list().map_err(unavailable)?;
    let mut interfaces: Vec<_> =
        networks.iter().map(|(name, data)| describe(&name.to_string_lossy(), data)).collect();
    interfaces.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(Network { interfaces })
}

fn describe(name: &str, data: &NetworkData) -> Interface {
    let mut addresses = data.ip_networks().to_vec();
    addresses.sort_by_key(|network| network.addr);
    let mac_address = data.mac_address();
    Interface {
        name: name.to_owned(),
        state: data.operational_state().to_string().to_lowercase(),
        addresses: addresses.iter().map(ToString::to_string).collect(),
        mac_address: (!mac_address.is_unspecified()).then(|| mac_address.to_string()),
        mtu_bytes: data.mtu(),
        received_bytes: data.total_received(),
        sent_bytes: data.total_transmitted(),
        received_packets: data.total_packets_received(),
        sent_packets: data.total_packets_transmitted(),
        receive_errors: data.total_errors_on_received(),
        send_errors: data.total_errors_on_transmitted(),
    }
}
