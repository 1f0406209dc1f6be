//! `get_system_info`.

use std::collections::BTreeMap;
use std::path::Path;

use mcpvisor_kit::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sysinfo::System;

use crate::container::{self, Container};
use crate::cpu::{Cpu, CpuMeter};
use crate::disks::{self, Disk, Paths};
use crate::unavailable;
use crate::units::{gigabytes, percent, timestamp};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Mount points, or any absolute paths, to report disk space for: an array, or a
    /// comma-separated string such as "/,/home". By default, every local disk.
    paths: Option<Paths>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    hostname: Option<String>,
    os: OperatingSystem,
    uptime: Uptime,
    cpu: Cpu,
    memory: Memory,
    /// By mount point, or by path as it was asked for.
    disk: BTreeMap<String, Disk>,
    /// The limits of the container or service that the server runs in; null without any.
    container: Option<Container>,
}

#[derive(Serialize, JsonSchema)]
struct OperatingSystem {
    /// Such as linux or macos.
    platform: &'static str,
    name: Option<String>,
    version: Option<String>,
    kernel: Option<String>,
    architecture: String,
}

#[derive(Serialize, JsonSchema)]
struct Uptime {
    seconds: u64,
    booted_at: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Memory {
    total_gb: f64,
    used_gb: f64,
    /// Free, or held by caches that can be dropped.
    available_gb: f64,
    used_percent: f64,
    swap_total_gb: f64,
    swap_used_gb: f64,
}

pub fn read(arguments: Arguments, cpu: &CpuMeter) -> Result<Overview, ToolError> {
    let disk = disks::read(arguments.paths.unwrap_or_default())?;
    let cpu = cpu.read()?;
    let mut system = System::new().map_err(unavailable)?;
    system.refresh_memory();
    Ok(Overview {
        hostname: System::host_name().ok(),
        os: OperatingSystem {
            platform: std::env::consts::OS,
            name: System::name().ok(),
            version: System::os_version().ok(),
            kernel: System::kernel_version().ok(),
            architecture: System::cpu_arch(),
        },
        uptime: Uptime {
            seconds: System::uptime().map_err(unavailable)?,
            booted_at: System::boot_time().ok().and_then(timestamp),
        },
        container: container::read(Path::new("/"), system.total_memory(), cpu.cores),
        cpu,
        memory: Memory {
            total_gb: gigabytes(system.total_memory()),
            used_gb: gigabytes(system.used_memory()),
            available_gb: gigabytes(system.available_memory()),
            used_percent: percent(system.used_memory(), system.total_memory()),
            swap_total_gb: gigabytes(system.total_swap()),
            swap_used_gb: gigabytes(system.used_swap()),
        },
        disk,
    })
}
