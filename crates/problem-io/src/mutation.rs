//! Seeded mutations of files, for fuzzing the readers.

use lqr_core::Rng;

const TOKENS: [&str; 26] = [
    ",",
    ";",
    "\t",
    " ",
    "\n",
    "\r",
    "\"",
    "#",
    ".",
    "-",
    "0",
    "e",
    "1e99",
    "1e308",
    "1e-320",
    "NaN",
    "null",
    "[",
    "]",
    "{",
    "}",
    ":",
    "\u{feff}",
    "−",
    "18446744073709551615",
    "true",
];

/// The value of `TRIMTAB_FUZZ_ROUNDS`, or else `default_count`.
pub fn read_round_count(default_count: usize) -> usize {
    std::env::var("TRIMTAB_FUZZ_ROUNDS").map_or(default_count, |rounds| rounds.parse().unwrap())
}

/// A copy with one to three edits.
pub fn mutate(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..=rng.uniform_index(3) {
        let start = rng.uniform_index(bytes.len() + 1);
        let end = bytes.len().min(start + rng.uniform_index(9));
        let token = TOKENS[rng.uniform_index(TOKENS.len())].as_bytes().to_vec();
        let (range, new) = match rng.uniform_index(12) {
            0 => (start..bytes.len(), Vec::new()),
            1 | 2 => (start..end, Vec::new()),
            3 => (start..start, bytes[start..end].repeat(rng.uniform_index(40))),
            4 | 5 => (start..end.min(start + 1), vec![rng.next_u64() as u8]),
            6..=8 => (start..start, token),
            _ => (start..end, token),
        };
        bytes.splice(range, new);
    }
    bytes
}
