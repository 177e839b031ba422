//! Settings: their defaults, their ranges and their text form.

use std::time::Duration;

use idem_core::{Guard, Settings, memory::MemoryStore};
use serde_json::{from_value, json, to_value};

#[test]
fn the_defaults_are_the_documented_ones() {
    let expected = json!({
        "lease": "30s", "renew_for": "15m", "retention": "1day", "wait": "0s",
        "store_timeout": "5s", "max_result_bytes": 1_048_576, "max_in_flight": 10_000,
        "max_waiters": 10_000, "refuse_expired_keys": false,
    });
    assert_eq!(to_value(Settings::default()).unwrap(), expected);
    assert_eq!(from_value::<Settings>(json!({})).unwrap(), Settings::default());
}

#[test]
fn settings_round_trip_through_serde() {
    let builder = Settings::builder().lease(Duration::from_micros(1500)).max_waiters(0);
    let settings = builder.retention(Duration::from_hours(400 * 24)).build().unwrap();
    assert_eq!(from_value::<Settings>(to_value(settings).unwrap()).unwrap(), settings);
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (name, value) in [
        ("lease", json!("0s")),
        ("lease", json!("999us")),
        ("retention", json!("0s")),
        ("retention", json!("11years")),
        ("store_timeout", json!("0s")),
        ("renew_for", json!("11years")),
        ("wait", json!("11years")),
        ("max_result_bytes", json!((256 << 20) + 1)),
        ("max_in_flight", json!(0)),
        ("leese", json!("1s")),
    ] {
        let error = from_value::<Settings>(json!({ name: value })).unwrap_err().to_string();
        assert!(error.contains(&format!("`{name}`")), "{error}");
    }
}

#[test]
#[should_panic(expected = "`retention` must be from a millisecond to ten years")]
fn an_operation_refuses_a_retention_of_zero() {
    _ = Guard::new(MemoryStore::new()).operation("charge").with_retention(Duration::ZERO);
}

#[test]
#[should_panic(expected = "1 to 255 bytes")]
fn an_operation_needs_a_name() {
    Guard::new(MemoryStore::new()).operation("");
}
