//! The TOML parameter file. Table names are prefixes: `[btl_sm]` with `free_list_max` sets `btl_sm_free_list_max`.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use toml::de::{DeTable, DeValue};

use super::{Error, Setting, Source, normal};

const LARGEST: u64 = 1 << 20;

pub(super) fn read(path: PathBuf) -> Result<Vec<Setting>, Error> {
    let unusable = |cause: String| Error::File { path: path.clone(), cause };
    let mut bytes = Vec::new();
    let length = File::open(&path)
        .and_then(|file| file.take(LARGEST).read_to_end(&mut bytes))
        .map_err(|error| unusable(error.to_string()))?;
    if length as u64 == LARGEST {
        return Err(unusable("it is not under 1 MiB".into()));
    }
    // This heeds a byte-order mark. What is not text then matters only in a value.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let table = DeTable::parse(&text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = before.iter().filter(|&&byte| byte == b'\n').count();
        let written = text.lines().nth(line).unwrap_or_default();
        let remedy = "TOML wants `name = 4`, `name = \"64k\"` or `name = [\"a\", \"b\"]`";
        unusable(format!("line {} ({written:.80?}): {}; {remedy}", line + 1, error.message()))
    })?;
    let mut found = Vec::new();
    flatten("", table.get_ref(), &mut found).map_err(unusable)?;
    found.sort();
    if let Some([(name, _), _]) = found.array_windows().find(|[a, b]| a.0 == b.0) {
        return Err(unusable(format!("it sets {name:?} twice")));
    }
    Ok(found
        .into_iter()
        .map(|(name, text)| Setting { origin: Source::File(path.clone()), name, text })
        .collect())
}

fn flatten(prefix: &str, table: &DeTable, found: &mut Vec<(String, String)>) -> Result<(), String> {
    for (key, value) in table {
        let name = [prefix, &normal(key.get_ref())].concat();
        match value.get_ref() {
            DeValue::Table(inner) => flatten(&format!("{name}_"), inner, found)?,
            value => {
                let text = as_text(value).ok_or_else(|| format!("{name:?} is not a number, text or list"))?;
                if text.contains(char::REPLACEMENT_CHARACTER) {
                    return Err(format!("the value of {name:?} is not UTF-8; save the file as that"));
                }
                found.push((name, text));
            }
        }
    }
    Ok(())
}

/// Every source goes through the one reader of text, so that all accept the same spellings.
fn as_text(value: &DeValue) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| as_text(item.get_ref())).collect::<Option<Vec<_>>>()?.join(",")
        }
        DeValue::Datetime(_) | DeValue::Table(_) => return None,
    })
}
