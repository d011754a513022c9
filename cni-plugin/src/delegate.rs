//! Runs other plugins, as a runtime would.

use std::{
    io::Write,
    process::{self, Stdio},
    thread,
};

use serde_json::{Value, json};

use crate::{
    commands::Call,
    config::{Config, Object},
    environment::{Command, is_identifier},
    error::{Code, Error},
    result::CniResult,
    version::Version,
};

/// The capabilities that a reference plugin serves for the pods that we wire.
const HELPERS: [(&str, &str); 2] = [("portMappings", "portmap"), ("bandwidth", "bandwidth")];

/// Plugins that run in order, under a network name and a version of their own.
#[derive(Debug)]
pub struct Chain {
    name: String,
    version: Version,
    plugins: Vec<Object>,
    /// The keys of a whole list, such as `disableCheck`.
    list: Object,
}

impl Chain {
    /// Reads the `delegate` key: one plugin's configuration, or a whole list.
    pub fn parse(mut list: Object, config: &Config) -> Result<Self, Error> {
        let version = Version::of(&list)?.unwrap_or(config.version);
        let name = list.get("name").and_then(Value::as_str).unwrap_or(&config.name).to_owned();
        let plugins: Vec<Object> = match list.remove("plugins") {
            Some(plugins) => serde_json::from_value(plugins).unwrap_or_default(),
            None => vec![std::mem::take(&mut list)],
        };
        if plugins.is_empty() || !plugins.iter().all(|plugin| is_identifier(type_of(plugin))) {
            return Err(Error::config(
                "\"delegate\" needs a \"type\" that names a plugin, or \"plugins\" that each have one",
            ));
        }
        Ok(Self { name, version, plugins, list })
    }

    /// The plugins that this pod's host ports and bandwidth limits need. Calling them from here
    /// spares other pods their start-up, and lets them be older than the runtime's CNI version.
    pub fn helpers(config: &Config) -> Self {
        let is_asked = |capability| match config.capability(capability) {
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => fields.values().any(|value| value != 0),
            _ => false,
        };
        let plugins = HELPERS
            .into_iter()
            .filter(|(capability, _)| !config.ipam_only && is_asked(capability))
            .map(|(capability, plugin)| {
                let capabilities = json!({ capability: true });
                Object::from_iter([
                    ("type".into(), plugin.into()),
                    ("capabilities".into(), capabilities),
                ])
            })
            .collect();
        Self { name: config.name.clone(), version: Version::V0_4_0, plugins, list: Object::new() }
    }

    /// A failure is followed by DEL, so nothing is left of it.
    pub fn add(&self, call: &Call, mut result: Option<CniResult>) -> Result<CniResult, Error> {
        for plugin in &self.plugins {
            let added = self.run(call, Command::Add, plugin, result.as_ref()).and_then(|output| {
                let document = serde_json::from_slice(&output).map_err(|error| {
                    let cause =
                        format!("the plugin {} printed no result: {error}", type_of(plugin));
                    Error::new(Code::Undecodable, cause, "read the runtime's log")
                })?;
                CniResult::from_json(document)
            });
            match added {
                Ok(added) => result = Some(added),
                Err(error) => {
                    if let Err(error) = self.del(call, result.as_ref()) {
                        eprintln!("ipkeeper: cannot undo a failed ADD: {error}");
                    }
                    return Err(error);
                }
            }
        }
        Ok(result.unwrap_or_default())
    }

    /// A plugin that is not installed has added nothing, and must not hold a pod in Terminating.
    pub fn del(&self, call: &Call, previous: Option<&CniResult>) -> Result<(), Error> {
        let previous = previous.filter(|_| self.version >= Version::V0_4_0);
        if !self.plugins.is_empty() {
            call.environment.required("CNI_PATH")?;
        }
        let installed = |plugin: &&Object| call.environment.find_plugin(type_of(plugin)).is_ok();
        let plugins = self.plugins.iter().rev().filter(installed);
        Error::all(plugins.map(|plugin| self.run(call, Command::Del, plugin, previous).map(drop)))
    }

    /// Passes CHECK, GC or STATUS on, if the chain has the command.
    pub fn forward(
        &self,
        call: &Call,
        command: Command,
        previous: Option<&CniResult>,
    ) -> Result<(), Error> {
        let is_set = |key| self.list.get(key).is_some_and(|value| value == true);
        let is_off = match command {
            Command::Check => is_set("disableCheck"),
            // The runtime lists the attachments of our network. One of another name has more.
            Command::Gc => is_set("disableGC") || self.name != call.config.name,
            _ => false,
        };
        if is_off || self.version < command.since() {
            return Ok(());
        }
        Error::all(
            self.plugins.iter().map(|plugin| self.run(call, command, plugin, previous).map(drop)),
        )
    }

    fn run(
        &self,
        call: &Call,
        command: Command,
        plugin: &Object,
        previous: Option<&CniResult>,
    ) -> Result<Vec<u8>, Error> {
        let mut input = plugin.clone();
        input.insert("name".into(), self.name.as_str().into());
        input.insert("cniVersion".into(), self.version.as_str().into());
        input.extend(previous.map(|result| ("prevResult".into(), result.to_json(self.version))));
        input.extend(runtime_config(plugin, call.config).map(|it| ("runtimeConfig".into(), it)));
        if let Some(args) = call.config.get(&["args"])? {
            input.entry("args").or_insert(args);
        }
        if command == Command::Gc {
            let valid = call.config.valid_attachments()?.into_iter().flatten();
            let valid =
                valid.map(|id| json!({"containerID": id.container_id, "ifname": id.ifname}));
            input.insert("cni.dev/valid-attachments".into(), valid.collect());
        }
        execute(call, command, type_of(plugin), &Value::from(input).to_string())
    }
}

fn type_of(plugin: &Object) -> &str {
    plugin.get("type").and_then(Value::as_str).unwrap_or_default()
}

/// What the runtime passed to us, cut down to the capabilities that the plugin declares.
fn runtime_config(plugin: &Object, config: &Config) -> Option<Value> {
    let declared = plugin.get("capabilities")?.as_object()?.iter().filter(|(_, on)| **on == true);
    let passed = declared.map(|(name, _)| (name.clone(), config.capability(name).clone()));
    Some(passed.filter(|(_, value)| !value.is_null()).collect::<Object>().into())
}

fn execute(call: &Call, command: Command, plugin: &str, input: &str) -> Result<Vec<u8>, Error> {
    let failed = |cause: String| {
        Error::new(Code::Io, format!("the plugin {plugin} {cause}"), "read the runtime's log")
    };
    let mut child = process::Command::new(call.environment.find_plugin(plugin)?)
        .env_clear()
        .envs(call.environment.variables())
        .env("CNI_COMMAND", command.as_str())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| failed(format!("cannot be started: {error}")))?;
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        // A plugin may exit without reading; its status tells what matters.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        child.wait_with_output()
    });
    let output = output.map_err(|error| failed(format!("cannot be read from: {error}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(match serde_json::from_slice::<Error>(&output.stdout) {
        Ok(error) => {
            Error { cause: format!("the plugin {plugin} failed: {}", error.cause), ..error }
        }
        Err(_) => failed(format!("ended with {} and no CNI error", output.status)),
    })
}
