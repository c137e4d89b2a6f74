//! Detects from the start of a log how its cells are separated, and where its header and data are.

use super::number::{DecimalMark, is_number, split_unit};
use super::records::{Dialect, MAX_ROW_BYTES, Records};
use crate::Result;
use crate::error::{ensure, invalid};

/// The length of the prefix that is examined.
pub const HEAD_BYTES: u64 = 2 * MAX_ROW_BYTES;
const HEAD_ROWS: usize = 300;

pub struct Layout {
    pub dialect: Dialect,
    /// The number of rows above the data: titles, the header, units.
    pub preamble_row_count: usize,
    /// The maximum number of cells in a row.
    pub width: usize,
    /// The header; empty if there is none.
    pub names: Vec<String>,
    /// The first rows of data.
    rows: Vec<Row>,
}

struct Row {
    cells: Vec<String>,
    number_count: usize,
    is_comment: bool,
    /// Whether blanks separate the cells.
    is_spaced: bool,
}

impl Layout {
    /// `requested` are the columns that the caller will look for, which identify the header.
    pub fn detect(head: &[u8], requested: &[String]) -> Result<Self> {
        ensure!(
            !head.contains(&0),
            "this is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as CSV in UTF-8"
        );
        let (dialect, mut rows) = split_rows(head)?;
        let data_width = compute_median(&rows, |row| row.cells.len());
        let first_full = find_first_full_row(&rows, data_width);
        let header = find_header(&rows[..first_full], requested, data_width);
        let mut names = header.map_or(Vec::new(), |index| rows[index].parse_names());
        let data = &rows[first_full..];
        let max_width = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let width = if dialect.separator == b' ' {
            if names.len() != data_width {
                ensure!(
                    requested.iter().all(|column| column.parse::<usize>().is_ok())
                        || names.is_empty(),
                    "the header has {} words but the rows have {data_width} cells; \
                     quote names that contain spaces, or choose the columns by number",
                    names.len()
                );
                names.clear();
            }
            data_width
        } else if names.is_empty() {
            // With no header, only a note may make a row longer than the median.
            let has_notes = |row: &Row| row.cells.len() == max_width && row.ends_in_text();
            if data.iter().any(has_notes) { max_width } else { data_width }
        } else {
            // R writes row numbers under no name. A decimal point rules out a decimal comma as the
            // cause of the extra cell.
            let has_point = |row: &Row| row.cells.iter().any(|cell| cell.contains('.'));
            let numbers: Option<Vec<u64>> =
                data.iter().map(|row| row.cells[0].parse().ok()).collect();
            let is_numbered = numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a < b));
            if names.len() + 1 == data_width && is_numbered && data.iter().any(has_point) {
                names.insert(0, String::new());
            }
            ensure!(
                names.len() >= data_width,
                "the header has {} names but the rows have {data_width} cells; \
                 name every column, or separate numbers with decimal commas by semicolons",
                names.len()
            );
            names.len()
        };
        let preamble_row_count = find_data_start(&rows, header, first_full, data_width);
        rows.drain(..preamble_row_count);
        rows.retain(|row| !row.is_comment);
        Ok(Self { dialect, preamble_row_count, width, names, rows })
    }

    /// The nonempty cells of `column` in the first rows of data.
    pub fn list_cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows
            .iter()
            .filter_map(move |row| row.cells.get(column))
            .map(String::as_str)
            .filter(|cell| !cell.is_empty())
    }

    /// The decimal mark, if the first cells of `columns` show it.
    pub fn infer_decimal_mark(&self, columns: &[usize]) -> Option<DecimalMark> {
        let mut numbers = columns
            .iter()
            .flat_map(|&column| self.list_cells(column))
            .map(|cell| split_unit(cell.as_bytes()).0);
        let has_comma = numbers.clone().any(|number| number.contains(&b',') && is_number(number));
        numbers
            .find_map(DecimalMark::infer)
            .or((has_comma && self.dialect.separator == b';').then_some(DecimalMark::Comma))
    }

    pub fn get_name(&self, column: usize) -> String {
        match self.names.get(column) {
            Some(name) if !name.is_empty() => name.clone(),
            _ => format!("column {}", column + 1),
        }
    }

    /// Returns the index of each of `requested`, which are names or numbers from 1.
    pub fn find_columns(&self, requested: &[String]) -> Result<Vec<usize>> {
        let (names, width, mut columns) = (&self.names, self.width, Vec::new());
        for column in requested {
            let is_exact = names.iter().any(|name| name == column.trim());
            let matches =
                |name: &str| if is_exact { name == column.trim() } else { is_named(name, column) };
            let mut named = (0..names.len()).filter(|&index| matches(&names[index]));
            let index = match (named.next(), named.next()) {
                (Some(first), Some(second)) => {
                    let (first, second) = (first + 1, second + 1);
                    return Err(invalid!(
                        "columns {first} and {second} are both named {column:?}; choose one by number"
                    ));
                }
                (Some(index), None) => index,
                _ => {
                    let index = column
                        .trim()
                        .parse::<usize>()
                        .ok()
                        .and_then(|number| number.checked_sub(1));
                    index.filter(|&index| index < width).ok_or_else(|| match names[..] {
                        [] => invalid!(
                            "no column {column:?}: there is no header, so use 1 to {width}"
                        ),
                        _ => invalid!("no column {column:?}: use 1 to {width} or one of {names:?}"),
                    })?
                }
            };
            ensure!(!columns.contains(&index), "column {column:?} is chosen twice");
            columns.push(index);
        }
        Ok(columns)
    }
}

impl Row {
    /// The cells as names, without quotes, and without the `#` that NumPy puts before a header.
    fn parse_names(&self) -> Vec<String> {
        let mut cells: Vec<&str> = self.cells.iter().map(String::as_str).collect();
        if cells[0] == "#" && cells.len() > 1 && self.is_spaced {
            cells.remove(0);
        }
        cells[0] = cells[0].strip_prefix("# ").unwrap_or(cells[0]);
        cells.iter().map(|cell| cell.trim().trim_matches(['"', '\'']).trim().to_owned()).collect()
    }

    fn ends_in_text(&self) -> bool {
        self.cells.last().is_some_and(|cell| !is_number(cell.as_bytes()))
    }
}

/// Splits the head with the separator that yields the most numbers for its cells.
fn split_rows(head: &[u8]) -> Result<(Dialect, Vec<Row>)> {
    let has_cr_line_ends = !head.contains(&b'\n');
    let line_end = if has_cr_line_ends { b'\r' } else { b'\n' };
    let whole_lines = match head.iter().rposition(|&byte| byte == line_end) {
        Some(last) if head.len() as u64 == HEAD_BYTES => &head[..last],
        _ => head,
    };
    let mut best: Option<(f64, Dialect, Vec<Row>)> = None;
    let mut failure = None;
    for separator in *b"\t;|, " {
        let dialect = Dialect { separator, has_cr_line_ends };
        let (rows, result) = read_rows(whole_lines, dialect);
        failure = failure.or(result.err());
        let (numbers, cells) = (
            compute_median(&rows, |row| row.number_count),
            compute_median(&rows, |row| row.cells.len()),
        );
        if numbers == 0 || cells < 2 {
            continue;
        }
        // Commas and spaces also occur inside cells; the other separators do not.
        let score = if b", ".contains(&separator) { numbers as f64 / cells as f64 } else { 1.0 };
        // An incidental tab among spaces splits only the rows that it is in.
        let later = &rows[rows.len() / 2..];
        let is_incidental =
            2 * later.iter().filter(|row| row.number_count > 0).count() <= later.len();
        let score = if is_incidental { 0.5 * score } else { score };
        if best.as_ref().is_none_or(|(best, ..)| score > *best) {
            best = Some((score, dialect, rows));
        }
    }
    match (best, failure) {
        (Some((_, dialect, rows)), _) => Ok((dialect, rows)),
        (None, Some(failure)) => Err(failure),
        (None, None) => Err(invalid!(
            "found no rows of numbers in columns separated by commas, semicolons, tabs or spaces"
        )),
    }
}

/// The first rows, and the error that ended them, if any.
fn read_rows(head: &[u8], dialect: Dialect) -> (Vec<Row>, Result<()>) {
    let (mut records, mut rows) = (Records::new(head, dialect), Vec::new());
    while rows.len() < HEAD_ROWS {
        match records.advance() {
            Ok(true) => {}
            result => return (rows, result.map(drop)),
        }
        let cells = (0..records.width()).map(|column| records.get_cell(column));
        rows.push(Row {
            number_count: cells.clone().filter(|cell| is_number(cell)).count(),
            cells: cells.map(|cell| String::from_utf8_lossy(cell).into_owned()).collect(),
            is_comment: records.is_comment(),
            is_spaced: dialect.separator == b' ',
        });
    }
    (rows, Ok(()))
}

/// The median over the later half of the rows, which is past any title.
fn compute_median(rows: &[Row], count: impl Fn(&Row) -> usize) -> usize {
    let later = rows[rows.len() / 2..].iter().filter(|row| !row.is_comment && row.number_count > 0);
    let mut counts: Vec<usize> = later.map(count).collect();
    counts.sort_unstable();
    counts.get(counts.len() / 2).copied().unwrap_or(0)
}

/// The first row that has as many numbers as most rows.
fn find_first_full_row(rows: &[Row], width: usize) -> usize {
    let numbers = compute_median(rows, |row| row.number_count);
    let is_full =
        |row: &Row| !row.is_comment && row.number_count >= numbers && row.cells.len() >= width;
    rows.iter().position(is_full).unwrap_or(rows.len() / 2)
}

/// The row above the data that has the most requested names, or else the first of the last
/// rows that are as wide as the data and mostly text.
fn find_header(preamble: &[Row], requested: &[String], width: usize) -> Option<usize> {
    let named = |row: &Row| {
        let names = row.parse_names();
        let is_name = |column: &&String| column.parse::<usize>().is_err();
        requested
            .iter()
            .filter(is_name)
            .filter(|column| names.iter().any(|n| is_named(n, column)))
            .count()
    };
    let best = (0..preamble.len()).max_by_key(|&index| named(&preamble[index]))?;
    if named(&preamble[best]) > 0 {
        return Some(best);
    }
    let is_text = |row: &Row| row.number_count == 0 && row.cells.len() >= width;
    let last = preamble.iter().rposition(is_text)?;
    Some(preamble[..last].iter().rposition(|row| !is_text(row)).map_or(0, |other| other + 1))
}

pub fn is_named(name: &str, requested: &str) -> bool {
    name.to_lowercase() == requested.trim().to_lowercase()
}

/// The first row of data, which may have gaps and so come before the first full one.
fn find_data_start(rows: &[Row], header: Option<usize>, first_full: usize, width: usize) -> usize {
    // With no header to end it, a title such as `Period, 0.5` is recognized by its label and width.
    let is_title = |row: &Row| {
        header.is_none() && row.cells.len() != width && row.cells[0].contains(char::is_alphabetic)
    };
    let is_data = |row: &Row| !row.is_comment && row.number_count > 0 && !is_title(row);
    let earliest = header.map_or(0, |index| index + 1);
    match header {
        Some(_) => (earliest..first_full).find(|&index| is_data(&rows[index])),
        None => (earliest..first_full).rev().take_while(|&index| is_data(&rows[index])).last(),
    }
    .unwrap_or(first_full)
}
