//! The server side of PMI-1 (Flux RFC 13), without the sockets.

use std::collections::HashMap;

use limpid::wireup::pmi::field;

/// What the supervisor must do about a request.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Reply(String),
    /// The rank has called `MPI_Init`.
    Welcome(&'static str),
    /// Every rank has reached the barrier.
    Release(&'static str),
    Wait,
    Abort(u8),
    Refuse(&'static str),
}

#[derive(Clone, Default)]
pub struct Client {
    appnum: usize,
    /// How many MPI programs the rank has started. A script may run several in turn.
    pub sessions: u32,
    /// Between `init` and `finalize`.
    pub is_inside: bool,
    is_waiting: bool,
}

pub struct Server {
    step: String,
    pub clients: Vec<Client>,
    store: HashMap<(u32, String), String>,
    waiting: usize,
    /// A rank whose keys show that it runs on another MPI.
    pub stranger: Option<usize>,
}

impl Server {
    pub fn new(step: &str, appnums: impl Iterator<Item = usize>) -> Self {
        let clients = appnums.map(|appnum| Client { appnum, ..Client::default() }).collect();
        Self { step: step.to_owned(), clients, store: HashMap::new(), waiting: 0, stranger: None }
    }

    pub fn answer(&mut self, rank: usize, request: &str) -> Answer {
        let size = self.clients.len();
        let client = &mut self.clients[rank];
        let key = field(request, "key").map(|key| (client.sessions, key.to_owned()));
        Answer::Reply(match (field(request, "cmd").unwrap_or_default(), key) {
            ("abort", _) => {
                let code: Option<i32> = field(request, "exitcode").and_then(|code| code.parse().ok());
                return Answer::Abort(code.unwrap_or(1) as u8);
            }
            ("init", _) if field(request, "pmi_version") != Some("1") => {
                "cmd=response_to_init rc=-1 pmi_version=1 pmi_subversion=1".into()
            }
            ("init", _) if client.is_inside && size > 1 => {
                return Answer::Refuse(
                    "started a second MPI program before the first had called MPI_Finalize",
                );
            }
            ("init", _) => {
                (client.sessions, client.is_inside) = (client.sessions + 1, true);
                return Answer::Welcome("cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1");
            }
            _ if !client.is_inside || client.is_waiting => {
                return Answer::Refuse("wrote to PMI_FD out of turn");
            }
            ("get_maxes", _) => "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            ("get_appnum", _) => format!("cmd=appnum rc=0 appnum={}", client.appnum),
            ("get_universe_size", _) => format!("cmd=universe_size rc=0 size={size}"),
            ("get_my_kvsname", _) => match client.sessions {
                1 => format!("cmd=my_kvsname rc=0 kvsname={}", self.step),
                session => format!("cmd=my_kvsname rc=0 kvsname={}.{session}", self.step),
            },
            ("put", Some(key)) => {
                if !key.1.starts_with("limpid-") {
                    self.stranger.get_or_insert(rank);
                }
                // Unlike other fields, this one may hold spaces.
                self.store.insert(key, request.split_once(" value=").unwrap_or_default().1.to_owned());
                "cmd=put_result rc=0".into()
            }
            ("get", Some(key)) => match self.store.get(&key) {
                Some(value) => format!("cmd=get_result rc=0 value={value}"),
                None if key.1 == "PMI_process_mapping" => {
                    format!("cmd=get_result rc=0 value=(vector,(0,1,{size}))")
                }
                None => "cmd=get_result rc=-1 msg=no_such_key".into(),
            },
            ("barrier_in", _) => {
                client.is_waiting = true;
                self.waiting = (self.waiting + 1) % size;
                if self.waiting > 0 {
                    return Answer::Wait;
                }
                // Every rank has left the programs before the earliest that one is in.
                let earliest = self.clients.iter().map(|client| client.sessions).min().unwrap_or(0);
                self.store.retain(|(session, _), _| *session >= earliest);
                self.clients.iter_mut().for_each(|client| client.is_waiting = false);
                return Answer::Release("cmd=barrier_out rc=0");
            }
            ("finalize", _) => {
                client.is_inside = false;
                "cmd=finalize_ack rc=0".into()
            }
            _ => return Answer::Refuse("sent a PMI request that this launcher does not serve"),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1";

    #[test]
    fn a_later_program_does_not_see_an_earlier_ones_keys() {
        let mut server = Server::new("step", [0, 0].into_iter());
        for (rank, request) in
            [(0, INIT), (1, INIT), (0, "cmd=put key=a value=1"), (0, "cmd=finalize"), (0, INIT)]
        {
            server.answer(rank, request);
        }
        assert_eq!(server.answer(1, "cmd=get key=a"), Answer::Reply("cmd=get_result rc=0 value=1".into()));
        std::assert_matches!(server.answer(0, "cmd=get key=a"), Answer::Reply(reply) if reply.contains("rc=-1"));
    }

    #[test]
    fn no_sequence_of_requests_releases_a_barrier_early() {
        let pieces = [
            INIT,
            "cmd=barrier_in",
            "cmd=finalize",
            "cmd=put",
            "cmd=get",
            " key=k",
            " value=é",
            " ",
            "=",
            "\0",
        ];
        let mut random = SmallRng::seed_from_u64(1);
        let mut server = Server::new("step", [0, 0, 1].into_iter());
        let (mut arrived, mut releases) = (Vec::new(), 0);
        for _ in 0..50_000 {
            let request: String =
                (0..random.random_range(0..4)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let rank = random.random_range(0..3);
            match server.answer(rank, &request) {
                Answer::Wait => arrived.push(rank),
                Answer::Release(_) => {
                    arrived.push(rank);
                    arrived.sort();
                    assert_eq!(std::mem::take(&mut arrived), [0, 1, 2]);
                    releases += 1;
                }
                _ => {}
            }
        }
        assert!(releases > 10);
    }
}
