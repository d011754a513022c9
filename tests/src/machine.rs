//! Running things inside a set of namespaces.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use nix::sched::{CloneFlags, setns, unshare};
use serde_json::Value;

use crate::{Process, command};

/// A host, or a network namespace on one. It stays valid across a power cut.
#[derive(Clone, Debug)]
pub struct Machine {
    name: String,
    /// Holds the host's logs, and the PID of its init in `pid`.
    dir: PathBuf,
    /// As the host sees it.
    netns: PathBuf,
}

/// What a command left behind. `code` is `None` if a signal ended it.
#[derive(Clone, Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a command outside any machine.
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")).into()
    }

    pub fn success(&self) -> bool {
        self.code == Some(0)
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn expect_success(self, what: &str) -> String {
        assert!(
            self.success(),
            "{what} failed with {:?}:\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Machine {
    pub(crate) fn new(name: &str, dir: PathBuf) -> Self {
        Self { name: name.to_owned(), dir, netns: "/proc/1/ns/net".into() }
    }

    /// Another network namespace on the same host, by its path there.
    pub fn in_netns(&self, name: &str, netns: impl Into<PathBuf>) -> Self {
        Self { name: name.to_owned(), dir: self.dir.clone(), netns: netns.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path of the network namespace on its host, as in `CNI_NETNS`.
    pub fn netns(&self) -> &Path {
        &self.netns
    }

    /// A scratch folder that has the same path inside and outside, and survives a power cut.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Where the test finds a file (or socket) of this machine. It leads nowhere while that is off.
    pub fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        let inside = inside.as_ref();
        // /var/run is an absolute symlink, which would lead out of the machine.
        let inside = inside
            .strip_prefix("/var/run")
            .map_or_else(|_| inside.into(), |rest| Path::new("/run").join(rest));
        let record = fs::read_to_string(self.dir.join("pid")).unwrap_or_default();
        let pid = record.split_whitespace().next().unwrap_or("off");
        Path::new("/proc").join(pid).join("root").join(inside.strip_prefix("/").unwrap_or(&inside))
    }

    fn join(&self, namespace: impl AsRef<Path>) -> std::io::Result<()> {
        Ok(setns(File::open(self.path(namespace))?, CloneFlags::empty())?)
    }

    /// Runs `job` on a new thread in the network namespace. Sockets and threads made there stay in it.
    #[track_caller]
    pub fn enter<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        self.try_enter(job).unwrap_or_else(|| panic!("{} is off or gone", self.name))
    }

    /// `None` if the machine is off or the namespace is gone.
    pub fn try_enter<T: Send>(&self, job: impl FnOnce() -> T + Send) -> Option<T> {
        thread::scope(|scope| scope.spawn(|| self.join(&self.netns).ok().map(|()| job())).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Runs `job` on a new thread whose child processes belong to the machine. It cannot start threads.
    #[track_caller]
    pub fn as_parent<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        let done = self.enter(|| {
            unshare(CloneFlags::CLONE_FS)?;
            // The mount namespace comes last: it changes what the paths of the others mean.
            for kind in ["uts", "pid", "mnt"] {
                self.join(format!("/proc/1/ns/{kind}"))?;
            }
            std::io::Result::Ok(job())
        });
        done.unwrap_or_else(|error| panic!("cannot enter {}: {error}", self.name))
    }

    /// Starts a command as a direct child of the test, so that its PID can be signalled.
    #[track_caller]
    pub fn start(&self, command: &mut Command) -> Child {
        let started = self.as_parent(|| command.spawn());
        started.unwrap_or_else(|error| panic!("cannot run {command:?} on {}: {error}", self.name))
    }

    /// Runs a command to its end, with `stdin` as its input.
    #[track_caller]
    pub fn output(&self, command: &mut Command, stdin: impl AsRef<[u8]>) -> Output {
        let mut child =
            self.start(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let (mut pipe, input) = (child.stdin.take().unwrap(), stdin.as_ref());
        thread::scope(|scope| {
            if !input.is_empty() {
                // The command is free to exit without reading.
                scope.spawn(move || pipe.write_all(input).ok());
            } else {
                drop(pipe);
            }
            child.wait_with_output().unwrap().into()
        })
    }

    /// Runs a shell script that must succeed, and returns its output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.try_run(script).expect_success(&format!("`{script}` on {}", self.name))
    }

    #[track_caller]
    pub fn try_run(&self, script: &str) -> Output {
        self.output(command("sh").args(["-ec", script]), "")
    }

    /// Runs a shell script that prints JSON, such as `ip -j address`.
    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        let text = self.run(script);
        serde_json::from_str(&text)
            .unwrap_or_else(|error| panic!("`{script}` printed no JSON ({error}): {text}"))
    }

    /// Starts a command in the background, with its output in a log of its own.
    #[track_caller]
    pub fn spawn(&self, command: &mut Command) -> Process {
        let program = Path::new(command.get_program()).file_name().unwrap().display().to_string();
        let path = self.dir.join(format!("{}.log", unique(&program)));
        let log = File::create(&path).unwrap();
        Process::new(
            self.start(command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log)),
            path,
        )
    }

    /// Makes an empty network namespace, as a runtime does before it calls the plugin.
    #[track_caller]
    pub fn container(&self) -> Container {
        let id: String = (0..4).map(|_| format!("{:016x}", fastrand::u64(..))).collect();
        let name = format!("cni-{}", &id[..16]);
        self.run(&format!("ip netns add {name}; ip -n {name} link set lo up"));
        Container {
            machine: self.in_netns(&name, format!("/run/netns/{name}")),
            host: self.clone(),
            id,
        }
    }
}

/// A name that no other in this run, or in an earlier one on a kept lab, has.
pub(crate) fn unique(stem: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{stem}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A pod's sandbox. It lasts until it is destroyed or its host goes down.
#[derive(Clone, Debug)]
pub struct Container {
    machine: Machine,
    pub host: Machine,
    pub id: String,
}

impl Container {
    /// Removes the namespace, with no DEL.
    #[track_caller]
    pub fn destroy(&self) {
        self.host.run(&format!("ip netns delete {}", self.machine.name));
    }
}

impl Deref for Container {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}
