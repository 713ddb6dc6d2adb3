//! What can go wrong, in terms that each interface maps to its own error classes.

/// The outcome of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(thiserror::Error)]
pub enum Error {
    /// A parameter is misspelt or impossible.
    #[error(transparent)]
    Parameter(#[from] Box<crate::parameters::Error>),
    /// The launcher could not bring the ranks together.
    #[error(transparent)]
    Wireup(#[from] Box<crate::wireup::Error>),
    /// A transport failed.
    #[error(transparent)]
    Fault(#[from] limpid_btl::Fault),
    /// A limit on messages or requests was reached.
    #[error(transparent)]
    Messaging(#[from] limpid_pml::Error),
    /// The rank is not in the communicator.
    #[error("there is no rank {rank} among {size}")]
    Rank { rank: u32, size: usize },
    /// A message was longer than its buffer.
    #[error("a message of {sent} bytes came for a buffer of {room}")]
    Truncated { sent: usize, room: usize },
    /// A request cannot be started or waited for in its present state.
    #[error("{0}")]
    Request(&'static str),
    #[error("{1}")]
    Invalid(Subject, Box<str>),
    /// A message was received as another type than it was sent as.
    #[error("{0}")]
    Mismatch(String),
    /// A call's arguments or circumstances are wrong.
    #[error("{0}")]
    Usage(String),
}

/// The message itself, since this is what a `main` that returns the error prints.
impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

impl From<crate::parameters::Error> for Error {
    fn from(error: crate::parameters::Error) -> Self {
        Box::new(error).into()
    }
}

impl From<crate::wireup::Error> for Error {
    fn from(error: crate::wireup::Error) -> Self {
        Box::new(error).into()
    }
}

/// What an [`Error::Invalid`] finds fault with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Argument,
    Rank,
    Group,
    Communicator,
    Topology,
    Dimensions,
    Datatype,
    Operation,
    Memory,
    /// The order of one-sided calls.
    Epoch,
    /// The place of a one-sided access.
    Range,
    /// The kind of a window.
    Flavor,
    /// Memory that is attached to a window, or detached.
    Attachment,
    /// Ranks that should share memory.
    Sharing,
}

impl Error {
    #[cold]
    pub fn invalid(subject: Subject, reason: std::fmt::Arguments<'_>) -> Self {
        Self::Invalid(subject, reason.to_string().into())
    }
}

/// Fails unless `rank` is one of `size` ranks.
#[inline(always)]
pub(crate) fn among(rank: usize, size: usize) -> Result<usize> {
    if rank < size { Ok(rank) } else { Err(Error::Rank { rank: rank.try_into().unwrap_or(u32::MAX), size }) }
}

/// Fails if `sent` bytes came for a buffer with less `room`.
#[inline(always)]
pub(crate) fn fits(sent: usize, room: usize) -> Result<()> {
    if sent > room { Err(Error::Truncated { sent, room }) } else { Ok(()) }
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $subject:expr, $($reason:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::Error::invalid($subject, format_args!($($reason)+)));
        }
    };
}
pub(crate) use ensure;
