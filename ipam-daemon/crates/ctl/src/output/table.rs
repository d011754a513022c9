//! Columns, as kubectl prints them.

use anyhow::Result;
use comfy_table::presets::NOTHING;

use super::{printable, write};

pub struct Table(comfy_table::Table);

impl Table {
    pub fn new<T: AsRef<str>>(header: impl IntoIterator<Item = T>) -> Self {
        let mut table = Self(comfy_table::Table::new());
        table.0.load_style(NOTHING);
        table.row(header);
        table
    }

    /// An empty cell becomes `-`, so that `awk` counts columns rightly.
    pub fn row<T: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = T>) {
        let shown = |cell: T| match cell.as_ref() {
            "" => "-".to_owned(),
            text => printable(text),
        };
        self.0.add_row(cells.into_iter().map(shown).collect::<Vec<_>>());
    }

    pub fn print(mut self) -> Result<()> {
        for column in self.0.column_iter_mut() {
            column.set_padding((0, 3));
        }
        write(&(self.0.trim_fmt() + "\n"))
    }
}
