//! Formats numbers for display.

/// Rounds to four significant digits, with an exponent for magnitudes outside `[1e-3, 1e7)`.
pub fn format_number(value: f64) -> String {
    format_significant(value, 4)
}

pub(crate) fn format_significant(value: f64, digit_count: usize) -> String {
    let magnitude = value.abs();
    if magnitude == 0.0 || !magnitude.is_finite() {
        return (value + 0.0).to_string();
    }
    let scientific = format!("{value:.*e}", digit_count - 1);
    let rounded: f64 = scientific.parse().unwrap_or(value);
    if (1e-3..1e7).contains(&magnitude) { rounded.to_string() } else { format!("{rounded:e}") }
}
