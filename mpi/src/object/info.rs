//! Info objects.

use std::sync::{Mutex, MutexGuard, OnceLock};

use limpid::telemetry::lock;

use super::object;
use crate::constant::*;

/// Keys and values, in the order in which the keys were first set.
pub type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Default)]
pub struct Info(Mutex<Pairs>);

static ENVIRONMENT: OnceLock<Info> = OnceLock::new();

object!(Info, INFO_NULL, ERR_INFO, |number| {
    (number == INFO_ENV.mpich).then(|| ENVIRONMENT.get_or_init(Info::of_environment))
});

impl Info {
    pub fn new(pairs: Pairs) -> Self {
        Self(Mutex::new(pairs))
    }

    /// How this process was started.
    fn of_environment() -> Self {
        let mut words = std::env::args_os().map(|word| word.into_encoded_bytes());
        let pairs = [
            ("command", words.next()),
            ("argv", Some(words.collect::<Vec<_>>().join(&b' '))),
            (
                "maxprocs",
                crate::world::predefined(COMM_WORLD.mpich).map(|world| world.size().to_string().into()),
            ),
            ("wdir", std::env::current_dir().ok().map(|path| path.into_os_string().into_encoded_bytes())),
        ];
        let fits = |value: &Vec<u8>| {
            (1..MAX_INFO_VAL.in_binding(crate::argument::Binding::Mpich)).contains(&(value.len() as i32))
        };
        Self::new(
            pairs.into_iter().filter_map(|(key, value)| Some((key.into(), value.filter(fits)?))).collect(),
        )
    }

    pub fn pairs(&self) -> MutexGuard<'_, Pairs> {
        lock(&self.0)
    }

    pub fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.pairs().iter().find(|pair| pair.0 == key).map(|pair| pair.1.clone())
    }
}
