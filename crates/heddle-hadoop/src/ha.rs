//! Hadoop's HA protocol. The leader is "active" and a follower "standby", though both serve clients.

use heddle_core::Name;
use heddle_ipc::Exception;
use heddle_yarn_proto as pb;

use crate::door::{Answer, Door, claimed};
use crate::exception::SERVICE_FAILED;

const OUT_OF_TOUCH: &str = "this replica is out of touch with any leader that has a quorum";

impl Door {
    pub(crate) async fn service_status(
        &self,
        _: &Name,
        _: (),
    ) -> Answer<pb::GetServiceStatusResponseProto> {
        let is_ready = self.service.is_ready();
        let state = match is_ready && self.service.is_leader() {
            true => pb::HaServiceStateProto::Active,
            false => pb::HaServiceStateProto::Standby,
        };
        Ok(pb::GetServiceStatusResponseProto {
            state: state.into(),
            ready_to_become_active: Some(is_ready),
            not_ready_reason: (!is_ready).then(|| OUT_OF_TOUCH.into()),
        })
    }

    pub(crate) async fn monitor_health(&self, _: &Name, _: ()) -> Answer<()> {
        let failed = "org.apache.hadoop.ha.HealthCheckFailedException";
        self.service.is_ready().then_some(()).ok_or_else(|| Exception::new(failed, OUT_OF_TOUCH))
    }

    pub(crate) async fn become_active(&self, user: &Name, _: ()) -> Answer<()> {
        self.require_admin(user).await?;
        let taken = self.service.take_over(&claimed(user)).await;
        taken.map_err(|error| Exception::new(SERVICE_FAILED, error.to_string()))
    }

    pub(crate) async fn become_standby(&self, user: &Name, _: ()) -> Answer<()> {
        self.require_admin(user).await?;
        match self.service.step_down(&claimed(user)).await {
            Ok(true) => Ok(()),
            Ok(false) => {
                Err(Exception::new(SERVICE_FAILED, "no other replica could take the lead"))
            }
            Err(error) => Err(Exception::new(SERVICE_FAILED, error.to_string())),
        }
    }
}
