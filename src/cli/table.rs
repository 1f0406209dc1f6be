//! Aligned columns. In a terminal the last one is cut to fit; in a pipe nothing is.

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};

use super::output;

const GAP: &str = "  ";
/// The last column is never cut shorter than this.
const NARROWEST: usize = 24;

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: output::one_line(text.as_ref()), style }
    }

    /// The value, or a dash.
    pub fn maybe(value: Option<impl ToString>) -> Self {
        value.map_or_else(|| Self::styled("-", Style::new().dim()), |it| it.to_string().into())
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text, Style::new())
    }
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
    right_aligned: &'static [usize],
    indent: usize,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(headings.iter().map(|heading| Cell::styled(heading, Style::new().dim())));
        table
    }

    /// A table without headings, set in from the margin.
    pub fn indented() -> Self {
        Self { indent: 2, ..Self::default() }
    }

    pub fn align_right(mut self, columns: &'static [usize]) -> Self {
        self.right_aligned = columns;
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn print(&self) {
        output::bytes(self.render(output::width()).as_bytes());
    }

    fn render(&self, room: Option<usize>) -> String {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell: &Cell| measure_text_width(&cell.text)).max().unwrap_or(0)
        };
        let mut widths: Vec<_> = (0..columns).map(widest).collect();
        if let (Some(room), Some((last, others))) = (room, widths.split_last_mut()) {
            let taken = self.indent + others.iter().map(|it| it + GAP.len()).sum::<usize>();
            *last = room.saturating_sub(taken).max(NARROWEST).min(*last);
        }
        let mut text = String::new();
        for row in &self.rows {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let is_right = self.right_aligned.contains(&column);
                let side = if is_right { Alignment::Right } else { Alignment::Left };
                let shown = cell.style.apply_to(truncate_str(&cell.text, width, "…")).to_string();
                pad_str(&shown, width, side, None).into_owned()
            });
            let line = cells.collect::<Vec<_>>().join(GAP);
            text.extend([&" ".repeat(self.indent), line.trim_end(), "\n"]);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_the_last_is_cut_only_for_a_terminal() {
        let mut table = Table::indented().align_right(&[1]);
        table.row(["日本", "1", "one\ntwo \u{1b}[2J"].map(Cell::from));
        table.row(["a", "100", &"x".repeat(40)].map(Cell::from));
        let first = "  日本    1  one two \\u{1b}[2J\n";
        assert_eq!(table.render(None), format!("{first}  a     100  {}\n", "x".repeat(40)));
        assert_eq!(table.render(Some(43)), format!("{first}  a     100  {}…\n", "x".repeat(29)));
    }
}
