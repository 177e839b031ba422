//! Times and limits, checked once.
//!
//! Retention is the one that bounds the promise: a retry that arrives after it runs again. Set it
//! above the longest time for which any client, queue or person may retry.
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{Guard, Settings, memory::MemoryStore};
//!
//! let settings = Settings::builder().retention(Duration::from_hours(72)).build()?;
//! let guard = Guard::builder(MemoryStore::new()).settings(settings).build();
//! # Ok::<(), idem_core::settings::SettingsError>(())
//! ```
//!
//! Read them from any serde format. Missing fields get their defaults, and an unknown field or a
//! bad value is an error:
//!
//! ```
//! use idem_core::Settings;
//!
//! let settings: Settings = serde_json::from_str(r#"{"lease": "1m 30s", "retention": "7days"}"#)?;
//! assert_eq!(settings.lease().as_secs(), 90);
//! assert!(serde_json::from_str::<Settings>(r#"{"lease": "0s"}"#).is_err());
//! # Ok::<(), serde_json::Error>(())
//! ```

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::Lifetime;

/// Valid settings for a guard or for one of its operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "SettingsBuilder", into = "SettingsBuilder")]
pub struct Settings(SettingsBuilder);

/// A setting that is out of its range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` must be {range}")]
pub struct SettingsError {
    name: &'static str,
    range: &'static str,
}

/// Declares each setting once: its docs, field, default, setter and getter.
macro_rules! settings {
    ($($(#[doc = $doc:literal])* $(#[serde $serde:tt])? $name:ident: $type:ty = $default:expr;)*) => {
        /// [`Settings`] that are not yet checked.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename = "Settings")]
        #[must_use]
        pub struct SettingsBuilder {
            $($(#[serde $serde])? $name: $type,)*
        }

        impl Default for SettingsBuilder {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl SettingsBuilder {
            $($(#[doc = $doc])* pub fn $name(mut self, $name: $type) -> Self {
                self.$name = $name;
                self
            })*
        }

        impl Settings {
            $(#[doc = concat!("See [`SettingsBuilder::", stringify!($name), "`].")]
            pub fn $name(&self) -> $type {
                self.0.$name
            })*
        }
    };
}

settings! {
    /// How long after its last sign of life an attempt counts as in progress; then its outcome is
    /// unknown. The lease renews itself, so set it above your longest pause or store outage, not
    /// your longest work. The default is 30 seconds.
    #[serde(with = "humantime_serde")]
    lease: Duration = Duration::from_secs(30);

    /// How long a lease goes on renewing itself, so that stuck work comes to light. The default
    /// is 15 minutes.
    #[serde(with = "humantime_serde")]
    renew_for: Duration = Duration::from_mins(15);

    /// How long a result is replayed, counted from the end of the work. The default is 24 hours.
    #[serde(with = "humantime_serde")]
    retention: Duration = Duration::from_hours(24);

    /// How long a duplicate waits for work in progress. The default is zero: it is refused at once.
    #[serde(with = "humantime_serde")]
    wait: Duration = Duration::ZERO;

    /// The deadline of each store call. The default is 5 seconds.
    #[serde(with = "humantime_serde")]
    store_timeout: Duration = Duration::from_secs(5);

    /// The largest result that is kept for replay. A larger one still reaches its first caller.
    /// The default is 1 MiB.
    max_result_bytes: usize = 1 << 20;

    /// New keys are refused while the guard has this many attempts and background saves in
    /// flight. The default is 10,000.
    max_in_flight: usize = 10_000;

    /// Duplicates are refused at once while the guard has this many waiting. The default is 10,000.
    max_waiters: usize = 10_000;

    /// Whether to refuse a UUIDv7 key that is older than the retention and has no record, since
    /// it may have run. The default is no, because it trusts clients' clocks.
    refuse_expired_keys: bool = false;
}

impl Settings {
    /// Starts from the defaults.
    pub fn builder() -> SettingsBuilder {
        SettingsBuilder::default()
    }

    /// Starts from these settings.
    pub fn to_builder(self) -> SettingsBuilder {
        self.0
    }
}

impl SettingsBuilder {
    /// Checks every value.
    pub fn build(self) -> Result<Settings, SettingsError> {
        let require =
            |name, range, holds: bool| holds.then_some(()).ok_or(SettingsError { name, range });
        for (name, value) in [
            ("lease", self.lease),
            ("retention", self.retention),
            ("store_timeout", self.store_timeout),
        ] {
            let holds = (Duration::from_millis(1)..=Lifetime::MAX).contains(&value);
            require(name, "from a millisecond to ten years", holds)?;
        }
        for (name, value) in [("renew_for", self.renew_for), ("wait", self.wait)] {
            require(name, "at most ten years", value <= Lifetime::MAX)?;
        }
        require("max_result_bytes", "at most 256 MiB", self.max_result_bytes <= 256 << 20)?;
        require("max_in_flight", "at least 1", self.max_in_flight > 0)?;
        Ok(Settings(self))
    }
}

impl TryFrom<SettingsBuilder> for Settings {
    type Error = SettingsError;

    fn try_from(builder: SettingsBuilder) -> Result<Self, Self::Error> {
        builder.build()
    }
}

impl From<Settings> for SettingsBuilder {
    fn from(settings: Settings) -> Self {
        settings.0
    }
}
