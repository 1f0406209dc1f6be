use mcpvisor_kit::{check_postgres_version, percent_decode};

#[test]
fn postgres_before_12_is_refused() {
    for old in ["9.6.24", "11.22 (Debian 11.22-1)"] {
        assert!(check_postgres_version(Some(old)).unwrap_err().contains("12 or later"), "{old}");
    }
    for version in [Some("12.0"), Some("19beta1"), Some("unknown"), None] {
        assert_eq!(check_postgres_version(version), Ok(()));
    }
}

#[test]
fn only_a_percent_sign_with_two_digits_is_decoded() {
    assert_eq!(percent_decode("a%2Fb%c3%a9 %+1 %é %"), "a/bé %+1 %é %");
}
