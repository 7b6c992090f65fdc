//! The calls that a replica answers by trials, which take longer than others.

use std::time::Duration;

use crate::proto::advice_client::AdviceClient;
use crate::replica::PROBE_AFTER;
use crate::transport::MAX_REPLY_BYTES;
use crate::{Client, Error, proto};

/// A replica has a call wait up to 10 s for its turn, and then runs its trials for up to 10 s.
const LONGEST_TRIAL: Duration = Duration::from_secs(20);

macro_rules! call {
    ($client:ident, $rpc:ident, $request:ident) => {
        $client.members.current().call($client, LONGEST_TRIAL, PROBE_AFTER, |channel| {
            let mut stub = AdviceClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
            let request = $client.request(Clone::clone(&$request));
            async move { stub.$rpc(request).await }
        })
    };
}

impl Client {
    /// The nodes that each partition needs, and those that it can do without.
    pub async fn advise(
        &self,
        request: proto::AdviseRequest,
    ) -> Result<proto::AdviseResponse, Error> {
        call!(self, advise, request).await
    }

    /// The smallest set of changes that starts an application's most urgent waiting ask.
    pub async fn find_fix(
        &self,
        request: proto::FindFixRequest,
    ) -> Result<proto::FindFixResponse, Error> {
        call!(self, find_fix, request).await
    }

    /// What a change of configuration or labels would do to the applications.
    pub async fn what_if(
        &self,
        request: proto::WhatIfRequest,
    ) -> Result<proto::WhatIfResponse, Error> {
        call!(self, what_if, request).await
    }

    /// The bytes of a scenario for `heddle simulate` that starts where the cluster is now.
    pub async fn save_scenario(
        &self,
        request: proto::SaveScenarioRequest,
    ) -> Result<Vec<u8>, Error> {
        let (mut chunks, mut file) = (call!(self, save_scenario, request).await?, Vec::new());
        let broken = |status: tonic::Status| {
            Error::Unavailable(format!("the scenario broke off: {}", status.message()))
        };
        while let Some(chunk) = chunks.message().await.map_err(broken)? {
            file.extend(chunk.data);
        }
        Ok(file)
    }
}
