//! Writes that run on after their reply.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::action::{Action, DESCRIBE_TASK_STATUS, DESCRIBE_VPC_TASK_RESULT};
use super::{Client, Receipt};
use crate::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What either service says of a task.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Task {
    /// A number from CLB, a word from VPC.
    status: Value,
    #[serde(alias = "Output")]
    message: String,
    pub load_balancer_ids: Vec<String>,
}

impl Client {
    /// Sends a CLB or VPC write and waits until it has taken effect.
    pub async fn run_task(&self, action: Action, request: Value) -> Result<()> {
        let receipt: Receipt = self.call(action, request).await?;
        self.finish_task(action, &receipt.request_id).await.map(drop)
    }

    pub async fn finish_task(&self, action: Action, id: &str) -> Result<Task> {
        let poll = if action.service == DESCRIBE_TASK_STATUS.service {
            DESCRIBE_TASK_STATUS
        } else {
            DESCRIBE_VPC_TASK_RESULT
        };
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        while Instant::now() < deadline {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause.mul_f32(1.5));
            match self.call::<Task>(poll, json!({"TaskId": id})).await {
                Ok(task) if task.status == 0 || task.status == "SUCCESS" => return Ok(task),
                Ok(task) if task.status == 1 || task.status == "FAILED" => {
                    return Err(Error::new(
                        ErrorKind::Failed,
                        format!("{action}: the task failed: {}", task.message),
                    ));
                }
                Err(error) if !error.is_transient() => return Err(error),
                _ => {}
            }
        }
        Err(Error::new(
            ErrorKind::Failed,
            format!("{action}: the task is still running after {PATIENCE:?}"),
        ))
    }
}
