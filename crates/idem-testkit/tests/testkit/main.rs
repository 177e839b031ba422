//! Tests of the test tools.

mod clock;
