use ipkeeper_tests::*;

use super::{Host, POOLS, assert_fails, ctl};

fn outcomes(output: &Output) -> Vec<String> {
    let report: Value = output.stdout.parse().unwrap_or_else(|_| panic!("{output:?}"));
    let steps = report["steps"].as_array().unwrap().iter();
    steps.map(|step| step["outcome"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_rebuilt_host_gives_each_container_its_old_address() {
    let export = Host::start(&[]).text("export");
    let rebuilt = Sandbox::start();
    let _daemon = rebuilt.daemon(POOLS, &[]);
    let file = rebuilt.write("export.yaml", &export);
    let import = |flags: &str| ctl(&rebuilt, &format!("import -o json {flags} {}", file.display()));

    assert_eq!(outcomes(&import("--dry-run")), ["created", "created", "unchanged"]);
    assert_eq!(ctl(&rebuilt, "list").stdout, "");
    assert_eq!(outcomes(&import("- <")), ["created", "created", "unchanged"]);
    assert_eq!(outcomes(&import("")), ["unchanged"; 3]);
    assert_eq!(ctl(&rebuilt, "export").stdout, export);
    for (name, host) in [("new", 3), ("db", 2), ("web", 1)] {
        assert_eq!(rebuilt.container(name).1.add(), [format!("10.200.1.{host}/16")]);
    }
}

#[test]
fn an_import_never_changes_what_exists() {
    let host = Host::start(&[]);
    let export = host.text("export");
    let import = |text: String| {
        host.ctl(&format!("import -o json {}", host.sandbox.write("edited.yaml", text).display()))
    };
    let clashing = import(export.replace("name: web", "name: thief").replace("1.2\"", "1.3\""));
    assert_eq!(outcomes(&clashing), ["conflict", "conflict", "unchanged"]);
    assert!(clashing.code == Some(1) && clashing.stdout.contains("already has 10.200.1.2"));

    let valid_first = export.replace("1.1\"", "1.3\"").replace("name: web", "name: new");
    let spoilt = import(valid_first.replace("1.2\"", "1.256\""));
    assert_fails(&spoilt, 1, "item 2 of reservations");
    assert_eq!(host.text("export"), export);
}
