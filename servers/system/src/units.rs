//! Figures in the units that their fields name, without digits that mean nothing.

const MB: f64 = 1024.0 * 1024.0;

pub fn gigabytes(bytes: u64) -> f64 {
    round(bytes as f64 / MB / 1024.0, 3)
}

pub fn megabytes(bytes: u64) -> f64 {
    round(bytes as f64 / MB, 1)
}

pub fn percent(part: u64, whole: u64) -> f64 {
    round(100.0 * part as f64 / whole as f64, 1)
}

/// Zero stands in for a figure that is not finite, which JSON would write as `null`.
pub fn round(figure: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    if figure.is_finite() { (figure * scale).round() / scale } else { 0.0 }
}

/// Seconds since 1970 as an RFC 3339 time in UTC.
pub fn timestamp(seconds: u64) -> Option<String> {
    Some(jiff::Timestamp::from_second(seconds.try_into().ok()?).ok()?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_binary_rounded_and_always_finite() {
        assert_eq!((gigabytes(3 << 29), megabytes(3 << 19)), (1.5, 1.5));
        assert_eq!((percent(1, 3), percent(0, 0)), (33.3, 0.0));
        assert_eq!(timestamp(86_400).unwrap(), "1970-01-02T00:00:00Z");
    }
}
