//! Durations, sizes and rates as people write them.

use std::time::Duration;

/// Longer than anyone means, and short enough to add to any clock.
const LONGEST: f64 = 10.0 * 365.0 * 86_400.0;

/// "90", "1.5s", "15m", "1h30m", "2 days". A bare number is seconds.
pub fn duration(text: &str) -> Option<Duration> {
    let seconds = match text.trim().parse::<f64>() {
        Ok(seconds) => seconds,
        Err(_) => {
            let (mut rest, mut total) = (text.trim(), None);
            while !rest.is_empty() {
                let (number, unit, after) = quantity(rest)?;
                *total.get_or_insert(0.0) += number * seconds_in(&unit)?;
                rest = after;
            }
            total?
        }
    };
    (0.0..=LONGEST).contains(&seconds).then(|| Duration::from_secs_f64(seconds))
}

/// "64MiB", "2 GB", "512k". A bare number is bytes; a bare letter is a power of 1024.
pub fn size(text: &str) -> Option<u64> {
    let (number, unit, rest) = quantity(text.trim())?;
    let power = |letter: &str| ["k", "m", "g", "t"].iter().position(|it| *it == letter);
    let factor = match unit.as_str() {
        "" | "b" => 1.0,
        _ => match unit.split_at(1) {
            (letter, "" | "i" | "ib") => 1024f64.powi(1 + power(letter)? as i32),
            (letter, "b") => 1000f64.powi(1 + power(letter)? as i32),
            _ => return None,
        },
    };
    (rest.is_empty() && number * factor < 1e18).then_some((number * factor) as u64)
}

/// "5/m", "100/hour", "3/10s".
pub fn rate(text: &str) -> Option<(u32, Duration)> {
    let (calls, window) = text.split_once('/')?;
    let window = duration(window).or_else(|| duration(&format!("1{}", window.trim())))?;
    Some((calls.trim().parse().ok()?, window)).filter(|_| !window.is_zero())
}

/// A duration in its largest whole unit, such as "5m" or "1500ms".
pub fn show_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let whole = units.into_iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size));
    let (size, unit) = whole.unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

fn quantity(text: &str) -> Option<(f64, String, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - rest.len()].parse().ok()?;
    let rest = rest.trim_start();
    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    Some((number, rest[..rest.len() - after.len()].to_ascii_lowercase(), after.trim_start()))
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "ms" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        "w" | "week" | "weeks" => 7.0 * 86_400.0,
        _ => return None,
    })
}
