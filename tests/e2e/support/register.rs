//! Histories of label writes and reads, judged by the Porcupine checker.
//!
//! One host's mapping is the register. Each write gives it a label that no recent write did.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use heddle_client::Client;
use heddle_client::proto::{
    AddLabelsRequest, LabelDefinition, ListMappingsRequest, MapNodesRequest, Mapping,
};
use heddle_harness::PATIENCE;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};
use tokio::sync::RwLock;

/// The most that a cluster can have. Writers go round them, far apart in time.
const LABELS: usize = 1_000;
/// It sorts before the hosts that other writers map, so a page of one mapping is the register.
const HOST: &str = "a-register";

/// Each access has the number of a label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Write(usize),
    /// `None` if the host had no label.
    Read(Option<usize>),
    /// A read that failed, or that its client gave up. It says nothing of the register.
    Unanswered,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    /// `None` if the client may have tried several.
    pub replica: Option<usize>,
    pub began: Instant,
    pub ended: Instant,
    pub access: Access,
}

#[derive(Clone)]
struct OneValue;

impl Model for OneValue {
    /// The label, and how many reads have yet to see it.
    type State = (Option<usize>, usize);
    /// A write comes with the number of reads that can have seen no other.
    type Op = (Access, usize);
    type Metadata = ();

    fn init() -> Self::State {
        (None, 0)
    }

    /// A write must wait for those reads of the one before it. Any valid order does, so this only
    /// spares the checker a long search behind each write that a fault held up.
    fn step(&(held, unseen): &Self::State, &(access, reads): &Self::Op) -> (bool, Self::State) {
        match access {
            Access::Write(label) => (unseen == 0, (Some(label), reads)),
            Access::Read(label) => (label == held, (held, unseen.saturating_sub(1))),
            Access::Unanswered => (true, (held, unseen)),
        }
    }
}

pub(crate) fn is_linearizable(calls: &[Call]) -> bool {
    let (mut writes, mut reads) = ([0; LABELS], [0; LABELS]);
    for call in calls {
        match call.access {
            Access::Write(label) => writes[label] += 1,
            Access::Read(Some(label)) => reads[label] += 1,
            Access::Read(None) | Access::Unanswered => {}
        }
    }
    let start = calls.iter().map(|call| call.began).min().unwrap();
    let time = |moment: Instant| (moment - start).as_nanos() as i64;
    let answered = calls.iter().filter(|call| call.access != Access::Unanswered);
    let history = Vec::from_iter(answered.map(|call| Operation::<OneValue> {
        client_id: None,
        call_time: time(call.began),
        return_time: time(call.ended),
        op: match call.access {
            Access::Write(label) if writes[label] == 1 => (call.access, reads[label]),
            access => (access, 0),
        },
        metadata: None,
    }));
    let verdict = check_operations_timeout(&history, PATIENCE);
    assert!(verdict != CheckResult::Unknown, "the checker gave up on {} calls", history.len());
    verdict == CheckResult::Ok
}

/// A client, and the one replica that it asks if it asks only one.
pub(crate) type Caller = (Client, Option<usize>);

/// It records each call that is made through it.
pub(crate) struct Register {
    api: Client,
    writes: AtomicUsize,
    calls: Mutex<Vec<Call>>,
    /// Every call shares this, but the read that ends a piece of the history.
    turn: RwLock<()>,
}

impl Register {
    /// `api` must outwait any election.
    pub(crate) async fn new(api: Client) -> Self {
        let label = |n| LabelDefinition { name: format!("L{n}"), ..Default::default() };
        let labels = (0..LABELS).map(label).collect();
        api.add_labels(AddLabelsRequest { labels, ..Default::default() }).await.unwrap();
        Self { api, writes: 0.into(), calls: Mutex::default(), turn: RwLock::default() }
    }

    /// The client repeats a write until it is acknowledged, so none is left in doubt.
    pub(crate) async fn write(&self, (client, replica): &Caller) {
        let _turn = self.turn.read().await;
        let label = self.writes.fetch_add(1, Relaxed) % LABELS;
        let mappings = vec![Mapping { target: HOST.into(), label: Some(format!("L{label}")) }];
        let began = Instant::now();
        client.map_nodes(MapNodesRequest { mappings, ..Default::default() }).await.unwrap();
        self.record(*replica, began, Access::Write(label));
    }

    pub(crate) async fn read(&self, (client, replica): &Caller) {
        let _turn = self.turn.read().await;
        let began = Instant::now();
        self.record(*replica, began, read(client, false).await);
    }

    fn record(&self, replica: Option<usize>, began: Instant, access: Access) {
        let call = Call { replica, began, ended: Instant::now(), access };
        self.calls.lock().unwrap().push(call);
    }

    /// Makes a `--stale` read, and leaves it out of the history.
    pub(crate) async fn stale_read((client, replica): &Caller) -> Call {
        let (began, access) = (Instant::now(), read(client, true).await);
        assert_ne!(access, Access::Unanswered);
        Call { replica: *replica, began, ended: Instant::now(), access }
    }

    /// The calls of the present piece that began after `moment` and have ended.
    pub(crate) fn calls_since(&self, moment: Instant) -> Vec<Call> {
        self.calls.lock().unwrap().iter().filter(|call| call.began > moment).copied().collect()
    }

    /// Takes the history so far, as a piece that can be checked by itself.
    ///
    /// A piece ends with a read that overlaps no other call, and the next starts with a write of what
    /// that read saw. So the whole history is linearizable if and only if every piece is.
    pub(crate) async fn end_piece(&self) -> Vec<Call> {
        let _alone = self.turn.write().await;
        let (began, access) = (Instant::now(), read(&self.api, false).await);
        let Access::Read(Some(label)) = access else { panic!("the last read gave {access:?}") };
        let last = Call { replica: None, began, ended: Instant::now(), access };
        let next = vec![Call { access: Access::Write(label), ..last }];
        let mut piece = std::mem::replace(&mut *self.calls.lock().unwrap(), next);
        piece.push(last);
        piece
    }
}

async fn read(client: &Client, stale: bool) -> Access {
    let request = ListMappingsRequest { stale, page_size: 1, ..Default::default() };
    let reply = match client.list_mappings(request).await {
        Err(error) if error.is_unavailable() => return Access::Unanswered,
        reply => reply.unwrap(),
    };
    let label = reply.mappings.into_iter().find(|it| it.target == HOST).and_then(|it| it.label);
    Access::Read(label.map(|label| label[1..].parse().unwrap()))
}
