//! Socket options, and how a dead peer is told from a busy one.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::Settings;
use super::interface::Path;

/// This many probes or retransmissions in a row go unanswered before a peer is given up.
const UNANSWERED: u8 = 3;
/// From Linux 6.15: caps the back-off between retransmissions, and between probes of a closed window.
const TCP_RTO_MAX_MS: i32 = 44;
/// With less room to receive, a long message keeps waiting for the window, and the receiver's core does the sending.
const WINDOW: i32 = 4 << 20;

/// How often a quiet connection is probed.
pub fn probe_interval(settings: &Settings) -> Duration {
    (settings.timeout / (u32::from(UNANSWERED) + 1)).max(Duration::from_secs(1))
}

/// An accepted socket inherits all of these from its listener.
fn open(address: IpAddr, settings: &Settings) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address((address, 0).into()), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    let interval = probe_interval(settings);
    let keepalive = TcpKeepalive::new().with_time(interval).with_interval(interval);
    socket.set_tcp_keepalive(&keepalive.with_retries(UNANSWERED.into()))?;
    if settings.socket_buffer > 0 {
        socket.set_send_buffer_size(settings.socket_buffer)?;
        socket.set_recv_buffer_size(settings.socket_buffer)?;
    }
    if address.is_loopback() {
        // There is no congestion to control, and an algorithm that paces would only hold bytes back.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    Ok(socket)
}

/// Raises the soft limit on open files by `sockets`, as far as the hard one allows. It is often only 1,024.
pub fn make_room(sockets: usize) {
    let limit = getrlimit(Resource::Nofile);
    let most = limit.maximum.unwrap_or(u64::MAX);
    let current = limit.current.map(|current| current.saturating_add(sockets as u64).min(most));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

pub fn listen(address: IpAddr, ports: RangeInclusive<u16>, settings: &Settings) -> io::Result<Socket> {
    let mut result = Err(io::Error::other("btl_tcp_port_min is above btl_tcp_port_max"));
    for port in ports {
        let socket = open(address, settings)?;
        socket.set_reuse_address(port != 0)?;
        result = socket
            .bind(&SocketAddr::new(address, port).into())
            .and_then(|()| socket.listen(i32::MAX))
            .map(|()| socket);
        if !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse) {
            break;
        }
    }
    result
}

/// Starts connecting.
pub fn dial(path: Path, settings: &Settings) -> io::Result<Socket> {
    let socket = open(path.from, settings)?;
    // Without this, each connection of the node would use up a port for every destination.
    let _ = set(&socket, libc::IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT, 1);
    socket.bind(&SocketAddr::new(path.from, 0).into())?;
    match socket.connect(&path.to.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket),
    }
}

/// Readies a connection for frames. `unsent` bounds what waits in the kernel for its turn on the wire.
pub fn establish(socket: &Socket, unsent: Option<u32>, settings: &Settings) {
    // Unlike `SO_RCVBUF`, this leaves the kernel free to tune the buffer further, and `rmem_max` does not cap it.
    if set(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, WINDOW).is_ok() {
        let _ = set(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, 1);
    }
    let _ = unsent.map(|bytes| socket.set_tcp_notsent_lowat(bytes));
    let _ = set(
        socket,
        libc::IPPROTO_TCP,
        TCP_RTO_MAX_MS,
        probe_interval(settings).as_millis().min(120_000) as i32,
    );
}

fn set(socket: &Socket, level: i32, name: i32, value: i32) -> io::Result<()> {
    // SAFETY: the pointer and length are those of `value`.
    let status = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), 4) };
    (status == 0).ok_or_else(io::Error::last_os_error)
}

/// Whether the peer's kernel has been asked and has not answered for `timeout`. A peer that is not reading
/// still answers probes of its closed window, which `TCP_USER_TIMEOUT` would take for death.
pub fn is_silent(socket: &Socket, timeout: Duration) -> bool {
    // SAFETY: the structure is plain numbers, and the kernel writes at most `length` bytes of it.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut length = size_of_val(&info) as libc::socklen_t;
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut length,
        );
        info
    };
    let heard = Duration::from_millis(info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv).into());
    info.tcpi_retransmits.max(info.tcpi_probes) >= UNANSWERED && heard >= timeout
}
