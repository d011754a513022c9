//! `ipkeeperctl openstack create-trust`.

use std::fs;

use ipkeeper_tests::openstack::{Project, Proxy};
use ipkeeper_tests::*;

use super::{
    CLUSTER, OPENSTACK, SHARED_PROJECT, assert_fails, assert_mentions, cloud, decode, save,
};

fn create_trust(project: &Project, password: &str, flags: &str) -> Output {
    let config = save(project, "clouds.yaml", &project.clouds_yaml(&project.auth_url));
    let mut ctl = command(binary("ipkeeperctl"));
    ctl.args(["openstack", "create-trust", "--cloud-config"]).arg(config).args(flags.split(' '));
    ctl.env("OS_CLOUD", "trustor").env("OS_TRUSTEE_PASSWORD", password);
    CLUSTER.machine("control").output(&mut ctl, "")
}

#[test]
fn the_printed_secret_is_accepted_and_logs_in_in_either_format() {
    let mut project = OPENSTACK.project();
    let awkward = r#" 01#;'"\n: é"#;
    project
        .admin
        .update(&format!("keystone/users/{}", project.trustee_id), json!({"password": awkward}));
    let existing = format!("--trustee-id {}", project.trustee_id);
    let new =
        format!("--create-trustee {}-new --admin-cloud admin --format clouds-yaml", project.name);
    let secrets = [(existing, "cloud-config"), (new, "clouds.yaml")].map(|(flags, key)| {
        let printed = create_trust(&project, awkward, &flags).expect_success("create-trust");
        let secret = CLUSTER.admin("kubectl create --dry-run=server -o json -f -", &printed);
        let secret: Value = serde_json::from_str(&secret.expect_success("kubectl")).unwrap();
        decode(secret["data"][key].as_str().unwrap())
    });

    let old_password = project.trustor_password.clone();
    project.change_trustor_password("changed-by-its-owner");
    for config in secrets {
        assert!(!config.contains(&old_password));
        let report = cloud("check", &save(&project, "made", &config)).expect_success("check");
        assert_mentions(&report, &["a trust", &project.id]);
    }
}

#[test]
fn the_files_entry_carries_the_ca() {
    let project = SHARED_PROJECT.clone();
    let proxy = Proxy::tls(&project, &CLUSTER.machine("router"), "10.200.0.1");
    let folder = save(&project, "machine/placeholder", "").with_file_name("");
    let openrc = format!(
        "export OS_AUTH_URL={} OS_CACERT={} OS_USER_ID={} OS_PASSWORD={} OS_PROJECT_ID={}",
        proxy.url(&project.auth_url),
        proxy.ca().display(),
        project.trustor_id,
        project.trustor_password,
        project.id
    );
    let printed = CLUSTER.machine("control").run(&format!(
        "{openrc}; ipkeeperctl openstack create-trust --trustee-id {} --trustee-password-file {} \
         --print files --files-dir {}",
        project.trustee_id,
        save(&project, "password", &format!("{}\r\n", project.trustee_password)).display(),
        folder.display()
    ));

    let object = format!("apiVersion: v1\nkind: Template\nmetadata: {{name: a}}\n{printed}");
    let parsed = CLUSTER.admin("kubectl label --local -o json -f - a=b", &object);
    let parsed: Value = serde_json::from_str(&parsed.expect_success("kubectl")).unwrap();
    for file in parsed["files"].as_array().unwrap() {
        assert_eq!((&file["encoding"], &file["permissions"]), (&json!("base64"), &json!("0600")));
        fs::write(file["path"].as_str().unwrap(), decode(file["content"].as_str().unwrap()))
            .unwrap();
    }
    cloud("check", &folder.join("cloud-config")).expect_success("check");
}

#[test]
fn a_failure_names_the_fix_and_leaves_no_trust_or_user() {
    let project = OPENSTACK.project();
    let (existing, name) =
        (format!("--trustee-id {}", project.trustee_id), format!("{}-new", project.name));
    let path = format!("keystone/users/{}/application_credentials", project.trustor_id);
    let credential = project.member.create(&path, json!({"name": "restricted"}));

    assert_fails(create_trust(&project, "", &existing), &["OS_TRUSTEE_PASSWORD"]);
    assert_fails(create_trust(&project, "wrong", &existing), &["trustee's password is wrong"]);
    assert_fails(create_trust(&project, "any", "--trustee-id ada"), &["ID, not its name"]);
    assert_fails(create_trust(&project, "any", &format!("{existing} --role admin")), &["member"]);
    assert_fails(
        create_trust(&project, "", &format!("--create-trustee {name}")),
        &["--admin-cloud"],
    );

    // The user is made, and then Keystone refuses the trust.
    let auth = json!({
        "auth_url": project.auth_url,
        "application_credential_id": credential["id"],
        "application_credential_secret": credential["secret"],
    });
    let clouds = format!(
        "{}  restricted: {}\n",
        project.clouds_yaml(&project.auth_url),
        json!({"auth": auth})
    );
    let output = CLUSTER.machine("control").try_run(&format!(
        "ipkeeperctl openstack create-trust --cloud-config {} --os-cloud restricted \
         --create-trustee {name} --admin-cloud admin",
        save(&project, "restricted.yaml", &clouds).display()
    ));
    assert_fails(output, &["trustor's own password"]);

    assert!(project.admin.list(&format!("keystone/users?name={name}")).is_empty());
    let trusts = format!("keystone/OS-TRUST/trusts?trustor_user_id={}", project.trustor_id);
    assert_eq!(project.member.list(&trusts).len(), 1);
}
