//! The memory of this rank that others may reach.

use std::collections::BTreeMap;
use std::ops::Range;

use limpid_pml::datatype::{Buffer, Datatype};

use crate::error::{Subject, ensure};
use crate::{Error, Result};

/// By how much a layout that spans several regions may exceed them all, as it does if it names bytes again and again.
/// This bounds the work of checking it.
const MOST_REPEATED: usize = 16 << 20;

#[derive(Default)]
pub struct Exposure {
    /// Ends by starts. They do not overlap.
    regions: BTreeMap<usize, usize>,
    size: usize,
    /// The region last found, which is the only one unless the window is dynamic.
    recent: Range<usize>,
    /// Where regions of no bytes were attached.
    empty: Vec<usize>,
    /// The last stream whose runs were checked one by one, since each of its pieces asks again.
    checked: Option<(usize, usize, Datatype)>,
}

impl Exposure {
    pub fn add(&mut self, start: usize, size: usize) -> Result<()> {
        if size == 0 {
            self.empty.push(start);
            return Ok(());
        }
        let end = start.saturating_add(size);
        let before = self.regions.range(..end).next_back();
        ensure!(
            before.is_none_or(|(_, &other)| other <= start),
            Subject::Attachment,
            "the {size} bytes at {start:#x} overlap memory that is already attached"
        );
        self.regions.insert(start, end);
        self.size += end - start;
        Ok(())
    }

    pub fn remove(&mut self, start: usize) -> Result<()> {
        if let Some(place) = self.empty.iter().rposition(|&other| other == start) {
            self.empty.swap_remove(place);
            return Ok(());
        }
        (self.checked, self.recent) = (None, 0..0);
        let absent =
            || Error::invalid(Subject::Attachment, format_args!("nothing is attached at {start:#x}"));
        self.regions.remove(&start).map(|end| self.size -= end - start).ok_or_else(absent)
    }

    #[inline]
    fn covers(&mut self, start: usize, len: usize) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        self.recent.start <= start && end <= self.recent.end || self.search(start, end)
    }

    #[inline(never)]
    fn search(&mut self, mut start: usize, end: usize) -> bool {
        while start < end {
            match self.regions.range(..=start).next_back() {
                Some((&first, &reach)) if reach > start => (self.recent, start) = (first..reach, reach),
                _ => return false,
            }
        }
        true
    }

    /// For elements whose span is not all exposed, so that they can only lie in several regions.
    fn covers_runs(&mut self, address: usize, count: usize, datatype: &Datatype) -> bool {
        let mut is_covered =
            self.regions.len() > 1 && (count * datatype.size()).saturating_sub(self.size) <= MOST_REPEATED;
        if is_covered {
            datatype.for_each_run(count, &mut |at, run| {
                is_covered = is_covered && self.covers(address.wrapping_add_signed(at), run);
            });
        }
        is_covered
    }

    /// The first `len` packed bytes of elements of `datatype` at `address`, if they are all exposed.
    pub fn locate(&mut self, address: usize, len: usize, datatype: &Datatype) -> Option<Buffer> {
        let count = len.div_ceil(datatype.size().max(1));
        let span = datatype.packed_size(count).and(datatype.span(count)).ok()?;
        let is_checked = |(at, bytes, of): &(_, _, _)| (*at, *bytes, of) == (address, len, datatype);
        if !self.covers(address.wrapping_add_signed(span.lower), span.extent() as usize)
            && !self.checked.as_ref().is_some_and(is_checked)
        {
            let is_covered = self.covers_runs(address, count, datatype);
            self.checked = Some(is_covered.then(|| (address, len, datatype.clone()))?);
        }
        // SAFETY: whoever exposed these bytes vouched for them.
        let mut buffer =
            unsafe { Buffer::new(std::ptr::with_exposed_provenance_mut(address), count, datatype) };
        buffer.truncate(len);
        Some(buffer)
    }

    /// As [`locate`](Self::locate), for bytes that lie side by side.
    #[inline]
    pub fn locate_bytes(&mut self, address: usize, len: usize) -> Option<Buffer> {
        // SAFETY: whoever exposed these bytes vouched for them.
        self.covers(address, len)
            .then(|| unsafe { Buffer::bytes(std::ptr::with_exposed_provenance_mut(address), len) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_may_skip_gaps_but_not_repeat_itself_without_end() {
        let mut exposure = Exposure::default();
        [4096, 8192].into_iter().for_each(|start| exposure.add(start, 8).unwrap());
        let both = Datatype::BYTE.vector(2, 8, 4096).unwrap();
        let mut is_located = |address, repeats| {
            let layout = both.vector(repeats, 1, 0).unwrap();
            exposure.locate(address, 8, &layout).is_some()
        };
        assert!(is_located(4096, 1) && is_located(4096, 1000));
        assert!(!is_located(4097, 1) && !is_located(4096, 1 << 50));
    }
}
