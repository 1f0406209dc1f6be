//! Rates and scores as results show them: from 0 to 1, to three places.

pub fn rounded(ratio: f64) -> f64 {
    (ratio * 1000.0).round() / 1000.0
}

pub fn of(part: i64, whole: i64) -> f64 {
    rounded(part as f64 / whole.max(1) as f64)
}
