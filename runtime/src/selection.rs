//! Which BTLs the user allows.

use limpid_btl::parameter::Values;
use limpid_btl::{COMPONENTS, Component, Fault};

use crate::parameters;

limpid_btl::parameters! {
    pub struct Selection {
        /// The BTLs to use, as in `self,sm`, or after a `^` those to leave out. `self` is always used.
        /// If empty: all that suit the job.
        btl: Vec<String> = Vec::new(), List;
    }
}

/// A component that may open, and whether the user named it.
pub type Selected = (&'static Component, bool);

/// Applies the parameter `btl`.
pub fn select(values: &Values) -> Result<Vec<Selected>, Fault> {
    let words = Selection::read("", values).btl;
    let excludes = words.first().is_some_and(|word| word.starts_with('^'));
    if let Some(late) = words.iter().find(|word| !excludes && word.starts_with('^')) {
        return Err(Fault(format!(
            "the parameter btl has {late:?} among BTLs to use; name either those to use, or after a leading ^ \
             those to leave out"
        )));
    }
    let names: Vec<_> = words.iter().map(|word| word.trim_start_matches('^').to_ascii_lowercase()).collect();
    let known = || COMPONENTS.iter().map(|component| component.name);
    if let Some(unknown) = names.iter().find(|name| !known().any(|known| known == *name)) {
        let nearest = parameters::nearest(unknown, known());
        return Err(Fault(format!(
            "the parameter btl names {unknown:?}, which is no BTL; the nearest is {nearest}"
        )));
    }
    let choose = |component: &'static Component| {
        let is_listed = names.iter().any(|name| name == component.name);
        (names.is_empty() || is_listed != excludes || component.name == "self")
            .then_some((component, is_listed))
    };
    Ok(COMPONENTS.iter().filter_map(choose).collect())
}
