//! Parses JSON or TOML into a tree of values, and finds the line of a key.

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::Syntax;
use crate::{Error, Result};

const MAX_EXCERPT_LENGTH: usize = 30;

pub fn parse_tree(text: &str, syntax: Syntax) -> Result<Value> {
    let Tree(value) = match syntax {
        Syntax::Toml => toml::from_str(text).map_err(|error| {
            describe_syntax_error(text, error.span().map_or(0, |span| span.start), error.message())
        })?,
        Syntax::Json => serde_json::from_str(text).map_err(|error| {
            let earlier_lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
            let offset =
                earlier_lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            let message = error.to_string();
            let message = match message.rsplit_once(" at line ").map_or(&*message, |parts| parts.0)
            {
                "expected value" => {
                    "expected a JSON value (JSON has no comments, NaN or Infinity; an infinite \
                     bound is null)"
                }
                message => message,
            };
            describe_syntax_error(text, offset, message)
        })?,
    };
    Ok(value)
}

/// An error at the byte `offset`. Its excerpt shows characters that an editor hides.
fn describe_syntax_error(text: &str, offset: usize, message: &str) -> Error {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let line_start = before.rsplit('\n').next().unwrap_or_default();
    let column = 1 + line_start.chars().count();
    let excerpt = line_start.chars().chain(after.chars().take_while(|&c| c != '\n'));
    let excerpt = excerpt.skip(column.saturating_sub(MAX_EXCERPT_LENGTH / 2));
    Error::Syntax {
        line: 1 + before.matches('\n').count() as u64,
        column,
        message: message.to_owned(),
        excerpt: excerpt.take(MAX_EXCERPT_LENGTH).collect::<String>().trim_ascii().to_owned(),
    }
}

/// The line of `key`, or of the longest prefix of it that the file has.
pub fn find_line(text: &str, syntax: Syntax, key: &str) -> Option<usize> {
    let parts: Vec<&str> = key.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect();
    (1..=parts.len()).rev().find_map(|depth| {
        let locator = KeyLocator(&parts[..depth]);
        match syntax {
            Syntax::Toml => {
                let span =
                    locator.deserialize(toml::Deserializer::parse(text).ok()?).err()?.span()?;
                Some(1 + text.get(..span.start)?.matches('\n').count())
            }
            Syntax::Json => Some(
                locator.deserialize(&mut serde_json::Deserializer::from_str(text)).err()?.line(),
            ),
        }
    })
}

/// Values with no duplicate key. TOML's `inf` and `nan`, which JSON lacks, become strings.
struct Tree(Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor).map(Tree)
    }
}

struct TreeVisitor;

macro_rules! visit_scalars {
    ($($method:ident $kind:ty),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a number, string, list or table")
    }

    visit_scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_str &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    /// An integral value, such as `1e6`, becomes an integer, so that it is valid as a count.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(match value {
            _ if !value.is_finite() => value.to_string().into(),
            _ if value.fract() == 0.0 && value.abs() < 1e15 => (value as i64).into(),
            _ => value.into(),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .map(|item| item.map(|Tree(value)| value))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Value, A::Error> {
        let mut values = Map::new();
        while let Some(key) = table.next_key::<String>()? {
            if values.contains_key(&key) {
                return Err(de::Error::custom(format!("duplicate key `{key}`")));
            }
            values.insert(key, table.next_value::<Tree>()?.0);
        }
        Ok(values.into())
    }
}

/// Follows a path of keys and fails at its end, so that the parser's error gives that position.
struct KeyLocator<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for KeyLocator<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.0.is_empty() {
            deserializer.deserialize_any(RejectingVisitor)
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for KeyLocator<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list or table")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        for index in 0.. {
            let is_match = self.0[0].parse() == Ok(index);
            let item = if is_match {
                list.next_element_seed(KeyLocator(&self.0[1..]))?
            } else {
                list.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        while let Some(key) = table.next_key::<String>()? {
            if key == self.0[0] {
                table.next_value_seed(KeyLocator(&self.0[1..]))?;
            } else {
                table.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Refuses every value.
struct RejectingVisitor;

impl Visitor<'_> for RejectingVisitor {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("nothing")
    }
}
