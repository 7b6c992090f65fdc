//! The real state behind the log, shown to the referee after every entry and snapshot.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use heddle_core::command::Outcome;
use heddle_core::{Changes, Refusal, State};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;

use super::disk::Disk;
use super::referee::Referee;
use super::{Types, pause};
use crate::codec;
use crate::types::Data;

pub(super) type Snapshot = SnapshotOf<Types, Bytes>;
pub(super) type Verdict = Result<Outcome, Refusal>;

#[derive(Default)]
pub(super) struct Applied {
    pub state: State,
    pub meta: SnapshotMetaOf<Types>,
    /// The latest entry's index, and what it did.
    pub receipt: Option<(u64, Vec<Verdict>, Changes)>,
}

#[derive(Clone)]
pub(super) struct Machine {
    pub applied: Arc<Mutex<Applied>>,
    pub disk: Arc<Mutex<Disk>>,
    pub referee: Arc<Mutex<Referee>>,
}

impl Machine {
    fn store(&self, snapshot: Snapshot) {
        let stored = &mut self.disk.lock().snapshot;
        if stored.as_ref().is_none_or(|old| old.meta.last_log_id < snapshot.meta.last_log_id) {
            *stored = Some(snapshot);
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Bytes;
    type SnapshotBuilder = Pending;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.applied.lock().meta.clone();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let (Applied { state, meta, receipt }, id) = (&mut *self.applied.lock(), entry.log_id);
            meta.last_log_id = Some(id);
            match entry.payload {
                EntryPayload::Normal(Data(bytes)) => {
                    let verdicts = state.apply(id.leader_id.term, codec::decode(&bytes)?);
                    *receipt = Some((id.index, verdicts, state.take_changes()));
                }
                EntryPayload::Membership(members) => {
                    meta.last_membership = StoredMembershipOf::<Types>::new(Some(id), members);
                }
                EntryPayload::Blank => {}
            }
            self.referee.lock().witness(id, state);
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Pending {
        let Applied { state, meta, .. } = &*self.applied.lock();
        let snapshot = codec::encode(state.stored()).unwrap().into();
        Pending(self.clone(), Snapshot { meta: meta.clone(), snapshot })
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        snapshot: Bytes,
    ) -> io::Result<()> {
        let state = State::restore(codec::decode(&snapshot)?);
        self.referee.lock().witness(meta.last_log_id.unwrap(), &state);
        self.store(Snapshot { meta: meta.clone(), snapshot });
        *self.applied.lock() = Applied { state, meta: meta.clone(), receipt: None };
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.disk.lock().snapshot.clone())
    }
}

pub(super) struct Pending(Machine, Snapshot);

impl RaftSnapshotBuilder<Types> for Pending {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        pause(0..100).await;
        self.0.store(self.1.clone());
        Ok(self.1.clone())
    }
}
