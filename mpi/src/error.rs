//! Errors, and their way to an error handler.

use limpid::pml::datatype::DatatypeError;
use limpid::reduction::OpError;

use crate::argument::Caller;
use crate::code::{codes, meaning};
use crate::constant::*;
use crate::object::{Comm, Handle, HeldErrhandler, Object, Win, details};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// One word, so that a call's result stays in a register.
pub struct Error(Box<Fault>);

struct Fault {
    class: Constant,
    message: String,
    /// A code of the user's, which is passed on as it is.
    code: Option<i32>,
    /// The object whose handler it goes to, if the call's arguments do not name one.
    owner: Option<i32>,
    /// The handler of a communicator that was freed before its operation failed.
    heir: Option<HeldErrhandler>,
}

/// An `Err` of this class and message, built out of line.
macro_rules! fail {
    ($class:expr, $($message:tt)*) => {
        Err($crate::error::out_of_line(move || $crate::error::Error::new($class, format!($($message)*))))
    };
}
pub(crate) use fail;

#[cold]
#[inline(never)]
pub fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl Error {
    pub fn new(class: Constant, message: String) -> Self {
        Self(Box::new(Fault { class, message, code: None, owner: None, heir: None }))
    }

    pub fn unsupported() -> Self {
        Self::new(ERR_UNSUPPORTED_OPERATION, "Limpid does not have this function".into())
    }

    pub fn from_user(code: i32, origin: &str) -> Self {
        let message = format!("{origin} gave error code {code}");
        Self(Box::new(Fault { class: ERR_OTHER, message, code: Some(code), owner: None, heir: None }))
    }

    /// Fails unless `code`, which came from the user, is `MPI_SUCCESS`.
    pub fn check(code: i32, origin: &str) -> Result {
        (code == 0).ok_or_else(|| Self::from_user(code, origin))
    }

    pub fn owned_by<K>(mut self, owner: Handle<K>) -> Self {
        self.0.owner = Some(owner.number());
        self
    }

    pub fn left_to(mut self, heir: Option<HeldErrhandler>) -> Self {
        self.0.heir = heir;
        self
    }

    /// What a call that completes several requests returns when this is in one of its statuses.
    pub fn in_status(mut self) -> Self {
        // A bad handle is a bad argument, and not an operation that failed (MPI 3.1 §3.7.5).
        if self.0.class != ERR_REQUEST {
            (self.0.class, self.0.code) = (ERR_IN_STATUS, None);
        }
        self
    }

    pub fn class(&self, caller: Caller) -> i32 {
        self.0.class.of(caller)
    }

    fn describe(&self, caller: Caller) -> String {
        let meaning = meaning(self.class(caller), caller).unwrap_or_default();
        format!("{}: {meaning}: {}", caller.name(), self.0.message)
    }

    /// A code from which `MPI_Error_string` gets the message, until later errors have taken its place.
    pub fn code(&self, caller: Caller) -> i32 {
        match self.0.code {
            Some(code) => code,
            // Programs compare with this one directly, as the standard tells them to.
            None if self.0.class == ERR_IN_STATUS => self.class(caller),
            None => codes().remember(self.class(caller), self.describe(caller)),
        }
    }
}

/// For errors from the layers below, which do not know what the standard calls an argument.
pub trait Blame<T> {
    fn blame(self, arguments: &'static str) -> Result<T>;
}

impl<T, E: Into<Error>> Blame<T> for std::result::Result<T, E> {
    #[inline(always)]
    fn blame(self, arguments: &'static str) -> Result<T> {
        self.map_err(|error| {
            let mut error: Error = error.into();
            if ![ERR_OTHER, ERR_TOPOLOGY].contains(&error.0.class) {
                error.0.message.insert_str(0, &format!("in {arguments}, "));
            }
            error
        })
    }
}

impl From<limpid::Error> for Error {
    #[cold]
    fn from(error: limpid::Error) -> Self {
        use limpid::Error::*;
        use limpid::Subject;
        let class = match error {
            Rank { rank, size } => {
                return Self::new(ERR_RANK, format!("there is no rank {} among {size}", rank as i32));
            }
            Invalid(Subject::Argument, _) | Usage(_) => ERR_ARG,
            Invalid(Subject::Rank, _) => ERR_RANK,
            Invalid(Subject::Group, _) => ERR_GROUP,
            Invalid(Subject::Communicator, _) => ERR_COMM,
            Invalid(Subject::Topology, _) => ERR_TOPOLOGY,
            Invalid(Subject::Dimensions, _) => ERR_DIMS,
            Invalid(Subject::Datatype, _) => ERR_TYPE,
            Invalid(Subject::Operation, _) => ERR_OP,
            Invalid(Subject::Memory, _) => ERR_NO_MEM,
            Invalid(Subject::Epoch, _) => ERR_RMA_SYNC,
            Invalid(Subject::Range, _) => ERR_RMA_RANGE,
            Invalid(Subject::Flavor, _) => ERR_RMA_FLAVOR,
            Invalid(Subject::Attachment, _) => ERR_RMA_ATTACH,
            Invalid(Subject::Sharing, _) => ERR_RMA_SHARED,
            Messaging(limpid::pml::Error::BufferFull { .. }) => ERR_BUFFER,
            Truncated { .. } => ERR_TRUNCATE,
            Request(_) | Messaging(limpid::pml::Error::UnknownHandle) => ERR_REQUEST,
            _ => ERR_OTHER,
        };
        Self::new(class, error.to_string())
    }
}

impl From<DatatypeError> for Error {
    #[cold]
    fn from(error: DatatypeError) -> Self {
        Self::new(ERR_ARG, error.to_string())
    }
}

impl From<OpError> for Error {
    #[cold]
    fn from(error: OpError) -> Self {
        Self::new(ERR_OP, error.to_string())
    }
}

/// Gives `error` to the handler of the `K` that the caller passed as `word`, or failing that to
/// the world's, and returns the code if the handler returns.
#[cold]
#[inline(never)]
pub fn raise<K: Object>(error: Error, caller: Caller, word: isize) -> i32 {
    let named = Some(Handle::<K>::from_word(word, caller)).filter(|handle| handle.find().is_some());
    let is_live = |&number: &i32| {
        Handle::<Comm>::new(number).find().is_some() || Handle::<Win>::new(number).find().is_some()
    };
    let of_request = error.0.owner.filter(is_live);
    // MPI 3.1 gives stray errors to the world, and MPI 4 to MPI_COMM_SELF.
    let stray =
        [COMM_WORLD.mpich, COMM_SELF.mpich].into_iter().find(|&each| details::errhandler(each).is_some());
    let owner = of_request.or(named.map(Handle::number)).or(stray).unwrap_or(COMM_WORLD.mpich);
    let code = error.code(caller);
    let goes_on = match &error.0.heir {
        Some(heir) => heir.call(COMM_NULL.mpich, code),
        None => details::errhandler(owner).is_some_and(|handler| handler.call(owner, code)),
    };
    if !goes_on {
        crate::world::end_job(error.class(caller), &error.describe(caller));
    }
    code
}
