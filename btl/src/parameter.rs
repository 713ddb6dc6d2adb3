//! How a layer declares its parameters and reads their values.
//!
//! Where a value comes from, and how its text is read, is the runtime's business.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

/// What a parameter holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Count(RangeInclusive<usize>),
    /// A number of bytes.
    Size(RangeInclusive<usize>),
    Time(RangeInclusive<Duration>),
    Flag,
    Text,
    /// Its value is text.
    Folder,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Comma-separated words.
    List,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(usize),
    Time(Duration),
    Flag(bool),
    Text(String),
    List(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    pub default: Value,
    pub meaning: &'static str,
}

/// The values that differ from their defaults, by name. Each has its parameter's kind.
#[derive(Clone, Debug, Default)]
pub struct Values(pub BTreeMap<String, Value>);

impl Values {
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    pub fn get<T: TryFrom<Value>>(&self, name: &str) -> Option<T> {
        self.0.get(name)?.clone().try_into().ok()
    }
}

macro_rules! convert {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }

        impl TryFrom<Value> for $type {
            type Error = Value;

            fn try_from(value: Value) -> Result<Self, Value> {
                match value {
                    Value::$variant(inner) => Ok(inner),
                    other => Err(other),
                }
            }
        }
    )*};
}

convert!(Number(usize), Time(Duration), Flag(bool), Text(String), List(Vec<String>));

/// Declares a struct whose fields are parameters. A field's doc comment is the meaning that users see.
///
/// `declare(prefix)` lists the parameters and `read(prefix, values)` fills the struct.
#[macro_export]
macro_rules! parameters {
    ($(#[$about:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $meaning:literal])+ $field:ident: $type:ty = $default:expr, $kind:expr;)*
    }) => {
        $(#[$about])*
        #[derive(Clone, Debug)]
        $visibility struct $name {
            $($(#[doc = $meaning])+ pub $field: $type,)*
        }

        impl $name {
            pub fn declare(prefix: &str) -> Vec<$crate::parameter::Parameter> {
                use $crate::parameter::Kind::*;
                vec![$($crate::parameter::Parameter {
                    name: [prefix, stringify!($field)].concat(),
                    kind: $kind,
                    default: <$type as Into<$crate::parameter::Value>>::into($default),
                    meaning: concat!($($meaning),+).trim_start(),
                }),*]
            }

            pub fn read(prefix: &str, values: &$crate::parameter::Values) -> Self {
                Self { $($field: values.get(&[prefix, stringify!($field)].concat()).unwrap_or_else(|| $default),)* }
            }
        }
    };
}
