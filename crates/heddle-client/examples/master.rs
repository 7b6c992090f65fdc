//! An ApplicationMaster that runs three tasks. It is unmanaged: it runs here, not in a container.
//!
//! ```sh
//! heddle dev --dir /tmp/heddle &
//! cargo run -p heddle-client --example master -- 127.0.0.1:7400 127.0.0.1:7401 127.0.0.1:7402
//! ```

use heddle_client::proto::{
    AllocateRequest, Ask, FinalStatus, FinishMasterRequest, GetApplicationRequest, Launch,
    LaunchSpec, RegisterMasterRequest, Resources, SubmitRequest,
};
use heddle_client::{Client, Error};

const TASKS: u32 = 3;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = Client::new(std::env::args().skip(1))?;
    println!("{:?}", run(&client).await?);
    Ok(())
}

pub(crate) async fn run(client: &Client) -> Result<FinalStatus, Error> {
    let attempt_id = submit(client).await?;
    let hello = RegisterMasterRequest { attempt_id: attempt_id.clone(), ..Default::default() };
    let mut response_id = client.register_master(hello).await?.response_id;

    // An ask stands until it is met, so it is sent once.
    let size = Some(Resources { memory_mb: 1024, vcores: 1, ..Default::default() });
    let mut call = AllocateRequest {
        asks: vec![Ask { count: TASKS, size, ..Default::default() }],
        ..Default::default()
    };
    let (mut ended, mut status) = (0, FinalStatus::Succeeded);
    while ended < TASKS {
        // The client repeats this through a change of leader, and no news is lost or told twice.
        let attempt_id = attempt_id.clone();
        let news = client
            .allocate(AllocateRequest { attempt_id, response_id, wait_ms: 1_000, ..call })
            .await?;
        (response_id, call) = (news.response_id, AllocateRequest::default());

        for container in news.granted {
            println!("{} starts on {}", container.id, container.node);
            let spec =
                Some(LaunchSpec { argv: vec!["sleep".into(), "1".into()], ..Default::default() });
            call.launches.push(Launch { container_id: container.id, spec });
        }
        for exit in news.exited {
            println!("{} ended with {}", exit.id, exit.status);
            ended += 1;
            if exit.status != 0 {
                status = FinalStatus::Failed;
            }
        }
    }

    let finish = FinishMasterRequest { attempt_id, status: status.into(), ..Default::default() };
    client.finish_master(finish).await?;
    Ok(status)
}

/// Returns the id of the application's first attempt.
async fn submit(client: &Client) -> Result<String, Error> {
    let application_id = client.new_application(Default::default()).await?.application_id;
    let (name, user) = ("example".into(), "example".into());
    client
        .submit(SubmitRequest {
            application_id: application_id.clone(),
            name,
            user,
            ..Default::default()
        })
        .await?;
    let report = client
        .get_application(GetApplicationRequest { application_id, stale: false, page_size: 0 })
        .await?;
    Ok(report.application.unwrap_or_default().attempt_id)
}
