//! The oldest PostgreSQL that the servers' SQL runs on.

/// The first with generated columns and `AS MATERIALIZED`.
const OLDEST: u32 = 12;

/// Judges the `server_version` that a server reports at login. One that cannot be read passes.
pub fn check_postgres_version(reported: Option<&str>) -> Result<(), String> {
    let major = reported.and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next());
    match major.and_then(|digits| digits.parse::<u32>().ok()) {
        Some(major) if major < OLDEST => {
            Err(format!("the server is PostgreSQL {major}; upgrade it to {OLDEST} or later"))
        }
        _ => Ok(()),
    }
}
