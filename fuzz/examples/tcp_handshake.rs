//! Without the job's secret, no bytes pass either end of the handshake.

#![no_main]

mod job;

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;

use limpid::btl::tcp::handshake::{Handshake, Verdict};
use limpid::btl::{Job, Peer};

static JOB: LazyLock<Job> = LazyLock::new(|| job::of_three(1));

libfuzzer_sys::fuzz_target!(|input: (bool, u8, &[u8])| {
    let (dials, step, stream) = input;
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    let (socket, listener) = (socket2::Socket::from(ours), ([127, 0, 0, 1], 1).into());
    let mut handshake =
        if dials { Handshake::dial(socket, listener, Peer(0)) } else { Handshake::accept(socket, listener) };
    for bytes in stream.chunks(usize::from(step) + 1) {
        theirs.write_all(bytes).unwrap();
        let error = handshake.advance(&JOB, |_| (0, 0), |_| Verdict::Keep).err().expect("a stranger passed");
        assert!(!handshake.is_proven());
        if error.kind() != ErrorKind::WouldBlock {
            break;
        }
    }
});
