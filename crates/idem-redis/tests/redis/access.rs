//! Logins and TLS.

use std::{io, sync::Arc};

use idem_core::store::{Lifetime, Store, StoreErrorKind::Misconfigured};
use idem_harness::{Redis as Server, RedisCluster};
use idem_redis::Redis;
use parking_lot::Mutex;

use crate::{conformance::assert_conforms, support::*};

/// Adds the user that the manual gives, for the keys that match `keys`.
fn add_user(server: &Server, keys: &str) {
    let manual = std::fs::read_to_string("../../docs/redis.md").unwrap();
    let rule = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    let rule = rule.replace("PASSWORD", "hunter2/@").replace("payments:*", keys);
    server.cli(&rule.split(' ').collect::<Vec<_>>()).unwrap();
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_user_with_only_the_documented_rights_can_do_everything_and_wait_for_a_replica() {
    let server = Server::start().unwrap();
    let _replica = server.start_replica().unwrap();
    add_user(&server, "conformance-*");
    server.cli(&["ACL", "SETUSER", "default", "off"]).unwrap();
    assert_conforms(format!("redis://idem:hunter2%2F%40@{}/2?wait=1&timeout=1m", server.addr()))
        .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_documented_rights_are_enough_in_a_cluster() {
    let mut cluster = RedisCluster::start().unwrap();
    for node in cluster.nodes() {
        add_user(node, "conformance-*");
        node.cli(&["ACL", "SETUSER", "default", "off"]).unwrap();
    }
    assert_conforms(cluster.url().replace("//", "//idem:hunter2%2F%40@")).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_refused_login_is_named_and_its_password_is_not() {
    let locked = Server::start_with(&["--requirepass", "other"]).unwrap();
    // This one quotes the arguments of the command that it does not know.
    let renamed = Server::start_with(&["--rename-command", "AUTH", ""]).unwrap();
    for (server, login, words) in [
        (&locked, "", "NOAUTH"),
        (&locked, ":hunter2@", "WRONGPASS"),
        (&locked, "idem:hunter2@", "WRONGPASS"),
        (&renamed, ":hunter2@", "unknown command"),
    ] {
        let error = refusal(format!("redis://{login}{}", server.addr())).await;
        assert_eq!(error.kind(), Misconfigured);
        assert_says(&error, words);
        assert!(!format!("{} {error:?}", story(&error)).contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_password_reaches_no_log_and_no_debug_output() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    let _logging = tracing::subscriber::set_default(subscriber.finish());

    let server = Server::start().unwrap();
    add_user(&server, "app:*");
    let url = format!("redis://idem:hunter2%2F%40@{}?durability=replicas", server.addr());
    let builder = Redis::builder(url, namespace());
    let before = format!("{builder:?}");
    let redis = builder.connect().await.unwrap();

    server.cli(&["ACL", "DELUSER", "idem"]).unwrap();
    let error = redis.store().insert(&fresh_id(), entry(1, Lifetime::Kept)).await.unwrap_err();
    assert_says(&error, "WRONGPASS");

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    assert!(log.contains("gave up a connection"), "{log}");
    let adapters = (redis.store(), redis.locks(), redis.cache());
    let shown = format!("{before} {redis:?} {adapters:?} {error:?} {} {log}", story(&error));
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[cfg(feature = "tls")]
#[tokio::test]
#[ignore = "needs Redis"]
async fn tls_checks_the_server_and_presents_the_client() {
    use idem_harness::{Certificates, Port};

    let (files, port) = (Certificates::generate().unwrap(), Port::reserve().unwrap());
    let mut server = Server::start_with_tls(&files, &port).unwrap();
    let url = format!("rediss://{}", port.addr());
    let builder = || Redis::builder(&url, namespace());

    let [ca, cert, key] = [files.ca(), files.cert(), files.key()].map(|f| f.display().to_string());
    let store = connect(format!("{url}?tls_ca={ca}&tls_cert={cert}&tls_key={key}")).await.store();
    let ids = open_records(&store, vec![fresh_id()]).await;
    server.process().restart().unwrap();
    assert!(eventually(async || store.get(&ids[0]).await).await.is_some());

    let identified = || builder().tls_identity(files.cert(), files.key());
    identified().tls_ca(files.ca()).connect().await.unwrap();
    builder().tls_ca(files.ca()).connect().await.expect_err("the server wants a certificate");

    let strangers = Certificates::generate().unwrap();
    let error = identified().tls_ca(strangers.ca()).connect().await.unwrap_err();
    assert_eq!(error.kind(), Misconfigured);
    assert_says(&error, "invalid peer certificate");
    let error = builder().tls_ca("no-such-file").connect().await.unwrap_err();
    assert_says(&error, "cannot read the `tls_ca` file");
}

#[cfg(feature = "tls")]
#[tokio::test]
async fn a_private_key_that_has_lost_its_line_ends_is_not_quoted() {
    use idem_harness::{Certificates, Port};

    let (files, nobody) = (Certificates::generate().unwrap(), Port::reserve().unwrap());
    let key = std::fs::read_to_string(files.key()).unwrap();
    let secret = &key.lines().nth(2).unwrap()[..16];
    let as_numbers = format!("{:?}", secret.as_bytes()).replace(['[', ']'], "");
    // As a shell or a secret store leaves it.
    for line_end in [" ", "\\n"] {
        std::fs::write(files.key(), key.replace('\n', line_end)).unwrap();
        let builder = Redis::builder(format!("rediss://{}", nobody.addr()), namespace());
        let error = builder.tls_identity(files.cert(), files.key()).connect().await.unwrap_err();
        let shown = format!("{} {error:?}", story(&error));
        assert!(!shown.contains(secret) && !shown.contains(&as_numbers), "{shown}");
        assert_eq!(error.kind(), Misconfigured);
        assert_says(&error, "private key");
    }
}
