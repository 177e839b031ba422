use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use idem_harness::{Proxy, wait_for};

const PATIENCE: Duration = Duration::from_mins(1);

/// A server that echoes lines, and the lines that reached it.
fn echo_server() -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    let (sender, received) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let sender = sender.clone();
            thread::spawn(move || {
                for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                    let _ = sender.send(line.clone());
                    let _ = (&stream).write_all(format!("{line}\n").as_bytes());
                }
            });
        }
    });
    (addr, received)
}

fn proxied_echo_server() -> (Proxy, Receiver<String>) {
    let (addr, received) = echo_server();
    (Proxy::start(addr).unwrap(), received)
}

fn connect(proxy: &Proxy) -> TcpStream {
    let stream = TcpStream::connect(proxy.addr()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends `text` and reads a line, which is empty if the connection was cut.
fn ask(mut stream: &TcpStream, text: &str) -> String {
    let mut reply = String::new();
    let sent = stream.write_all(text.as_bytes());
    if let Err(error) = sent.and_then(|()| BufReader::new(stream).read_line(&mut reply)) {
        assert_ne!(error.kind(), ErrorKind::WouldBlock, "neither answered nor cut");
    }
    reply
}

#[test]
fn a_cut_closes_open_connections_and_allows_new_ones() {
    let (proxy, _) = proxied_echo_server();
    let client = connect(&proxy);
    assert_eq!(ask(&client, "a\n"), "a\n");
    proxy.cut();
    assert_eq!(ask(&client, "b\n"), "");
    assert_eq!(ask(&connect(&proxy), "c\n"), "c\n");
}

#[test]
fn refusing_affects_only_new_connections() {
    let (proxy, _) = proxied_echo_server();
    let client = connect(&proxy);
    assert_eq!(ask(&client, "a\n"), "a\n");
    proxy.refuse();
    let error = wait_for("a refusal", || Ok(TcpStream::connect(proxy.addr()).err())).unwrap();
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    assert_eq!(ask(&client, "b\n"), "b\n");
    proxy.accept().unwrap();
    assert_eq!(ask(&connect(&proxy), "c\n"), "c\n");
}

#[test]
fn a_stall_holds_bytes_until_it_ends() {
    let (proxy, received) = proxied_echo_server();
    let mut client = connect(&proxy);
    proxy.stall();
    client.write_all(b"a\n").unwrap();
    assert!(received.recv_timeout(Duration::from_millis(200)).is_err());
    proxy.resume();
    assert_eq!(ask(&client, ""), "a\n");
}

#[test]
fn a_request_whose_reply_is_dropped_still_arrives() {
    let (proxy, received) = proxied_echo_server();
    proxy.drop_next_reply();
    assert_eq!(ask(&connect(&proxy), "a\n"), "");
    assert_eq!(received.recv_timeout(PATIENCE).unwrap(), "a");
    assert_eq!(proxy.dropped_replies(), 1);
}

#[test]
fn a_pattern_strikes_once_even_when_split_across_reads() {
    let (proxy, _) = proxied_echo_server();
    let client = connect(&proxy);
    proxy.drop_reply_to("COMMIT");
    assert_eq!(ask(&client, "BEGIN\nCOM"), "BEGIN\n");
    assert_eq!(ask(&client, "MIT\n"), "");
    assert_eq!(ask(&connect(&proxy), "COMMIT\n"), "COMMIT\n");
    assert_eq!(proxy.dropped_replies(), 1);
}

#[test]
fn a_proxied_url_keeps_all_but_the_address() {
    let (addr, _) = echo_server();
    let (proxy, url) = Proxy::for_url(&format!("amqp://me:s%40fe@{addr}/%2f?a=b")).unwrap();
    assert_eq!(url, format!("amqp://me:s%40fe@{}/%2f?a=b", proxy.addr()));
    assert_eq!(ask(&connect(&proxy), "a\n"), "a\n");
}
