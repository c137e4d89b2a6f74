//! The text of a problem file.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tree::{find_line, parse_tree};
use super::{KeyDeclaration, Problem};
use crate::error::{check_limit, invalid};
use crate::{Error, Result};

/// An entry takes up to 200 bytes while the file is parsed, and a list or table five times that.
const MAX_ENTRY_COUNT: usize = 5_000_000;

/// The syntax of a problem file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// A `.toml` file.
    Toml,
    /// A `.json` file.
    Json,
}

impl Syntax {
    /// The syntax that the extension of `path` names, in either case.
    ///
    /// # Errors
    /// For any other extension.
    pub fn from_path(path: &Path) -> Result<Self> {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "toml" => Ok(Self::Toml),
            Some(extension) if extension == "json" => Ok(Self::Json),
            _ => Err(invalid!("a problem file's name must end in .toml or .json").in_file(path)),
        }
    }

    /// Enough for several matrices of the largest size. The TOML parser needs more memory per byte.
    fn max_byte_count(self) -> usize {
        if self == Self::Toml { 16 << 20 } else { 64 << 20 }
    }
}

/// A problem file's name and text. Each command parses it, and refuses keys that it cannot honour.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Document {
    // Journals store the other two fields, by these names.
    #[serde(skip)]
    name: String,
    is_toml: bool,
    text: String,
}

impl Document {
    /// Reads a `.toml` or `.json` file.
    ///
    /// # Errors
    /// If it cannot be read, is not UTF-8, or exceeds a size limit.
    pub fn read(path: &Path) -> Result<Self> {
        let (syntax, mut text) = (Syntax::from_path(path)?, String::new());
        let byte_limit = syntax.max_byte_count() as u64 + 1;
        std::fs::File::open(path)
            .and_then(|file| file.take(byte_limit).read_to_string(&mut text))
            .map_err(Error::from_io("read", path))?;
        Self::from_text(&path.display().to_string(), &text, syntax)
    }

    /// A file with this text. Errors are prefixed by `name`, unless it is empty.
    ///
    /// # Errors
    /// If `text` exceeds a size limit.
    pub fn from_text(name: &str, text: &str, syntax: Syntax) -> Result<Self> {
        let document = Self {
            name: name.to_owned(),
            is_toml: syntax == Syntax::Toml,
            text: text.trim_start_matches('\u{feff}').to_owned(),
        };
        let weigh = |byte| usize::from(byte == b',') + 5 * usize::from(matches!(byte, b'[' | b'{'));
        let entry_count = text.bytes().map(weigh).sum();
        let quantity = "the number of entries, counting a list or table as five,";
        check_limit("the size in bytes", text.len(), syntax.max_byte_count())
            .and(check_limit(quantity, entry_count, MAX_ENTRY_COUNT))
            .map_err(|error| document.locate_error(error))?;
        Ok(document)
    }

    /// An unnamed file with these keys and values.
    ///
    /// # Errors
    /// If `value` exceeds a size limit.
    pub fn from_value(value: &Value) -> Result<Self> {
        Self::from_text("", &value.to_string(), Syntax::Json)
    }

    /// The text, without a byte-order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Writes the file in the syntax that the extension of `path` names. Comments and layout are kept
    /// if that is its own.
    ///
    /// # Errors
    /// If it cannot be written, or has a `null` in a list and `path` is a `.toml` file.
    pub fn write(&self, path: &Path) -> Result<()> {
        let text = match Syntax::from_path(path)? {
            syntax if syntax == self.syntax() => self.text.clone(),
            Syntax::Json => format!("{:#}\n", self.to_value()?),
            Syntax::Toml => toml::to_string(&self.to_value()?)
                .map_err(|error| invalid!("cannot be written as TOML: {error}").in_file(path))?,
        };
        crate::output::write_file(path, text)
    }

    /// The syntax of the text.
    pub fn syntax(&self) -> Syntax {
        if self.is_toml { Syntax::Toml } else { Syntax::Json }
    }

    /// The keys and values, not yet validated. Infinities and NaN are strings.
    ///
    /// # Errors
    /// For a syntax error or a duplicate key.
    pub fn to_value(&self) -> Result<Value> {
        parse_tree(&self.text, self.syntax()).map_err(|error| self.locate_error(error))
    }

    /// Adds to `error` the file's name, and the line of the key that it is about.
    pub fn locate_error(&self, error: Error) -> Error {
        if self.name.is_empty() {
            return error;
        }
        let line = error.key().and_then(|key| find_line(&self.text, self.syntax(), key));
        Error::File {
            name: self.name.clone(),
            line: line.map(|line| line as u64),
            cause: error.into(),
        }
    }

    /// Parses the file for the command that declares `keys`, and calls `read` on it.
    pub(crate) fn read_problem<T>(
        &self,
        keys: &KeyDeclaration,
        read: impl FnOnce(&Problem) -> Result<T>,
    ) -> Result<T> {
        Problem::from_value(&self.to_value()?, keys)
            .and_then(|problem| read(&problem))
            .map_err(|error| self.locate_error(error))
    }
}
