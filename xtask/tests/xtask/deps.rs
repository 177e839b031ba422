use crate::sandbox::{Sandbox, fails, passes};

/// A lawful workspace, beside a third-party `client` that needs `http` only for its `web` feature.
fn workspace() -> Sandbox {
    let uses_core = "[dependencies]\nidem-core.path = '../idem-core'";
    let client = "[dependencies]\nhttp = { path = '../http', optional = true }\n\
                  [features]\nweb = ['dep:http']\nstd = ['http?/std']\nweb-std = ['http/std']";
    let sandbox = Sandbox::new();
    sandbox
        .package("crates/idem-core", "")
        .package("crates/idem-sql", uses_core)
        .package("crates/idem-tower", uses_core)
        .package("crates/idem-testkit", uses_core)
        .package("crates/idem-harness", "publish = false")
        .package("vendor/http", "[features]\nstd = []")
        .package("vendor/client", client);
    sandbox
}

fn client_with(features: &str) -> String {
    format!("[dependencies]\nclient = {{ path = '../../vendor/client', features = [{features}] }}")
}

#[track_caller]
fn is_refused(member: &str, manifest: &str, complaint: &str) -> String {
    fails(&mut workspace().package(&format!("crates/{member}"), manifest).xtask("deps"), complaint)
}

#[test]
fn this_workspace_keeps_to_the_table() {
    passes(std::process::Command::new(env!("CARGO_BIN_EXE_xtask")).arg("deps"));
}

#[test]
fn an_adapter_may_not_know_another_in_any_way() {
    let tables = ["dependencies", "build-dependencies", "dev-dependencies"];
    for table in tables.into_iter().chain(["target.'cfg(windows)'.dependencies"]) {
        let manifest = format!("[{table}]\nidem-tower.path = '../idem-tower'");
        is_refused("idem-sql", &manifest, "idem-sql -> idem-tower");
    }
}

#[test]
fn an_optional_and_renamed_dependency_counts() {
    let manifest = "[dependencies]\n\
                    web = { package = 'http', path = '../../vendor/http', optional = true }";
    is_refused("idem-core", manifest, "idem-core -> http: the core knows no");
}

#[test]
fn a_transitive_dependency_is_named_by_its_path() {
    for feature in ["'web'", "'web-std'"] {
        is_refused("idem-core", &client_with(feature), "idem-core -> client -> http:");
    }
}

#[test]
fn a_feature_that_the_core_only_offers_counts() {
    for entry in ["client/web", "client?/web"] {
        let manifest = format!(
            "[dependencies]\nclient = {{ path = '../../vendor/client', optional = true }}\n\
             [features]\nextra = ['{entry}']"
        );
        is_refused("idem-core", &manifest, "idem-core -> client -> http:");
    }
}

#[test]
fn a_feature_asked_for_by_a_longer_path_counts() {
    let sandbox = workspace();
    let manifest = format!("{}\nwrapper.path = '../../vendor/wrapper'", client_with(""));
    sandbox.package("vendor/wrapper", &client_with("'web'")).package("crates/idem-core", &manifest);
    fails(&mut sandbox.xtask("deps"), "client -> http:");
}

#[test]
fn a_default_feature_counts_unless_it_is_turned_off() {
    let sandbox = workspace();
    let eager = format!("{}\n[features]\ndefault = ['client/web']", client_with(""));
    let manifest = "[dependencies.eager]\npath = '../../vendor/eager'";
    sandbox.package("vendor/eager", &eager).package("crates/idem-core", manifest);
    fails(&mut sandbox.xtask("deps"), "idem-core -> eager -> client -> http:");

    sandbox.package("crates/idem-core", &format!("{manifest}\ndefault-features = false"));
    passes(&mut sandbox.xtask("deps"));
}

#[test]
fn a_feature_that_only_another_member_turns_on_is_no_alarm() {
    let sandbox = workspace();
    sandbox
        .package("crates/idem-core", &client_with("'std'"))
        .package("crates/idem-tower", &client_with("'web'"));
    passes(&mut sandbox.xtask("deps"));
}

#[test]
fn a_forbidden_family_is_named_once_at_its_first_edge() {
    let sandbox = workspace();
    sandbox
        .package("vendor/tower-http", "[dependencies]\nhttp.path = '../http'")
        .package("crates/idem-core", "[dependencies]\ntower-http.path = '../../vendor/tower-http'");
    let printed = fails(&mut sandbox.xtask("deps"), "idem-core -> tower-http:");
    assert!(!printed.contains("-> http"), "{printed}");
}

#[test]
fn libraries_use_the_testkit_and_tools_only_in_tests() {
    for used in ["idem-testkit", "idem-harness"] {
        let manifest = format!("dependencies]\n{used}.path = '../{used}'");
        let complaint = format!("idem-sql -> {used}: it may only be a dev-dependency");
        is_refused("idem-sql", &format!("[{manifest}"), &complaint);

        let sandbox = workspace();
        for member in ["crates/idem-core", "crates/idem-sql"] {
            sandbox.package(member, &format!("[dev-{manifest}"));
        }
        passes(&mut sandbox.xtask("deps"));
    }
}

#[test]
fn applications_and_tools_use_anything() {
    let manifest = "publish = false\n[dependencies]\n\
                    idem-sql.path = '../idem-sql'\nidem-tower.path = '../idem-tower'";
    let sandbox = workspace();
    sandbox.package("crates/idem-payments", manifest).package("crates/idem-docs", manifest);
    passes(&mut sandbox.xtask("deps"));
}

#[test]
fn a_member_must_be_in_the_table() {
    is_refused("idem-kafka", "", "idem-kafka is missing from the table");
}

#[test]
fn a_tool_must_be_unpublished() {
    is_refused("idem-sim", "", "idem-sim is a tool");
}
