use ipkeeper_tests::*;

use super::{Host, assert_fails, ctl};

#[test]
fn a_source_that_cannot_be_asked_is_named_with_the_fix() {
    let sandbox = Sandbox::start();
    let neither = ctl(&sandbox, "list");
    assert_fails(&neither, 1, "no daemon listens at /var/run/ipkeeper/ipkeeper.sock");
    assert_fails(&neither, 1, "give --kubeconfig or --socket");
    assert_fails(&ctl(&sandbox, "list --socket /run/none"), 1, "start `ipkeeperd node`");
    assert_fails(&ctl(&sandbox, "list --kubeconfig /run/none"), 1, "/run/none");
    assert_fails(&ctl(&sandbox, "--socket /run/a list --context b"), 1, "either");
    assert_fails(&ctl(&sandbox, "list -o xml"), 2, "json");

    // A daemon that has died is reported, and no other source answers in its place.
    sandbox.daemon(super::POOLS, &[]).kill();
    assert_fails(&ctl(&sandbox, "list"), 1, "no daemon answers");
}

#[test]
fn a_name_cannot_put_control_characters_on_the_terminal() {
    let host = Host::start(&[]);
    let name = "a\u{1b}[2J\u{9b}\u{202e}\nb";
    // Neither the plugin nor import lets such a name in, but any other client of the socket may.
    let request = json!({"allocation": {
        "address": "10.200.1.3", "pool": "staticip/default/lan", "release": "never",
        "owner": {"namespace": "default", "kind": "Container", "name": name},
    }});
    let mut grpcurl = command("grpcurl");
    grpcurl.args([
        "-plaintext",
        "-d",
        "@",
        "unix:///run/ipkeeper/ipkeeper.sock",
        "ipkeeper.v1.Node/Reserve",
    ]);
    host.sandbox.node.output(&mut grpcurl, request.to_string()).expect_success("grpcurl");
    for command in ["list", "who 10.200.1.3", "export"] {
        for format in ["table", "wide", "json", "yaml"] {
            let text = host.text(&format!("{command} -o {format}"));
            assert!(text.is_ascii() && text.contains("[2J"), "{text:?}");
            assert!(!text.chars().any(|c| c.is_control() && c != '\n'), "{text:?}");
        }
    }
    let mistake = Output::of(command("ipkeeperctl").args(["who", name]));
    assert!(mistake.code == Some(2) && mistake.stderr.is_ascii(), "{mistake:?}");
    assert_eq!(host.json("who 10.200.1.3")["allocation"]["owner"]["name"], name);
    assert!(host.text("release 10.200.1.3").contains(r"a\u{1b}[2J"));
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = Output::of(command("ipkeeperctl").args(["completion", "bash"]).stdout(writer));
    assert!(closed.success() && closed.stderr.is_empty(), "{closed:?}");
    assert_fails(&Host::start(&[]).ctl("export >/dev/full"), 1, "cannot write");
}

#[test]
fn bash_completes_commands_and_formats() {
    let script = r#"source <(ipkeeperctl completion bash)
        offer() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _ipkeeperctl "$1" "${*: -1}" "${*: -2:1}"; echo "${COMPREPLY[*]}"; }
        offer ipkeeperctl wh
        offer ipkeeperctl list -o j"#;
    let offered = Output::of(command("bash").args(["-c", script])).expect_success("bash");
    assert_eq!(offered, "who why\njson\n");
}
