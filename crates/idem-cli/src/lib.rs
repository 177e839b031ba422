//! Opens any of idem's stores from a URL, for programs that take their store as a setting.

mod open;

pub use self::open::{OpenError, open};
