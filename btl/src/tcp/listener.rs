//! The sockets on which a rank waits for its peers to dial.

use std::io::{self, ErrorKind};

use socket2::Socket;

use super::interface::{Interface, Port};
use super::{Settings, socket};
use crate::Fault;

const FIRST_UNPRIVILEGED: u16 = 1024;

pub struct Listener {
    pub port: Port,
    pub socket: Socket,
}

impl Listener {
    /// Listens on each address. One that is not ready for use, as a tentative IPv6 address, is left out.
    pub fn on_all(interfaces: &mut [Interface], settings: &Settings) -> Result<Vec<Self>, Fault> {
        let ports = match (settings.port_min as u16, settings.port_max as u16) {
            (0, u16::MAX) => 0..=0,
            (0, last) => FIRST_UNPRIVILEGED.min(last)..=last,
            (first, last) => first..=last,
        };
        let mut listeners = Vec::new();
        for (interface, Interface { name, subnets }) in interfaces.iter_mut().enumerate() {
            for subnet in std::mem::take(subnets) {
                let listen = || {
                    let socket = socket::listen(subnet.addr(), ports.clone(), settings)?;
                    let address = socket.local_addr()?.as_socket().ok_or(ErrorKind::Unsupported)?;
                    io::Result::Ok(Self { port: Port { interface, address }, socket })
                };
                match listen() {
                    Ok(listener) => listeners.push(listener),
                    Err(error) if error.kind() == ErrorKind::AddrNotAvailable => continue,
                    Err(error) => {
                        return Err(Fault(format!(
                            "tcp cannot listen on {name} ({}): {error}. Check btl_tcp_port_min and \
                             btl_tcp_port_max, or leave the interface out with btl_tcp_if_exclude",
                            subnet.addr()
                        )));
                    }
                }
                subnets.push(subnet);
            }
        }
        Ok(listeners)
    }
}
