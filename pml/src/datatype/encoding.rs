//! Datatypes as bytes, for a one-sided call whose target must apply the origin's type.
//!
//! The encoding lists constructors, members first and each once, so it is no larger than the calls
//! that built the type. The receiver repeats those calls and so trusts nothing that it has not checked.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Constructor, Datatype, DatatypeError, Derived, Kind, Predefined, Result};

/// Types are numbered with the predefined ones first, then the calls in order.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Recipe {
    calls: Vec<(Constructor, Vec<usize>)>,
    result: usize,
}

impl Recipe {
    fn number(&mut self, datatype: &Datatype, known: &mut HashMap<*const Derived, usize>) -> usize {
        let derived = match &datatype.0 {
            Kind::Predefined(which) => return *which as usize,
            Kind::Derived(derived) => derived,
        };
        if let Some(number) = known.get(&Arc::as_ptr(derived)) {
            return *number;
        }
        let mut members = Vec::new();
        for member in derived.constructor.members() {
            members.push(self.number(member, known));
        }
        let number = Predefined::ALL.len() + self.calls.len();
        self.calls.push((derived.constructor.clone(), members));
        known.insert(Arc::as_ptr(derived), number);
        number
    }
}

impl Datatype {
    /// A description from which [`Self::decode`] builds the same type in another process.
    pub fn encode(&self) -> Vec<u8> {
        let mut recipe = Recipe::default();
        recipe.result = recipe.number(self, &mut HashMap::new());
        postcard::to_vec(&recipe).expect("a vector accepts any encoding")
    }

    /// Builds the type that [`Self::encode`] described.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let garbled = || DatatypeError::Argument("the description of a datatype is garbled".into());
        let recipe: Recipe = postcard::from_bytes(bytes).map_err(|_| garbled())?;
        let mut built = Vec::new();
        let find = |built: &[Self], number: usize| match Predefined::ALL.get(number) {
            Some(which) => Ok(Self::predefined(*which)),
            None => built.get(number - Predefined::ALL.len()).cloned().ok_or_else(garbled),
        };
        for (mut constructor, numbers) in recipe.calls {
            if let Constructor::Struct { members, .. } = &mut constructor {
                members.resize(numbers.len(), Self::BYTE);
            }
            for (member, number) in constructor.members_mut().iter_mut().zip(numbers) {
                *member = find(&built, number)?;
            }
            built.push(Self::new(constructor)?);
        }
        find(&built, recipe.result)
    }
}
