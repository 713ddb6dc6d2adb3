//! The table that maps a fragment's tag to its handler, for all BTLs at once.

/// Who owns a tag: its top three bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Framework {
    Btl = 0,
    Pml = 1,
    Collective = 2,
    OneSided = 3,
    User = 4,
}

/// An active-message tag: a framework, and five bits that are the framework's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(pub u8);

impl Tag {
    pub const PER_FRAMEWORK: u8 = 32;

    pub const fn new(framework: Framework, own: u8) -> Self {
        assert!(own < Self::PER_FRAMEWORK);
        Self((framework as u8) << 5 | own)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("active-message tag {} already has a handler", .0.0)]
pub struct DuplicateTag(pub Tag);

/// Handlers of type `H`, by tag.
pub struct Table<H>(Box<[Option<H>; 256]>);

impl<H> Default for Table<H> {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| None)))
    }
}

impl<H> Table<H> {
    /// Gives `tag` its handler, and tells each of `modules` that asked to hear of registrations.
    pub fn register<'a>(
        &mut self,
        tag: Tag,
        handler: H,
        modules: impl IntoIterator<Item = &'a mut dyn crate::Module>,
    ) -> Result<(), DuplicateTag> {
        let entry = &mut self.0[usize::from(tag.0)];
        if entry.is_some() {
            return Err(DuplicateTag(tag));
        }
        *entry = Some(handler);
        modules.into_iter().for_each(|module| module.tag_registered(tag));
        Ok(())
    }

    #[inline]
    pub fn handler(&mut self, tag: Tag) -> Option<&mut H> {
        self.0[usize::from(tag.0)].as_mut()
    }
}

/// A header and what follows it, or `None` if the fragment is too short.
#[inline(always)]
pub fn split<H: bytemuck::Pod>(bytes: &[u8]) -> Option<(H, &[u8])> {
    let (header, rest) = bytes.split_at_checked(size_of::<H>())?;
    Some((bytemuck::pod_read_unaligned(header), rest))
}
