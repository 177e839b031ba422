//! Answers, secrets and command lines, good and bad.

use anyhow::Result;
use idem_core::{Guard, Scope, identity::Secret};

use crate::site::{Site, answer, idem, leave_unknown, run};

#[tokio::test(flavor = "multi_thread")]
async fn resolve_goes_ahead_only_on_a_yes() -> Result<()> {
    let site = Site::sqlite().await?;
    let id = leave_unknown(&site.guard.operation("charge"), "a", "").await;
    let resolve = ["resolve", &id, "--not-executed"];

    for no in ["", "\n", "n\n", "yesterday\n"] {
        answer(site.until_asked(&resolve)?, no).is(5, "nothing changed");
    }
    assert_eq!(site.json(&["list"]).len(), 1);
    answer(site.until_asked(&resolve)?, " YES\r\n").is(0, "as not executed");
    assert_eq!(site.json(&["show", &format!(" {}\n", id.to_uppercase())])[0]["state"], "released");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_that_would_not_replay_is_refused_and_nothing_changes() -> Result<()> {
    let site = Site::sqlite().await?;
    let id = leave_unknown(&site.guard.operation("http"), "a", "").await;
    for (args, said) in [
        (&[][..], "required"),
        (&["--succeeded", "--failed"], "cannot be used"),
        (&["--not-executed", "--status", "200"], "cannot be used"),
        (&["--not-executed", "--body", "x"], "cannot be used"),
        (&["--succeeded", "--body", "x"], "--status"),
        (&["--succeeded", "--value", "1", "--body", "x"], "cannot be used"),
        (&["--succeeded", "--status", "500"], "below 400"),
        (&["--failed", "--status", "201"], "below 400"),
        (&["--succeeded", "--status", "101"], "200..600"),
        (&["--succeeded", "--status", "204", "--body", "x"], "has no body"),
        (&["--succeeded", "--status", "200", "--header", "a: b\r\nc: d"], "a header is"),
        (&["--succeeded", "--status", "200", "--body-file", "no-such-file"], "cannot read"),
        (&["--succeeded", "--status", "200", "--header", "Set-Cookie: a=b"], "never replayed"),
        (&["--succeeded", "--value", "1"], "HTTP request"),
    ] {
        site.run(&[&["resolve", &id, "--yes"], args].concat()).is(2, said);
    }
    assert_eq!(site.json(&["list"]).len(), 1);
    site.run(&["resolve", &"0".repeat(64), "--failed", "--yes"]).is(3, "no record");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn finding_a_record_by_its_key_takes_the_services_secret() -> Result<()> {
    const SECRET: &str = "thirty-two bytes from the vault!";
    let site = Site::sqlite().await?;
    let guard = Guard::builder(site.store.clone()).secret(Secret::new(SECRET)?).build();
    let charge = guard.operation("charge");
    let id = leave_unknown(&charge, "-a", "").await;
    let everyone = Scope::shared_by_all_callers();
    let shared = charge.call(everyone, "-a", &()).run(async |_| Ok(())).await?.id;
    let show = |whose: &[&str], variable, secret: &str| {
        let mut command = site.command(&["show", "--operation", "charge", "--key", "-a"]);
        run(command.args(whose).env(variable, secret))
    };

    show(&["--scope", "ada"], "IDEM_SECRET", SECRET).is(0, &id);
    show(&["--shared-scope"], "IDEM_SECRET_HEX", &hex::encode(SECRET)).is(0, &shared.to_string());
    show(&["--scope", "bob"], "IDEM_SECRET", SECRET).is(3, "no record");
    show(&["--scope", "ada"], "IDEM_SECRET", "").is(2, "different secret");
    show(&["--scope", "ada"], "IDEM_SECRET", &SECRET.to_uppercase()).is(2, "different secret");
    show(&["--scope", ""], "IDEM_SECRET", SECRET).is(2, "scope is empty");
    show(&[], "IDEM_SECRET", SECRET).is(2, "--scope");
    site.run(&["resolve", &id, "--failed", "--yes"]).is(0, "Resolved");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_is_found_by_what_an_operator_pastes() -> Result<()> {
    let site = Site::sqlite().await?;
    let http = site.guard.operation("http");
    let id = leave_unknown(&http, r#"order "7""#, "").await;
    let show = |operation, scope, key| {
        site.run(&["show", "--operation", operation, "--scope", scope, "--key", key])
    };
    show("http", "ada", r#""order \"7\"""#).is(0, &id);
    show(" http", "ada\r", " order \"7\"\r\n").is(0, &id);
    show("http", "ada", r#"ORDER "7""#).is(3, "letter case counts");
    site.run(&["show", &format!("\"{id}\"\r")]).is(0, &id);

    // A key that really has such a spelling comes first.
    leave_unknown(&http, "8", "").await;
    let quoted = leave_unknown(&http, r#""8""#, "").await;
    show("http", "ada", r#""8""#).is(0, &quoted);

    let namespace = format!("{}\r", site.store.namespace().as_str().to_uppercase());
    let url = format!("{}\r", site.url.replace("sqlite", "SQLite"));
    let variables = [("IDEM_STORE", &*url), ("IDEM_NAMESPACE", &namespace), ("IDEM_TABLE", "")];
    run(idem(&["list"]).envs(variables)).is(0, &id);
    Ok(())
}

#[test]
fn a_command_line_that_lacks_something_says_what() {
    for (args, said) in [
        (&["list"][..], "IDEM_STORE"),
        (&["list", "--store", "memory"], "IDEM_NAMESPACE"),
        (&["list", "--store", "Memory", "--namespace", "shop"], "memory store"),
        (&["list", "--store", "memory", "--namespace", "a b"], "--namespace is not a valid name"),
        (&["lst"], "similar subcommand"),
        (&["list", "--jsno"], "'--jsno'"),
        (&["show"], "<ID>"),
        (&["show", "abc"], "64 hex digits"),
        (&["show", "--operation", "", "--scope", "a", "--key", "a"], "1 to 255 bytes"),
    ] {
        run(&mut idem(args)).is(2, said);
    }
}
