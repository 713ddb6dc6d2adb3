//! A block of memory for each rank: the one description behind the plain, v and w forms.

use limpid_pml::datatype::{Buffer, Datatype};

/// A [`Buffer`] for each rank or neighbour.
#[derive(Clone, Debug)]
pub struct Blocks(Layout);

#[derive(Clone, Debug)]
enum Layout {
    /// Regular, and with no gaps inside a block.
    Plain {
        base: *mut u8,
        stride: isize,
        len: usize,
    },
    Regular {
        base: *mut u8,
        stride: isize,
        count: usize,
        datatype: Datatype,
    },
    Repeated(Buffer),
    Listed(Vec<Buffer>),
}

// SAFETY: as for a `Buffer`, the maker vouches for the memory on whichever thread uses it.
unsafe impl Send for Blocks {}
// SAFETY: the description itself never changes.
unsafe impl Sync for Blocks {}

impl Blocks {
    /// Blocks of `count` elements, one after another from `base`. For the v and w forms, collect buffers.
    ///
    /// # Safety
    /// As for [`Buffer::new`], for as many blocks as the collective has ranks or neighbours.
    #[inline(always)]
    pub unsafe fn regular(base: *mut u8, count: usize, datatype: &Datatype) -> Self {
        let stride = datatype.extent().wrapping_mul(count as isize);
        // SAFETY: the caller's promise.
        let first = unsafe { Buffer::new(base, count, datatype) };
        Self(match first.contiguous() {
            Some(base) => Layout::Plain { base, stride, len: first.len() },
            None => Layout::Regular { base, stride, count, datatype: datatype.clone() },
        })
    }

    /// The same block for all.
    #[inline]
    pub fn repeated(buffer: Buffer) -> Self {
        Self(Layout::Repeated(buffer))
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Buffer {
        match &self.0 {
            // SAFETY: the promise made to `regular`.
            Layout::Plain { base, stride, len } => unsafe {
                Buffer::bytes(base.wrapping_offset(stride.wrapping_mul(index as isize)), *len)
            },
            // SAFETY: the same.
            Layout::Regular { base, stride, count, datatype } => unsafe {
                Buffer::new(base.wrapping_offset(stride.wrapping_mul(index as isize)), *count, datatype)
            },
            Layout::Repeated(buffer) => buffer.clone(),
            Layout::Listed(buffers) => buffers.get(index).cloned().unwrap_or_default(),
        }
    }

    /// The first `count` blocks as one buffer, if they lie end to end with no gaps.
    pub(super) fn joined(&self, count: usize) -> Option<Buffer> {
        let mut blocks = (0..count).map(|index| self.get(index)).filter(|block| !block.is_empty()).peekable();
        let start = blocks.peek()?.contiguous()?;
        let len = blocks.try_fold(0, |len, block| {
            (block.contiguous() == Some(start.wrapping_add(len))).then_some(len + block.len())
        })?;
        // SAFETY: each of these bytes is in a block.
        Some(unsafe { Buffer::bytes(start, len) })
    }

    /// The packed length of every block, if they were not listed one by one.
    #[inline]
    pub(super) fn uniform_len(&self) -> Option<usize> {
        match &self.0 {
            Layout::Plain { len, .. } => Some(*len),
            Layout::Regular { count, datatype, .. } => Some(count * datatype.size()),
            Layout::Repeated(buffer) => Some(buffer.len()),
            Layout::Listed(_) => None,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        match &self.0 {
            Layout::Listed(buffers) => buffers.iter().all(Buffer::is_empty),
            _ => self.uniform_len() == Some(0),
        }
    }

    /// The packed lengths of the first `count` blocks.
    #[inline]
    pub(super) fn lens(&self, count: usize) -> impl Iterator<Item = usize> + Clone {
        (0..count).map(|index| match &self.0 {
            Layout::Listed(buffers) => buffers.get(index).map_or(0, Buffer::len),
            _ => self.uniform_len().unwrap_or(0),
        })
    }

    pub(super) fn mean_len(&self, count: usize) -> usize {
        self.uniform_len().unwrap_or_else(|| self.lens(count).sum::<usize>() / count)
    }
}

impl Default for Blocks {
    fn default() -> Self {
        Self::repeated(Buffer::default())
    }
}

impl From<Vec<Buffer>> for Blocks {
    #[inline(always)]
    fn from(buffers: Vec<Buffer>) -> Self {
        Self(Layout::Listed(buffers))
    }
}

impl FromIterator<Buffer> for Blocks {
    fn from_iter<I: IntoIterator<Item = Buffer>>(buffers: I) -> Self {
        Vec::from_iter(buffers).into()
    }
}

/// An empty block for every rank.
pub(super) fn nothing(_place: usize) -> Buffer {
    Buffer::default()
}
