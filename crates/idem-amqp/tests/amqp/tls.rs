use std::{assert_matches, env, process::Command};

use anyhow::Result;
use idem_amqp::{Consumer, Error};
use idem_harness::{Certificates, Port, RabbitMq, output_of};

use crate::rig::{Effects, Rig, Running, fail, ship};

/// The roots come from the environment, so the test runs itself again with the URL in this.
const TRUSTED: &str = "IDEM_TEST_TRUSTED_URL";

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_broker_is_trusted_only_if_the_roots_vouch_for_it() -> Result<()> {
    if let Ok(url) = env::var(TRUSTED) {
        let rig = Rig::on(&url, <_>::default()).await?;
        let running =
            Running::start(rig.consumer(), Effects::default().handler(&ship(), fail)).await?;
        rig.publish("m1", "order 7").await?;
        assert_eq!(rig.take(".dead").await?.body(), b"order 7");
        return rig.finish(running).await;
    }

    let (certificates, port) = (Certificates::generate()?, Port::reserve()?);
    let _broker = RabbitMq::start_with_tls(&certificates, &port)?;
    let url = format!("amqps://guest:guest@{}/%2f", port.addr());
    let refused = Consumer::builder(&url, "orders").connect().await;
    assert_matches!(refused, Err(Error::Connect(_)));

    let mut again = Command::new(env::current_exe()?);
    again.args(["tls::", "--ignored"]).env(TRUSTED, url).env("SSL_CERT_FILE", certificates.ca());
    assert!(output_of(&mut again)?.contains("1 passed"));
    Ok(())
}
