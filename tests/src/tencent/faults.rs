//! What can be made to go wrong with a request.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Refuses with this error code, and does nothing.
    Refuse(&'static str),
    /// Accepts the write, whose task then fails.
    FailTask,
    /// Reports that the task succeeded, though it did nothing.
    ForgetTask,
    /// Does the work, but answers 502.
    LoseReply,
    /// Does the work, and never answers.
    Hang,
    /// Lists nothing, and says that there is nothing.
    Empty,
    /// Leaves out the last item, but counts it.
    Truncate,
    /// Leaves out the last item, and does not count it.
    Omit,
}

impl Fault {
    pub(super) fn spoil_list(self, reply: &mut Value) {
        let Some(items) = reply
            .as_object_mut()
            .and_then(|members| members.values_mut().find_map(Value::as_array_mut))
        else {
            return;
        };
        match self {
            Self::Empty => items.clear(),
            Self::Truncate | Self::Omit => drop(items.pop()),
            _ => return,
        }
        if self != Self::Truncate {
            let count = items.len();
            reply["TotalCount"] = json!(count);
        }
    }
}

#[derive(Default)]
pub struct Faults(Vec<(String, usize, Fault)>);

impl Faults {
    pub fn add(&mut self, action: &str, times: usize, fault: Fault) {
        self.0.push((action.to_owned(), times, fault));
    }

    pub fn strike(&mut self, action: &str) -> Option<Fault> {
        let (_, times, fault) =
            self.0.iter_mut().find(|(name, times, _)| name == action && *times > 0)?;
        *times -= 1;
        Some(*fault)
    }

    pub fn pending(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|(_, times, _)| *times > 0)
            .map(|(action, ..)| action.clone())
            .collect()
    }
}
