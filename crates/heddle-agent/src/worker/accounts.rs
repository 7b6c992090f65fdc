//! Which Unix account a job runs as, where the agent can change user.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use heddle_client::Client;
use heddle_client::proto::GetApplicationRequest;
use nix::unistd::{User, getgrouplist};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tonic::Code;

use crate::launcher::UserIds;

/// Lower ids are root's and the system's. This is the default of YARN's `min.user.id`.
const MIN_USER_ID: u32 = 1_000;
/// An application's containers come in bursts, which share one lookup for this long.
const REMEMBER_FOR: Duration = Duration::from_secs(10);
const PAUSE_WHEN_SHED: Duration = Duration::from_millis(200);

#[derive(Clone, Debug)]
pub(super) struct Account {
    pub(super) name: String,
    pub(super) home: PathBuf,
    pub(super) ids: UserIds,
}

impl Account {
    pub(super) fn named(name: &str) -> io::Result<Option<Self>> {
        let Some(user) = User::from_name(name)? else { return Ok(None) };
        let groups = getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
        let groups = groups.into_iter().map(u32::from).collect();
        let ids = UserIds { uid: user.uid.into(), gid: user.gid.into(), groups };
        Ok(Some(Self { name: user.name, home: user.dir, ids }))
    }

    pub(super) fn nobody() -> Self {
        Self { name: "nobody".into(), home: "/nonexistent".into(), ids: UserIds::NOBODY }
    }

    fn is_a_persons(&self) -> bool {
        self.ids.uid >= MIN_USER_ID && self.ids.uid != UserIds::NOBODY.uid
    }
}

/// Finds the accounts of applications' submitters.
pub(super) struct Submitters {
    client: Client,
    /// Recent answers by application id. The lock is held during a lookup.
    recent: Mutex<HashMap<String, (Option<Account>, Instant)>>,
}

impl Submitters {
    pub(super) fn new(client: Client) -> Self {
        Self { client, recent: Mutex::default() }
    }

    /// The submitter's account, unless there is none or it is root's or the system's. The call waits
    /// for as long as the cluster does not answer.
    pub(super) async fn account(&self, application_id: &str) -> io::Result<Option<Account>> {
        let mut recent = self.recent.lock().await;
        recent.retain(|_, (_, at)| at.elapsed() < REMEMBER_FOR);
        if let Some((account, _)) = recent.get(application_id) {
            return Ok(account.clone());
        }
        let name = self.name(application_id).await?;
        let account = spawn_blocking(move || Account::named(&name)).await??;
        let account = account.filter(Account::is_a_persons);
        recent.insert(application_id.to_owned(), (account.clone(), Instant::now()));
        Ok(account)
    }

    async fn name(&self, application_id: &str) -> io::Result<String> {
        // A stale read is the cheaper, but may be from before the submission.
        let mut request = GetApplicationRequest {
            application_id: application_id.into(),
            stale: true,
            page_size: 1,
        };
        loop {
            match self.client.get_application(request.clone()).await {
                Ok(report) => return Ok(report.application.unwrap_or_default().user),
                Err(error) => match error.code() {
                    None | Some(Code::ResourceExhausted) => {
                        tokio::time::sleep(PAUSE_WHEN_SHED).await
                    }
                    Some(Code::NotFound) if request.stale => request.stale = false,
                    Some(_) => {
                        return Err(io::Error::other(format!("its user is unknown: {error}")));
                    }
                },
            }
        }
    }
}
