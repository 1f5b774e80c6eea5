//! A CSV file, however a spreadsheet saved it. Each cell knows its bytes, so that one column can be
//! changed and all the rest left as it was.

use anyhow::{Result, anyhow, bail};
use csv_core::ReadFieldResult;
use files::shown;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;
const MARK: &str = "\u{feff}";

pub struct Sheet {
    bytes: Vec<u8>,
    delimiter: u8,
    pub header: Row,
    pub rows: Vec<Row>,
}

pub struct Row {
    /// As a spreadsheet numbers it.
    pub number: usize,
    cells: Vec<Cell>,
}

struct Cell {
    text: String,
    span: Range<usize>,
}

impl Row {
    /// Empty if the row is too short to have it.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.text.trim())
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.text.trim())
    }
}

impl Sheet {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = files::read_limited(path, MAX_BYTES)?;
        match bytes[..] {
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, ..] => {
                bail!("{} is in a spreadsheet's own format. Save it as CSV.", shown(path))
            }
            // UTF-16, whose delimiters are not single bytes.
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                let text = record::text::decode(&bytes);
                let text = text.map_err(|why| anyhow!("{}: {why}", shown(path)))?;
                bytes = format!("{MARK}{text}").into_bytes();
            }
            _ => {}
        }
        let mut start = if bytes.starts_with(MARK.as_bytes()) { MARK.len() } else { 0 };
        // A note to Excel.
        if bytes[start..].starts_with(b"sep=") {
            start = bytes.len().min(start + "sep=;".len());
        }
        let width =
            |delimiter: &u8| rows_of(&bytes, start, *delimiter).next().map(|it| it.cells.len());
        let delimiter = [b'\t', b';', b','].into_iter().max_by_key(width).unwrap_or(b',');
        let mut rows = Vec::from_iter(rows_of(&bytes, start, delimiter));
        if rows.is_empty() {
            bail!("{} is empty. Export it again.", shown(path));
        }
        Ok(Self { header: rows.remove(0), rows, bytes, delimiter })
    }

    /// The first column with the first of these names that there is. They are in lower case.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        let is = |text: &str, name: &str| text.to_lowercase().replace('_', " ") == name;
        names.iter().find_map(|name| self.header.texts().position(|text| is(text, name)))
    }

    pub fn width(&self) -> usize {
        self.header.cells.len()
    }

    /// The cells below the heading.
    pub fn cells_in(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column))
    }

    /// The file, with these texts in one column, by the index of their row. They must have no quotes.
    pub fn with_column(&self, column: usize, texts: &BTreeMap<usize, String>) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut copied = 0;
        for (&row, text) in texts {
            let cells = &self.rows[row].cells;
            let end = cells[cells.len() - 1].span.end;
            let span = cells.get(column).map_or(end..end, |cell| cell.span.clone());
            bytes.extend(&self.bytes[copied..span.start]);
            bytes.extend(vec![self.delimiter; (column + 1).saturating_sub(cells.len())]);
            // A decimal comma would otherwise end the cell.
            let quote = if text.as_bytes().contains(&self.delimiter) { "\"" } else { "" };
            bytes.extend(format!("{quote}{text}{quote}").as_bytes());
            copied = span.end;
        }
        bytes.extend(&self.bytes[copied..]);
        bytes
    }
}

/// The rows that are not blank.
fn rows_of(bytes: &[u8], mut at: usize, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
    let mut buffer = vec![0; bytes.len() + 1];
    let mut number = 0;
    let next_row = move || {
        let mut cells = Vec::new();
        // The reader passes over line ends before a row.
        let mut start = at + bytes[at..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let mut length = 0;
        loop {
            let (result, read, written) = reader.read_field(&bytes[at..], &mut buffer[length..]);
            at += read;
            length += written;
            let ReadFieldResult::Field { record_end } = result else {
                if result == ReadFieldResult::End {
                    return None;
                }
                continue;
            };
            // The last byte that was read ended the cell, unless the end of the file did.
            let span = start..at - usize::from(read > 0);
            cells
                .push(Cell { text: String::from_utf8_lossy(&buffer[..length]).into_owned(), span });
            (start, length) = (at, 0);
            if record_end {
                number += 1;
                return Some(Row { number, cells });
            }
        }
    };
    std::iter::from_fn(next_row).filter(|row| row.texts().any(|text| !text.is_empty()))
}
