//! The client side of the PMI-1 wire protocol (Flux RFC 13), as `limpid run`, Hydra, Flux and Slurm speak it.
//!
//! Slurm takes each command with one 1024-byte read, so a command is one short write and awaits its reply.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Mutex;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use limpid_telemetry::lock;
use rustix::io::retry_on_intr;
use rustix::net::SendFlags;

use super::{Error, Launcher, Place, Wireup, number_in};

/// No line of the protocol is longer: a name of 256 bytes, a key of 64 and a value of 1024, with their labels.
pub const LONGEST_LINE: usize = 2048;

/// The bytes of a value that go under one key. With a mark and in base 64 they stay under 512.
const CHUNK: usize = 381;
const MORE: &str = "+";
const LAST: &str = ".";

/// The value of `name` in a line of `name=value` words. They come in any order, and a `msg` adds other words.
pub fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_ascii_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// Cuts a byte stream into lines of bounded length.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// Reads once from `socket`. Returns false at the end of the stream.
    pub fn fill(&mut self, socket: &OwnedFd) -> io::Result<bool> {
        if self.0.len() >= LONGEST_LINE {
            return Err(io::Error::new(ErrorKind::InvalidData, "a PMI line is too long"));
        }
        self.0.reserve(LONGEST_LINE);
        Ok(retry_on_intr(|| rustix::io::read(socket, rustix::buffer::spare_capacity(&mut self.0)))? > 0)
    }

    /// The next whole line, without its end.
    pub fn take(&mut self) -> Option<String> {
        let end = self.0.iter().position(|&byte| byte == b'\n')?;
        let line = String::from_utf8_lossy(&self.0[..end]).trim_end().to_owned();
        self.0.drain(..=end);
        Some(line)
    }
}

/// Writes one line, without raising SIGPIPE.
pub fn send(socket: &OwnedFd, line: &str) -> io::Result<()> {
    let line = [line, "\n"].concat();
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        rest = &rest[retry_on_intr(|| rustix::net::send(socket, rest, SendFlags::NOSIGNAL))?..];
    }
    Ok(())
}

struct Client {
    socket: OwnedFd,
    /// Held from a request to its reply.
    replies: Mutex<Lines>,
    rank: u32,
    kvs: String,
}

/// Joins through the socket that the launcher left open as `PMI_FD`.
pub(super) fn inherit() -> Result<Wireup, Error> {
    let descriptor = required("PMI_FD")? as i32;
    // Programs that this rank starts must not hold the launcher's socket.
    // SAFETY: `fcntl` takes any number, and touches no memory.
    let is_open = unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) } == 0;
    // SAFETY: it is open, and the launcher meant it for us. If it proves to be no socket it is not closed.
    let socket = is_open.then(|| std::mem::ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(descriptor) }));
    let Some(socket) = socket.filter(|socket| rustix::net::sockopt::socket_type(&**socket).is_ok()) else {
        return Err(Error::Launch(format!(
            "PMI_FD is {descriptor}, but that is not the launcher's socket. A wrapper must leave it open; \
             a program that a rank starts as a job of its own needs PMI_FD and PMI_SIZE unset"
        )));
    };
    join(std::mem::ManuallyDrop::into_inner(socket), required("PMI_RANK")?, required("PMI_SIZE")?)
}

/// Joins through a socket that is connected to the launcher.
pub fn join(socket: OwnedFd, rank: u32, size: u32) -> Result<Wireup, Error> {
    Client::new(socket).join(rank, size)
}

/// Joins through the launcher's TCP port, as `mpiexec.hydra -pmi-port` asks.
pub(super) fn dial(address: &str) -> Result<Wireup, Error> {
    let stream = TcpStream::connect(address).map_err(|error| {
        Error::Launch(format!("cannot reach the launcher at {address:?} (PMI_PORT): {error}"))
    })?;
    stream.set_nodelay(true)?;
    let client = Client::new(stream.into());
    let request = format!("cmd=initack pmiid={}", required("PMI_ID")?);
    client.ask(&request, "initack")?;
    let mut settings = String::new();
    for _ in ["size", "rank", "debug"] {
        settings += &client.receive(&mut lock(&client.replies))?;
        settings += " ";
    }
    match number(&settings, "rank").zip(number(&settings, "size")) {
        Some((rank, size)) => client.join(rank, size),
        None => Err(Error::Reply { request, reply: settings }),
    }
}

fn required(variable: &str) -> Result<u32, Error> {
    number_in(variable)
        .ok_or_else(|| Error::Launch(format!("the launcher did not set {variable} to a number")))
}

fn number(line: &str, name: &str) -> Option<u32> {
    field(line, name)?.parse().ok()
}

fn succeeded(reply: &str) -> bool {
    field(reply, "rc").is_none_or(|code| code == "0")
}

impl Client {
    fn new(socket: OwnedFd) -> Self {
        Self { socket, replies: Mutex::default(), rank: 0, kvs: String::new() }
    }

    fn join(mut self, rank: u32, size: u32) -> Result<Wireup, Error> {
        if rank >= size {
            return Err(Error::Launch(format!("the launcher calls this rank {rank} in a job of {size}")));
        }
        self.demand("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let request = "cmd=get_my_kvsname";
        let reply = self.demand(request, "my_kvsname")?;
        let Some(kvs) = field(&reply, "kvsname") else {
            return Err(Error::Reply { request: request.into(), reply });
        };
        (self.rank, self.kvs) = (rank, kvs.to_owned());
        Ok(Wireup::new(Place { rank, size, step: kvs.to_owned() }, self))
    }

    fn receive(&self, replies: &mut Lines) -> io::Result<String> {
        loop {
            if let Some(line) = replies.take() {
                return Ok(line);
            }
            if !replies.fill(&self.socket)? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Sends `request` and returns the reply, which must be the command `expected` but may report failure.
    fn ask(&self, request: &str, expected: &str) -> Result<String, Error> {
        let mut replies = lock(&self.replies);
        send(&self.socket, request)?;
        let reply = self.receive(&mut replies)?;
        if field(&reply, "cmd") == Some(expected) { Ok(reply) } else { Err(refusal(request, reply)) }
    }

    fn demand(&self, request: &str, expected: &str) -> Result<String, Error> {
        let reply = self.ask(request, expected)?;
        if succeeded(&reply) { Ok(reply) } else { Err(refusal(request, reply)) }
    }

    fn locate(&self, rank: u32, key: &str, chunk: usize) -> String {
        format!("kvsname={} key=limpid-{key}-{rank}-{chunk}", self.kvs)
    }
}

/// Leaves out the value, which may be the job's secret.
fn refusal(request: &str, reply: String) -> Error {
    Error::Reply { request: request.split(" value=").next().unwrap_or_default().to_owned(), reply }
}

impl Launcher for Client {
    fn put(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        let chunks = value.len().div_ceil(CHUNK).max(1);
        for index in 0..chunks {
            let mark = if index + 1 == chunks { LAST } else { MORE };
            let text = BASE64.encode(&value[index * CHUNK..value.len().min((index + 1) * CHUNK)]);
            self.demand(
                &format!("cmd=put {} value={mark}{text}", self.locate(self.rank, key, index)),
                "put_result",
            )?;
        }
        Ok(())
    }

    fn fence(&self) -> Result<(), Error> {
        self.demand("cmd=barrier_in", "barrier_out").map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>, Error> {
        let garbled = || Error::Record { rank, key: key.to_owned() };
        let mut value = Vec::new();
        loop {
            let place = self.locate(rank, key, value.len() / CHUNK);
            let reply = self.ask(&format!("cmd=get {place}"), "get_result")?;
            if !succeeded(&reply) {
                return if value.is_empty() { Ok(None) } else { Err(garbled()) };
            }
            let word = field(&reply, "value");
            let (mark, text) = word.and_then(|word| word.split_at_checked(1)).ok_or_else(garbled)?;
            let chunk = BASE64.decode(text).map_err(|_| garbled())?;
            value.extend(&chunk);
            match mark {
                LAST => return Ok(Some(value)),
                MORE if chunk.len() == CHUNK => {}
                _ => return Err(garbled()),
            }
        }
    }

    fn appnum(&self) -> Result<Option<u32>, Error> {
        Ok(number(&self.ask("cmd=get_appnum", "appnum")?, "appnum"))
    }

    fn universe_size(&self) -> Result<Option<u32>, Error> {
        Ok(number(&self.ask("cmd=get_universe_size", "universe_size")?, "size"))
    }

    fn abort(&self, status: u8) {
        // Without the lock, which a thread that waits in a fence would hold for ever.
        let _ = send(&self.socket, &format!("cmd=abort exitcode={status}"));
    }

    fn finalize(&self) -> Result<(), Error> {
        self.demand("cmd=finalize", "finalize_ack").map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use rand::prelude::*;

    use super::*;

    /// A client whose launcher has written `replies` and will write no more.
    fn hearing(replies: &[u8]) -> (Client, UnixStream) {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(replies).unwrap();
        theirs.shutdown(std::net::Shutdown::Write).unwrap();
        (Client::new(ours.into()), theirs)
    }

    #[test]
    fn fields_come_in_any_order_between_any_white_space() {
        let line = "  value=a\tmsg=no such key rc=-1  cmd=get_result ";
        let fields = ["cmd", "value", "rc", "key"].map(|name| field(line, name));
        assert_eq!(fields, [Some("get_result"), Some("a"), Some("-1"), None]);
    }

    #[test]
    fn values_of_any_length_come_back_through_short_lines() {
        for length in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK] {
            let value: Vec<u8> = (0..length).map(|index| index as u8).collect();
            let (writer, launcher) =
                hearing("cmd=put_result rc=0\n".repeat(length.div_ceil(CHUNK).max(1)).as_bytes());
            writer.put("key", &value).unwrap();
            drop(writer);
            let puts = io::read_to_string(launcher).unwrap();
            let stored = puts
                .lines()
                .map(|line| field(line, "value").unwrap())
                .inspect(|text| assert!(text.len() < 512));
            let replies: String =
                stored.map(|text| format!("cmd=get_result rc=0 value={text} found=TRUE\n")).collect();
            assert_eq!(hearing(replies.as_bytes()).0.get(0, "key").unwrap(), Some(value));
        }
    }

    #[test]
    fn an_absent_key_is_none_and_an_endless_line_is_an_error() {
        assert_eq!(hearing(b"cmd=get_result rc=-1 msg=no value=unknown\n").0.get(0, "key").unwrap(), None);
        let error = hearing(&[b'x'; 10_000]).0.fence().unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }

    #[test]
    fn no_reply_can_crash_or_hang_the_client() {
        let pieces: [&[u8]; 13] = [
            b"cmd=get_result ",
            b"rc=0 ",
            b"rc=",
            b"value=",
            b"+",
            b".",
            b"QUJD",
            b"=",
            b" ",
            b"\n",
            b"\0",
            b"\xff",
            "é".as_bytes(),
        ];
        let mut random = SmallRng::seed_from_u64(1);
        let mut values = 0;
        for _ in 0..10_000 {
            let mut reply = if random.random() { b"cmd=get_result value=".to_vec() } else { Vec::new() };
            (0..random.random_range(0..8)).for_each(|_| reply.extend(*pieces.choose(&mut random).unwrap()));
            values += matches!(hearing(&reply).0.get(0, "key"), Ok(Some(_))) as u32;
        }
        assert!(values > 0, "no reply reached the decoder");
    }
}
