//! Byte counts, as people write and read them.

use serde::de::{self, Deserialize, Deserializer, Visitor};
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

/// A number of bytes, written as `"64 MiB"`, `"1.5GB"` or a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// The same for an allowance, which may be none at all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeOrZero(pub u64);

const EXPECTED: &str = "a size such as \"64 MiB\" (units: B, KiB, MiB, GiB, kB, MB, GB)";

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            SizeOrZero(0) => Err(not_a_size(text)),
            SizeOrZero(bytes) => Ok(Self(bytes)),
        }
    }
}

fn not_a_size(text: &str) -> String {
    format!("expected {EXPECTED}, not {text:?}")
}

impl FromStr for SizeOrZero {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || not_a_size(text);
        let compact = text.trim().replace('_', "").to_lowercase();
        let (number, unit) =
            compact.split_at(compact.find(char::is_alphabetic).unwrap_or(compact.len()));
        let scale: u64 = match unit {
            "" | "b" | "byte" | "bytes" => 1,
            "kib" | "k" => 1 << 10,
            "mib" | "m" => 1 << 20,
            "gib" | "g" => 1 << 30,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            _ => return Err(wrong()),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| wrong())? * scale as f64;
        let is_zero = bytes == 0.0 && bytes.is_sign_positive();
        if is_zero || (1.0..1e18).contains(&bytes) {
            Ok(Self(bytes.round() as u64))
        } else {
            Err(wrong())
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_bytes(self.0))
    }
}

/// Reads a size as text, though it may have been written as a number.
struct TextOrNumber<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for TextOrNumber<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<T, E> {
        self.visit_str(&bytes.to_string())
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber(PhantomData))
    }
}

impl<'de> Deserialize<'de> for SizeOrZero {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber(PhantomData))
    }
}

/// Three digits or so, in the largest unit that keeps the number at one or more: `644 KiB`.
pub fn format_bytes(bytes: u64) -> String {
    let (scale, unit) = unit_for(bytes);
    let value = bytes as f64 / scale as f64;
    let decimals = if value < 10.0 { 2 } else { usize::from(value < 100.0) };
    let number = format!("{value:.decimals$}");
    let number =
        if decimals > 0 { number.trim_end_matches('0').trim_end_matches('.') } else { &number };
    format!("{number} {unit}")
}

/// The largest unit of which there is at least one, and its bytes.
pub fn unit_for(bytes: u64) -> (u64, &'static str) {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    units.into_iter().find(|(scale, _)| bytes >= *scale).unwrap_or((1, "B"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["64 MiB", "64MiB", " 64\u{a0}mib ", "64M", "0.0625 GiB", "67_108_864"] {
            assert_eq!(text.parse(), Ok(Size(64 << 20)), "{text}");
        }
        assert_eq!("768 MB".parse(), Ok(Size(768_000_000)));
        for text in ["", "MiB", "-1 MiB", "1,5 GiB", "64 Mbit", "0", "nan"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_shown_with_three_digits() {
        let shown = [0, 4, 100, 1536, 659_456, 36 << 20, 8_519_680].map(format_bytes);
        assert_eq!(shown, ["0 B", "4 B", "100 B", "1.5 KiB", "644 KiB", "36 MiB", "8.12 MiB"]);
    }
}
