//! Numbers in a sheet, as any language writes them.

/// The zeros of the Arabic, Persian, Devanagari, Bengali, Thai, Burmese and full-width digits.
const ZEROS: [char; 7] = ['\u{660}', '\u{6f0}', '०', '০', '๐', '၀', '０'];
/// The last is Arabic.
const DECIMAL_SIGNS: [char; 3] = ['.', ',', '\u{66b}'];
/// What stands between thousands, besides spaces, and the marks of a text's direction.
const IGNORED: [char; 6] = ['\'', '’', '\u{66c}', '\u{200e}', '\u{200f}', '\u{61c}'];

/// With the digits 0 to 9 in place of any others.
pub fn with_ascii_digits(text: &str) -> String {
    let ascii = |c: char| {
        let mut values = ZEROS.iter().filter_map(|&zero| u32::from(c).checked_sub(zero.into()));
        values.find_map(|value| char::from_digit(value, 10)).unwrap_or(c)
    };
    text.chars().map(ascii).collect()
}

/// `1,000.50`, `1.000,50` or `1 000,50`. Canvas and Moodle write decimals wherever they write
/// thousands, so the last sign is the decimal one.
pub fn parse(cell: &str) -> Option<f64> {
    let text =
        with_ascii_digits(cell).replace(|c: char| c.is_whitespace() || IGNORED.contains(&c), "");
    let (whole, decimals) = text.rsplit_once(DECIMAL_SIGNS).unwrap_or((&text, ""));
    let text = format!("{}.{decimals}", whole.replace(DECIMAL_SIGNS, ""));
    // Rust would read `1.e5`, which in a gradebook is somebody's note.
    text.parse().ok().filter(|_| !text.contains(char::is_alphabetic))
}

/// `None` for a whole number, and for what is no number.
pub fn decimal_sign(cell: &str) -> Option<char> {
    parse(cell)?;
    cell.chars().rfind(|c| DECIMAL_SIGNS.contains(c))
}
