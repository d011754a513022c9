//! Why the store could not answer.

use ipkeeper_model::Explain;

use crate::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A conditional write found another state than it expected. Read again and decide again.
    #[error("the claim was changed by somebody else")]
    Conflict,
    /// A write that ends this way may still have been applied.
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the API server refused: {0}")]
    Refused(String),
    #[error("the API server cannot be used: {0}")]
    Unavailable(String),
    #[error("no access to a cluster: {0}")]
    Config(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    PoolFile(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 404 | 422) => {
                Self::Refused(status.message)
            }
            kube::Error::Api(status) => {
                Self::Unavailable(format!("{} ({})", status.message, status.code))
            }
            other => {
                // The outer layers say only that a service failed.
                let causes =
                    std::iter::successors(Some(&other as &dyn std::error::Error), |cause| {
                        cause.source()
                    });
                Self::Unavailable(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

impl Explain for Error {
    fn reason(&self) -> &'static str {
        match self {
            Self::Conflict => "Contended",
            Self::Timeout | Self::Refused(_) | Self::Unavailable(_) | Self::Config(_) => {
                "StoreUnavailable"
            }
            Self::File(error) => error.reason(),
            Self::PoolFile(_) => "InvalidPool",
        }
    }

    fn fix(&self) -> String {
        match self {
            Self::Conflict => "try again",
            Self::Timeout | Self::Unavailable(_) => {
                "check that this machine reaches the API server"
            }
            Self::Refused(_) => {
                "check that ipkeeper's CRDs and RBAC are installed and of this version"
            }
            Self::Config(_) => {
                "give --kubeconfig, set KUBECONFIG, or run in a pod with a service account"
            }
            Self::File(error) => return error.fix(),
            Self::PoolFile(_) => "correct the file; it holds StaticIP objects in YAML",
        }
        .to_owned()
    }
}
