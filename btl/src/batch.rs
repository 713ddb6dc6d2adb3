//! Several messages in one fragment, each after its length in `WIDTH` bytes.
//!
//! ```text
//! | length | message | length | message | ...
//! ```

/// Takes room for a message of `len` bytes from the front of `space`, if it fits.
#[inline]
pub fn add<'a, const WIDTH: usize>(space: &mut &'a mut [u8], len: usize) -> Option<&'a mut [u8]> {
    debug_assert!(len >> (8 * WIDTH) == 0);
    let (length, message) = space.split_off_mut(..WIDTH + len)?.split_at_mut(WIDTH);
    length.copy_from_slice(&len.to_le_bytes()[..WIDTH]);
    Some(message)
}

/// Hands each message to `deliver`. `None` if the batch is malformed.
#[inline]
pub fn unpack<const WIDTH: usize>(mut bytes: &[u8], mut deliver: impl FnMut(&[u8])) -> Option<()> {
    while !bytes.is_empty() {
        let len = bytes.split_off(..WIDTH)?.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
        deliver(bytes.split_off(..len)?);
    }
    Some(())
}
