use std::collections::HashSet;
use std::net::{TcpListener, UdpSocket};
use std::thread;

use idem_harness::Port;

#[test]
fn parallel_reservations_get_different_ports() {
    let reserve = || (0..25).map(|_| Port::reserve().unwrap()).collect::<Vec<_>>();
    let threads = [(); 4].map(|()| thread::spawn(reserve));
    let ports: Vec<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    assert_eq!(ports.iter().map(Port::number).collect::<HashSet<_>>().len(), 100);
}

#[test]
fn a_reservation_shuts_out_other_reservations_but_not_a_server() {
    let port = Port::reserve().unwrap();
    assert!(UdpSocket::bind(port.addr()).is_err());
    assert!(TcpListener::bind(port.addr()).is_ok());
}
