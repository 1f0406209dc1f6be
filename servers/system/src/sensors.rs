//! `get_sensors`.

use schemars::JsonSchema;
use serde::Serialize;
use sysinfo::Components;

use crate::units::round;

const NO_SENSORS: &str =
    "No temperature sensor can be read. Virtual machines and containers usually have none.";

#[derive(Serialize, JsonSchema)]
pub struct Sensors {
    sensors: Vec<Sensor>,
    /// Why the list is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Sensor {
    label: String,
    temperature_celsius: Option<f64>,
    /// The temperature at which the hardware protects itself.
    critical_celsius: Option<f64>,
}

pub fn read() -> Sensors {
    let components = Components::new_with_refreshed_list().ok();
    let mut sensors: Vec<_> = components
        .iter()
        .flatten()
        .map(|component| Sensor {
            label: component.label().to_owned(),
            temperature_celsius: celsius(component.temperature()),
            critical_celsius: celsius(component.critical()),
        })
        .collect();
    sensors.sort_by(|left, right| left.label.cmp(&right.label));
    Sensors { note: sensors.is_empty().then_some(NO_SENSORS), sensors }
}

/// A sensor that fails to answer reads as NaN.
fn celsius(reading: Option<f32>) -> Option<f64> {
    reading.filter(|degrees| degrees.is_finite()).map(|degrees| round(degrees.into(), 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_reading_is_absent_rather_than_zero() {
        assert_eq!([Some(41.3), Some(f32::NAN), None].map(celsius), [Some(41.3), None, None]);
    }
}
