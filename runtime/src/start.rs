//! Joining a job, and leaving it.

use std::sync::Arc;
use std::thread::Builder;
use std::time::Duration;

use limpid_btl::node::{Node, Offer};
use limpid_btl::parameter::Values;
use limpid_btl::{Fault, Job, Modex, Module, Peer, with_signals_blocked};
use limpid_pml::Rank;
use limpid_telemetry::{Identity, Recorder};

use crate::communicator::Communicator;
use crate::endpoint::Endpoint;
use crate::exclusive::Threads;
use crate::process::{Parts, Process, monotonic_clock};
use crate::replay::Plan;
use crate::selection::{Selected, select};
use crate::wait::Call;
use crate::wireup::{Wireup, exchange_nodes};
use crate::{Result, parameters};

fn address_key(btl: &str) -> String {
    format!("btl.{btl}")
}

impl Modex for Wireup {
    fn address(&self, btl: &str, peer: Peer) -> Result<Option<Vec<u8>>, Fault> {
        let address = self.get(peer.0, &address_key(btl));
        address.map_err(|error| Fault(format!("cannot learn the {btl} address of {peer}: {error}")))
    }
}

/// A rank that has joined its job.
pub struct Member {
    pub process: Arc<Process>,
    pub world: Arc<Communicator>,
    /// This rank alone.
    pub own: Arc<Communicator>,
    uses_network: bool,
    endpoint: Endpoint,
}

impl Member {
    /// Joins the job that the environment describes, with `overrides` above its parameters. Call it once in
    /// a process.
    ///
    /// # Safety
    /// As for [`Process::new`].
    pub unsafe fn join(threads: Threads, overrides: &[(String, String)]) -> Result<Self> {
        let mut values = parameters::resolve(overrides)?.values;
        let (wireup, plan) = Plan::connect(&mut values)?;
        let (wireup, selected) = (Arc::new(wireup), select(&values)?);
        let (me, size) = (Peer(wireup.rank()), wireup.size());
        if size > Rank::LIMIT {
            return Err(Fault(format!("the job has {size} ranks, and Limpid takes {}", Rank::LIMIT)).into());
        }
        let identity =
            Identity { job: wireup.job_name(&values), step: wireup.step().into(), rank: me.0, size };
        let job_name = identity.job.clone();
        let recorder = Recorder::create(identity);
        limpid_btl::heap::report_to(&recorder);
        crate::collective::scratch::report_to(&recorder);
        let uses_sm = size > 1 && selected.iter().any(|(component, _)| component.name == "sm");
        if uses_sm {
            // The first call takes the kernel over 10 ms once the process has a second thread.
            limpid_btl::Doorbell::register_process();
        }
        crate::traces::start(&values, &recorder);
        let _span = tracing::info_span!("start_up", rank = me.0, size).entered();

        let offer =
            uses_sm.then(|| Offer::new(limpid_btl::sm::arena_share(&values, size as usize))).transpose()?;
        let nodes = exchange_nodes(&wireup, offer.as_ref().map_or(&[], Offer::card))?;
        let is_neighbour = |peer: &Peer| nodes.node_of[peer.index()] == nodes.node_of[me.index()];
        let neighbours: Vec<_> = (0..size).map(Peer).filter(is_neighbour).collect();
        let endpoint = if neighbours[0] == me {
            Endpoint::start(&values, &job_name, &wireup)
        } else {
            Endpoint::default()
        };
        let is_all_shared = size == 1 || uses_sm && neighbours.len() == size as usize;
        let offer = offer.filter(|_| neighbours.len() > 1);
        let node =
            offer.map(|offer| Node::join(offer, &nodes.leader_card, neighbours)).transpose()?.map(Arc::new);
        let mut job = Job {
            me,
            nodes: nodes.node_of.clone(),
            secret: nodes.secret,
            modex: wireup.clone(),
            doorbell: node.as_ref().map_or_default(|node| node.doorbell(me)),
            node,
            recorder,
        };

        // Every rank comes to the same answer, so all take part in the second fence or none does.
        let is_wanted =
            |&(component, named): &Selected| !component.is_network || !is_all_shared || named && size > 1;
        let selected: Vec<_> = selected.into_iter().filter(is_wanted).collect();
        let uses_network = selected.iter().any(|(component, _)| component.is_network);
        let is_oversubscribed = nodes.oversubscribed(&values);
        let modules = open(&selected, &values, &job, &wireup)?;
        if uses_network {
            wireup.fence()?;
        }
        plan.disguise(&mut job);
        let parts = Parts {
            job,
            modules,
            values,
            is_oversubscribed,
            wireup: Some(wireup.clone()),
            clock: monotonic_clock(),
        };
        // SAFETY: the caller's promise.
        let process = unsafe { Process::new(parts, threads) };
        plan.begin(&process, wireup)?;
        Ok(Self { uses_network, endpoint, ..Self::of(process) })
    }

    /// Gives a process its two first communicators.
    pub fn of(process: Arc<Process>) -> Self {
        let (world, own) = Communicator::predefined(&process);
        Self { process, world, own, uses_network: false, endpoint: Endpoint::default() }
    }

    /// Delivers what this rank still has to send, and waits for the others to do the same.
    pub fn leave(&self, call: Call) -> Result<()> {
        let process = &self.process;
        process.log_finalizing();
        process.wait(call, |_| {
            let mut pml = process.pml();
            (!pml.has_any_backlog() && pml.is_drained()).then_some(())
        });
        process.collectives.close();
        process.block_on(call, self.world.barrier())?;
        process.close_log();
        // A receiver that got a message by itself has said so, and the bytes count as sent once that is read.
        while process.pml().progress() {}
        process.pml().closing();
        process.wait(call, |_| process.pml().is_drained().then_some(()));
        if let Some(wireup) = process.wireup() {
            if self.uses_network {
                self.last_fence(wireup)?;
            }
            process.pml().close();
            self.endpoint.withdraw();
            limpid_telemetry::trace::finish();
            process.job.recorder.finalized();
            wireup.finalize()?;
        }
        Ok(())
    }

    /// A receive that nobody waits for may be under way, and its sender comes to the fence only once it has been read.
    fn last_fence(&self, wireup: &Wireup) -> Result<()> {
        if !self.process.pml().is_receiving() {
            return Ok(wireup.fence()?);
        }
        wireup.stop_getting();
        std::thread::scope(|scope| {
            let fence = with_signals_blocked(|| Builder::new().spawn_scoped(scope, || wireup.fence()))
                .map_err(|cause| Fault(format!("cannot start a thread to leave the job: {cause}")))?;
            // The usual wait would end the job for a peer that can no longer be reached.
            while !fence.is_finished() {
                if !self.process.pml().progress() {
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
            Ok(fence.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
        })
    }
}

fn open(selected: &[Selected], values: &Values, job: &Job, wireup: &Wireup) -> Result<Vec<Box<dyn Module>>> {
    let mut modules = Vec::new();
    for &(component, named) in selected {
        let Some(opened) = (component.open)(values, job, named)? else { continue };
        if component.is_network {
            wireup.put(&address_key(component.name), &opened.address)?;
        }
        modules.extend(opened.modules);
    }
    Ok(modules)
}
