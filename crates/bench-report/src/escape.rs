//! Escapes users' text for each output format.

/// Replaces control characters, which a terminal interprets and XML forbids, with spaces.
pub fn replace_control_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Prefixes `'` to text that a spreadsheet would evaluate as a formula, and replaces control
/// characters with spaces.
pub fn escape_spreadsheet(text: &str) -> String {
    let text = replace_control_characters(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// Also replaces mathematical symbols, which pdfLaTeX does not accept, with their commands.
pub fn escape_latex(text: &str) -> String {
    const SYMBOLS: [(char, &str); 32] = [
        ('\\', r"\backslash"),
        ('^', r"\wedge"),
        ('~', r"\sim"),
        ('<', "<"),
        ('>', ">"),
        ('|', "|"),
        ('±', r"\pm"),
        ('−', "-"),
        ('×', r"\times"),
        ('·', r"\cdot"),
        ('√', r"\surd"),
        ('≥', r"\geq"),
        ('≤', r"\leq"),
        ('≈', r"\approx"),
        ('∞', r"\infty"),
        ('²', "^2"),
        ('‖', r"\|"),
        ('Σ', r"\Sigma"),
        ('Θ', r"\Theta"),
        ('Δ', r"\Delta"),
        ('Φ', r"\Phi"),
        ('α', r"\alpha"),
        ('δ', r"\delta"),
        ('ε', r"\varepsilon"),
        ('η', r"\eta"),
        ('θ', r"\theta"),
        ('λ', r"\lambda"),
        ('µ', r"\mu"),
        ('ρ', r"\rho"),
        ('σ', r"\sigma"),
        ('τ', r"\tau"),
        ('φ', r"\phi"),
    ];
    let escape_character = |c: char| match SYMBOLS.iter().find(|symbol| symbol.0 == c) {
        Some((_, command)) => format!("${command}$"),
        None if "&%$#_{}".contains(c) => format!("\\{c}"),
        // Braces keep these from being read as an argument of the `\\` that ends the row above.
        None if "[]*".contains(c) => format!("{{{c}}}"),
        None => c.to_string(),
    };
    replace_control_characters(text).chars().map(escape_character).collect()
}
