//! Listings. One that is asked for whole is fetched in pages, since no one reply need hold it.

use crate::proto::{GetApplicationRequest, GetApplicationResponse, ListContainersRequest};
use crate::{Client, Error, proto};

const PAGE_SIZE: u32 = 2_000;

macro_rules! listings {
    ($($(#[$doc:meta])* $name:ident = $page:ident($request:ident) -> $reply:ident.$items:ident;)*) => {
        impl Client {$(
            $(#[$doc])*
            ///
            /// Without a `page_size`, the reply has every page, and the first one's `served`.
            pub async fn $name(&self, request: proto::$request) -> Result<proto::$reply, Error> {
                if request.page_size > 0 {
                    return self.$page(request).await;
                }
                let request = proto::$request { page_size: PAGE_SIZE, ..request };
                let mut all = self.$page(request.clone()).await?;
                while !all.next_page_token.is_empty() {
                    let page_token = all.next_page_token;
                    let page = self.$page(proto::$request { page_token, ..request.clone() }).await?;
                    all.$items.extend(page.$items);
                    all.next_page_token = page.next_page_token;
                }
                Ok(all)
            }
        )*}
    };
}

listings! {
    /// Nodes, each with its label and the label's source.
    list_nodes = page_of_nodes(ListNodesRequest) -> ListNodesResponse.nodes;
    /// Operators' mappings and rules.
    list_mappings = page_of_mappings(ListMappingsRequest) -> ListMappingsResponse.mappings;
    /// Queues, with their figures in each partition.
    list_queues = page_of_queues(ListQueuesRequest) -> ListQueuesResponse.queues;
    /// The applications that match a filter.
    list_applications = page_of_applications(ListApplicationsRequest)
        -> ListApplicationsResponse.applications;
    /// An application's live containers.
    list_containers = page_of_containers(ListContainersRequest) -> ListContainersResponse.containers;
}

impl Client {
    /// An application, with its attempts and live containers: all of those, or the first `page_size`.
    pub async fn get_application(
        &self,
        request: GetApplicationRequest,
    ) -> Result<GetApplicationResponse, Error> {
        if request.page_size > 0 {
            return self.start_of_application(request).await;
        }
        let first = GetApplicationRequest { page_size: PAGE_SIZE, ..request.clone() };
        let mut report = self.start_of_application(first).await?;
        let page_token = std::mem::take(&mut report.next_page_token);
        if !page_token.is_empty() {
            let GetApplicationRequest { application_id, stale, .. } = request;
            let rest = ListContainersRequest { application_id, stale, page_size: 0, page_token };
            report.containers.extend(self.list_containers(rest).await?.containers);
        }
        Ok(report)
    }
}
