//! What a signal does to the service.

use crate::fixture::Payments;

#[test]
fn sigterm_and_sigint_end_an_idle_service_cleanly() {
    let mut service = Payments::start("memory", &[]);
    assert!(service.process.terminate().unwrap().success());
    service.process.restart().unwrap();
    assert!(service.process.interrupt().unwrap().success());
}
