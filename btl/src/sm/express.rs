//! A way to write to one peer's fast box or reply slot with no call on the module.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::slice_from_raw_parts;
use std::sync::Arc;

use super::header::HEADER;
use super::link::{Link, SEVERAL_LINES};
use super::{SMALLEST_FAST_BOX, fast_box};
use crate::copy::{LINE, SHORT, hand_over};
use crate::words::Base;
use crate::{ShortHeader, Tag};

/// The module's hold on a link.
pub struct OwnLink(Arc<UnsafeCell<Link>>);

/// Its module's link to one peer.
pub struct Express {
    link: Arc<UnsafeCell<Link>>,
    base: Base,
}

// SAFETY: an express touches the link only under the promise made to `Express::send`.
unsafe impl Send for OwnLink {}
// SAFETY: as above.
unsafe impl Send for Express {}

impl OwnLink {
    #[cold]
    #[expect(clippy::arc_with_non_send_sync, reason = "both holders are `Send`")]
    pub fn new(link: Link) -> Self {
        Self(Arc::new(UnsafeCell::new(link)))
    }

    pub fn express(&self, base: Base) -> Express {
        Express { link: self.0.clone(), base }
    }
}

impl Deref for OwnLink {
    type Target = Link;

    #[inline(always)]
    fn deref(&self) -> &Link {
        // SAFETY: no express is in use during a call on the module.
        unsafe { &*self.0.get() }
    }
}

impl DerefMut for OwnLink {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Link {
        // SAFETY: as for `deref`, and the module has one hold on each link.
        unsafe { &mut *self.0.get() }
    }
}

impl Express {
    /// As [`Module::send_whole`](crate::Module::send_whole), if the message needs no fragment.
    ///
    /// # Safety
    /// `payload` is valid for reads, and nothing else is using the module or this link. No fragment that the module
    /// has allocated is still to be sent.
    #[inline(always)]
    pub unsafe fn send(&self, tag: Tag, header: ShortHeader, payload: *const [u8]) -> bool {
        const { assert!(ShortHeader::SIZE + SHORT <= fast_box::longest_payload(SMALLEST_FAST_BOX)) };
        // SAFETY: the caller's promise. Every fast box takes a short one.
        unsafe {
            payload.len() <= SHORT && self.send_in::<true>(tag, header, payload)
                || self.send_slowly(tag, header, payload)
        }
    }

    /// # Safety
    /// As for [`send`](Self::send).
    #[inline(never)]
    unsafe fn send_slowly(&self, tag: Tag, header: ShortHeader, payload: *const [u8]) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.send_in::<false>(tag, header, payload) }
    }

    /// # Safety
    /// As for [`send`](Self::send), and a payload that `IS_SHORT` is.
    #[inline(always)]
    unsafe fn send_in<const IS_SHORT: bool>(
        &self,
        tag: Tag,
        header: ShortHeader,
        payload: *const [u8],
    ) -> bool {
        // SAFETY: the caller's promise. The link's doorbell keeps the segment mapped.
        let (link, base) = (unsafe { &mut *self.link.get() }, self.base);
        let size = ShortHeader::SIZE + payload.len();
        let record = if IS_SHORT { link.ready_record(base, size) } else { link.record(base, size) };
        let Some(record) = record else { return false };
        let (from, space) = (payload.cast::<u8>(), base.pointer(record.bytes()));
        // SAFETY: the caller's promise, and the space is this rank's alone until it is published.
        unsafe {
            if payload.len() > SEVERAL_LINES {
                // The peer polls the first line, and would take it away again while the others are written.
                const FIRST: usize = LINE - HEADER - ShortHeader::SIZE;
                hand_over(from.add(FIRST), space.add(ShortHeader::SIZE + FIRST), payload.len() - FIRST);
                header.write_with(slice_from_raw_parts(from, 0), space);
                space.add(ShortHeader::SIZE).copy_from_nonoverlapping(from, FIRST);
            } else {
                header.write_with(payload, space);
            }
        }
        link.publish(base, record, tag);
        true
    }
}
