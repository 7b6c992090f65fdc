//! The `Applications` service.

use heddle_core::config::Caller;
use heddle_core::request::{AskRequest, Request as Write, Submission};
use heddle_core::{AppId, Refusal, RefusalKind};
use heddle_proto::v1 as pb;
use heddle_proto::v1::applications_server::Applications;
use heddle_rm::views::{AppFilter, AppView, ContainerFilter, in_slices};
use heddle_rm::{Actor, Error, Freshness};
use tonic::Request;

use crate::access::open;
use crate::door::{Door, Reply, freshness, served};
use crate::pages::{cut, page};
use crate::{decode, encode, reports};

const EXPLAINED_ASKS: usize = 100;

#[tonic::async_trait]
impl Applications for Door {
    async fn new_application(
        &self,
        request: Request<pb::NewApplicationRequest>,
    ) -> Reply<pb::NewApplicationResponse> {
        let (actor, request) = open(request);
        self.answer(async {
            let id = self.service.new_application(&actor, &request.request_id).await?;
            Ok(pb::NewApplicationResponse { application_id: id.to_string() })
        })
        .await
    }

    async fn submit(&self, request: Request<pb::SubmitRequest>) -> Reply<pb::Changed> {
        let (actor, request) = open(request);
        let actor = actor.acting_as(&request.user);
        self.change(&actor, "", || Ok(Write::Submit(submission(request)?.into()))).await
    }

    async fn get_application(
        &self,
        request: Request<pb::GetApplicationRequest>,
    ) -> Reply<pb::GetApplicationResponse> {
        let (actor, pb::GetApplicationRequest { application_id, stale, page_size }) = open(request);
        self.answer(async {
            let (id, freshness) = (application_id.parse()?, freshness(stale));
            match self.application_in_full(&actor, freshness, id, page_size).await {
                Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::Denied => {
                    let (source, app) = self.service.app(&actor, freshness, id).await?;
                    // The ACLs may have opened since the refusal, but the reply stays partial.
                    let app = reports::application(&AppView { details: None, ..app });
                    let (served, application) = (served(source), Some(app));
                    Ok(pb::GetApplicationResponse { served, application, ..Default::default() })
                }
                answer => answer,
            }
        })
        .await
    }

    async fn list_applications(
        &self,
        request: Request<pb::ListApplicationsRequest>,
    ) -> Reply<pb::ListApplicationsResponse> {
        let (actor, request) = open(request);
        self.answer(async {
            let (filter, page) = (filter(&request), page(request.page_size, &request.page_token)?);
            let listing =
                self.service.apps(&actor, freshness(request.stale), &filter, page, 0).await?;
            let mut applications = in_slices(listing.items, |app| reports::application(&app)).await;
            Ok(pb::ListApplicationsResponse {
                served: served(listing.served),
                next_page_token: cut(&mut applications, request.page_size, listing.next, |it| {
                    &it.id
                }),
                applications,
            })
        })
        .await
    }

    async fn list_containers(
        &self,
        request: Request<pb::ListContainersRequest>,
    ) -> Reply<pb::ListContainersResponse> {
        let (actor, request) = open(request);
        self.answer(async {
            let (id, freshness) = (request.application_id.parse()?, freshness(request.stale));
            let (filter, page) =
                (ContainerFilter::OfApp(id), page(request.page_size, &request.page_token)?);
            let listing = self.service.containers(&actor, freshness, filter, page, 0).await?;
            let types =
                self.service.app_summary(&actor, Freshness::Stale, id).await?.resource_types;
            let mut containers =
                in_slices(listing.items, |it| reports::container(&types, &it)).await;
            Ok(pb::ListContainersResponse {
                served: served(listing.served),
                next_page_token: cut(&mut containers, request.page_size, listing.next, |it| &it.id),
                containers,
            })
        })
        .await
    }

    async fn explain(&self, request: Request<pb::ExplainRequest>) -> Reply<pb::ExplainResponse> {
        let (actor, pb::ExplainRequest { application_id, stale }) = open(request);
        self.answer(async {
            let (id, freshness) = (application_id.parse()?, freshness(stale));
            let (source, report) =
                self.service.app_report(&actor, freshness, id, EXPLAINED_ASKS).await?;
            Ok(pb::ExplainResponse {
                served: served(source),
                application: Some(reports::application(&report.app)),
                asks: reports::waiting_asks(report),
            })
        })
        .await
    }

    async fn kill(&self, request: Request<pb::KillRequest>) -> Reply<pb::Changed> {
        let (actor, pb::KillRequest { application_id, user }) = open(request);
        self.change(&actor.acting_as(&user), "", || {
            let (app, caller) = (application_id.parse()?, Caller::default());
            Ok(Write::Kill { app, caller })
        })
        .await
    }

    async fn r#move(&self, request: Request<pb::MoveRequest>) -> Reply<pb::Changed> {
        let (actor, pb::MoveRequest { request_id, application_id, user, queue }) = open(request);
        self.change(&actor.acting_as(&user), &request_id, || {
            let (app, caller) = (application_id.parse()?, Caller::default());
            Ok(Write::Move { app, caller, queue })
        })
        .await
    }

    async fn set_priority(&self, request: Request<pb::SetPriorityRequest>) -> Reply<pb::Changed> {
        let (actor, pb::SetPriorityRequest { request_id, application_id, user, priority }) =
            open(request);
        self.change(&actor.acting_as(&user), &request_id, || {
            let (app, caller) = (application_id.parse()?, Caller::default());
            Ok(Write::SetPriority { app, caller, priority })
        })
        .await
    }
}

impl Door {
    async fn application_in_full(
        &self,
        actor: &Actor,
        freshness: Freshness,
        id: AppId,
        page_size: u32,
    ) -> Result<pb::GetApplicationResponse, Error> {
        let (source, report) = self.service.app_report(actor, freshness, id, 0).await?;
        let types = &report.app.resource_types;
        let (mut containers, mut next) = (Vec::new(), None);
        if report.details().containers > 0 {
            // The report has just brought this replica as far up to date as was asked.
            let (filter, page) = (ContainerFilter::OfApp(id), page(page_size, "")?);
            let listing = self.service.containers(actor, Freshness::Stale, filter, page, 0).await?;
            containers = in_slices(listing.items, |it| reports::container(types, &it)).await;
            next = listing.next;
        }
        Ok(pb::GetApplicationResponse {
            served: served(source),
            application: Some(reports::application(&report.app)),
            attempts: report.attempts.iter().map(reports::attempt).collect(),
            next_page_token: cut(&mut containers, page_size, next, |it| &it.id),
            containers,
            outlook: report.headroom.as_ref().map(|it| encode::outlook(types, &it.outlook)),
            failed_containers: report.failures.kept().map(reports::failure).collect(),
            failed_container_count: report.failures.count(),
            am_blacklist: encode::texts(&report.am_blacklist),
            am_applicable_nodes: report.am_applicable_nodes,
        })
    }
}

fn filter(request: &pb::ListApplicationsRequest) -> AppFilter {
    let if_given = |text: &String| Vec::from_iter((!text.is_empty()).then(|| text.clone()));
    let states = &request.states;
    AppFilter {
        states: (!states.is_empty()).then(|| {
            AppFilter::states_where(|it| states.contains(&reports::app_state(*it).into()))
        }),
        users: if_given(&request.user),
        queues: if_given(&request.queue),
        refuses_unknown_queues: true,
        ..AppFilter::default()
    }
}

fn submission(request: pb::SubmitRequest) -> Result<Submission, Refusal> {
    let master = request.master.map(|master| {
        let ask = AskRequest {
            size: decode::resources(master.size),
            label: decode::optional(&master.label)?,
            count: 1,
            strict: master.strict,
            places: decode::places(master.places),
            ..AskRequest::default()
        };
        Ok::<_, Refusal>((ask, decode::launch(master.launch)?))
    });
    Ok(Submission {
        app: request.application_id.parse()?,
        caller: Caller::default(),
        name: request.name,
        kind: request.r#type.into(),
        tags: decode::names(request.tags),
        queue: request.queue,
        label: decode::optional(&request.label)?,
        master: master.transpose()?,
        priority: request.priority,
        max_attempts: Some(request.max_attempts).filter(|attempts| *attempts > 0),
        lifetime_ms: Some(request.lifetime_ms).filter(|lifetime| *lifetime > 0),
        keep_containers: request.keep_containers,
        yarn: None,
        submitter: Default::default(),
    })
}
