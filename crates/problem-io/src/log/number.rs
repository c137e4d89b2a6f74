//! Parses numbers with decimal commas, grouped thousands and units.

use sysid::lagged::MAX_MAGNITUDE;

use crate::Result;
use crate::error::ensure;

/// A column with more nonzero numbers than this before its first unit has no unit.
const MAX_PLAIN_CELLS_BEFORE_UNIT: u64 = 10;

/// The separator between the integer part of a number and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// 1.5
    Point,
    /// 1,5
    Comma,
}

impl DecimalMark {
    /// The decimal mark, and the one that may then group thousands.
    fn get_characters(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }

    /// The mark that `cell` must be using, if it can be read in only one way.
    pub(super) fn infer(cell: &[u8]) -> Option<Self> {
        match (parse_number(cell, Self::Point), parse_number(cell, Self::Comma)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

/// Whether `cell` is a number with either mark, and possibly a unit.
pub(super) fn is_number(cell: &[u8]) -> bool {
    let number = split_unit(cell).0;
    parse_number(number, DecimalMark::Point)
        .or_else(|| parse_number(number, DecimalMark::Comma))
        .is_some()
}

/// Splits `20.5 °C` into the number and the unit, which is empty if there is none.
pub(super) fn split_unit(cell: &[u8]) -> (&[u8], &[u8]) {
    let follows_digit = |i: usize| i > 0 && cell[i - 1].is_ascii_digit();
    let is_exponent = |i: usize| {
        matches!(
            cell[i..],
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]
        )
    };
    // The longest prefix that ends in a digit and has no letter.
    let letter = (0..cell.len())
        .find(|&i| (cell[i].is_ascii_alphabetic() || cell[i] == b'%') && !is_exponent(i));
    let Some(end) = (0..=letter.unwrap_or(cell.len())).rfind(|&i| follows_digit(i)) else {
        return (cell, &[]);
    };
    let unit = cell[end..].trim_ascii_start();
    let starts_like_unit = unit
        .first()
        .is_some_and(|&byte| byte.is_ascii_alphabetic() || byte == b'%' || !byte.is_ascii());
    let has_number = unit.windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit));
    if starts_like_unit && !has_number { (&cell[..end], unit) } else { (cell, &[]) }
}

/// The unit of one signal's cells.
#[derive(Debug, Clone, Default)]
pub(super) struct UnitState {
    unit: Vec<u8>,
    /// The cells so far that had a number and no unit.
    plain_count: u64,
}

/// Parses cells with one decimal mark: the given one, or the first that a cell shows.
pub(super) struct NumberParser {
    mark: Option<DecimalMark>,
}

impl NumberParser {
    pub fn new(mark: Option<DecimalMark>) -> Self {
        Self { mark }
    }

    /// Returns the cell's value, or NaN if it holds no finite number.
    pub fn parse(&mut self, cell: &[u8], state: &mut UnitState) -> Result<f64> {
        let number = match cell.strip_suffix(&state.unit[..]) {
            Some(number) if !state.unit.is_empty() => number.trim_ascii_end(),
            _ => cell,
        };
        let plain = match self.mark {
            Some(DecimalMark::Comma) => parse_plain_with_comma(number),
            _ => str::from_utf8(number).ok().and_then(|text| text.parse().ok()),
        };
        match plain {
            Some(value) if value.abs() <= MAX_MAGNITUDE => {
                state.plain_count += u64::from(value != 0.0);
                Ok(value)
            }
            _ if cell.is_empty() => Ok(f64::NAN),
            _ => self.parse_with_unit(cell, state),
        }
    }

    #[cold]
    fn parse_with_unit(&mut self, cell: &[u8], state: &mut UnitState) -> Result<f64> {
        let (number, unit) = split_unit(cell);
        // Among plain numbers, `3 errors` is a note.
        if !unit.is_empty()
            && state.unit.is_empty()
            && state.plain_count > MAX_PLAIN_CELLS_BEFORE_UNIT
        {
            return Ok(f64::NAN);
        }
        let value = self.parse_formatted(number)?;
        if !unit.is_empty() && !value.is_nan() {
            let [text, expected] = [cell, &state.unit].map(String::from_utf8_lossy);
            ensure!(
                state.unit.is_empty() || state.unit == unit,
                "{text:?} has another unit than the earlier cells, {expected:?}; export the column in one unit"
            );
            state.unit = unit.to_vec();
        }
        Ok(value)
    }

    fn parse_formatted(&mut self, cell: &[u8]) -> Result<f64> {
        let text = String::from_utf8_lossy(cell);
        let inferred = DecimalMark::infer(cell);
        self.mark = self.mark.or(inferred);
        ensure!(
            inferred.is_none() || inferred == self.mark,
            "{text:?} has another decimal mark than the rest of the log"
        );
        let Some(value) = parse_number(cell, self.mark.unwrap_or(DecimalMark::Point)) else {
            return Ok(f64::NAN);
        };
        ensure!(
            self.mark.is_some() || !text.contains(','),
            "the comma in {text:?} may mark decimals or thousands; say which with --decimal"
        );
        if !value.is_finite() && !text.contains(|c: char| c.is_ascii_digit()) {
            return Ok(f64::NAN);
        }
        ensure!(value.abs() <= MAX_MAGNITUDE, "{text} is beyond ±{MAX_MAGNITUDE:e}");
        Ok(value)
    }
}

fn parse_plain_with_comma(cell: &[u8]) -> Option<f64> {
    let mut buffer = [0; 32];
    let swapped = buffer.get_mut(..cell.len())?;
    for (to, &from) in swapped.iter_mut().zip(cell) {
        *to = match from {
            b',' => b'.',
            b'.' => return None,
            other => other,
        };
    }
    str::from_utf8(swapped).ok()?.parse().ok()
}

/// Reads a truth value, or a number whose thousands may be grouped.
fn parse_number(cell: &[u8], mark: DecimalMark) -> Option<f64> {
    for (word, value) in [("true", 1.0), ("false", 0.0), ("on", 1.0), ("off", 0.0)] {
        if cell.eq_ignore_ascii_case(word.as_bytes()) {
            return Some(value);
        }
    }
    let (decimal, grouping) = mark.get_characters();
    let text = str::from_utf8(cell).ok()?.trim().trim_matches('"').replace('−', "-");
    let digits = text.trim_start_matches(['+', '-']);
    let sign = &text[..text.len() - digits.len()];
    let (whole, fraction) = match digits.split_once(decimal) {
        Some((whole, fraction)) => (whole, format!(".{fraction}")),
        None => (digits, String::new()),
    };
    let groups: Vec<&str> = whole.split([grouping, ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_leading_group = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit());
        if !is_leading_group || !rest.iter().all(is_group) {
            return None;
        }
    }
    format!("{sign}{}{fraction}", groups.concat()).parse().ok()
}
