/// The result of a cloud operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Our flags, variables or configuration file are wrong.
    Config,
    /// The credentials were refused, or lack a permission.
    Denied,
    /// A quota or limit of the cloud is used up.
    Quota,
    /// Something that we cannot show to be ours is in the way.
    NotOurs,
    /// What was asked for is wrong, or this cloud cannot do it.
    Invalid,
    /// The thing does not exist.
    NotFound,
    /// The cloud did nothing, and asks us to come back later.
    Throttled,
    /// No usable answer came. A write may or may not have happened.
    Unavailable,
    /// The cloud refused for another reason, or its task failed.
    Failed,
}

impl ErrorKind {
    /// The value of the `result` label of metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Denied => "denied",
            Self::Quota => "quota",
            Self::NotOurs => "not_ours",
            Self::Invalid => "invalid",
            Self::NotFound => "not_found",
            Self::Throttled => "throttled",
            Self::Unavailable => "unavailable",
            Self::Failed => "failed",
        }
    }
}

/// A failure whose message is shown to users as it is, so it never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cloud's own name for the failure; empty if it gave none.
    pub code: String,
    /// The cause and the fix. Request IDs go to the log, so that a repeated failure reads the same.
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, code: String::new(), message: message.into() }
    }

    #[must_use]
    pub fn with_code(self, code: impl Into<String>) -> Self {
        Self { code: code.into(), ..self }
    }

    /// Appends what to do about it.
    #[must_use]
    pub fn with_advice(self, advice: impl std::fmt::Display) -> Self {
        Self { message: format!("{}; {advice}", self.message), ..self }
    }

    /// Whether the same call may succeed soon with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Throttled | ErrorKind::Unavailable)
    }
}
