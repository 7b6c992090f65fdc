//! The Logs service.

use std::io::{self, ErrorKind, SeekFrom};
use std::sync::{Arc, Weak};
use std::time::Duration;

use heddle_client::proto::logs_server::{Logs, LogsServer};
use heddle_client::proto::{LogChunk, LogStream, ReadLogRequest};
use heddle_client::{Client, Credentials};
use heddle_listen::Callers;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::{Request, Response, Status};

use super::log_access;
use super::work_dir::{ContainerId, STDERR, STDOUT, WorkDir};

const CHUNK_BYTES: usize = 64 << 10;
/// Logs are polled, since a container may append to its own.
const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(100);
/// How long readers get to finish when the agent stops.
const LINGER: Duration = Duration::from_secs(1);
const KEEPALIVE: Duration = Duration::from_secs(60);

/// With `tls`, the cluster is asked who may read.
pub(super) async fn serve(
    listener: TcpListener,
    work_dir: Arc<WorkDir>,
    tls: Option<(Credentials, Client)>,
    stop: CancellationToken,
) {
    let credentials = tls.as_ref().map(|(credentials, _)| credentials.clone());
    let accepted = heddle_listen::incoming(listener, Callers::Clients);
    let incoming = heddle_trust::incoming_grpc(accepted, credentials);
    let server = Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .add_service(LogsServer::new(LogService { work_dir: Arc::downgrade(&work_dir), tls }))
        .serve_with_incoming_shutdown(incoming, stop.cancelled());
    let linger = async {
        stop.cancelled().await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        served = server => if let Err(error) = served {
            tracing::error!("logs are no longer served: {error}");
        },
        () = linger => {}
    }
}

struct LogService {
    /// The reference is weak, so that a reader's connection cannot keep the directory locked.
    work_dir: Weak<WorkDir>,
    tls: Option<(Credentials, Client)>,
}

type Chunks = mpsc::Sender<Result<LogChunk, Status>>;

#[tonic::async_trait]
impl Logs for LogService {
    type ReadStream = ReceiverStream<Result<LogChunk, Status>>;

    async fn read(
        &self,
        request: Request<ReadLogRequest>,
    ) -> Result<Response<Self::ReadStream>, Status> {
        let id = ContainerId::parse(&request.get_ref().container_id).ok_or_else(|| {
            Status::invalid_argument(
                "that is not a container id, which looks like container_1735000000000_0001_01_000002",
            )
        })?;
        if let Some((credentials, cluster)) = &self.tls {
            log_access::check(cluster, credentials.revocations(), &request, id.application())
                .await?;
        }
        let request = request.into_inner();
        let work_dir =
            self.work_dir.upgrade().ok_or_else(|| Status::unavailable("the agent has stopped"))?;
        let name = match request.stream() {
            LogStream::Stdout => STDOUT,
            LogStream::Stderr => STDERR,
            LogStream::Unspecified => {
                return Err(Status::invalid_argument("the stream must be stdout or stderr"));
            }
        };
        let mut file = work_dir.open_log(&id, name).map(File::from_std).map_err(|error| {
            if error.kind() != ErrorKind::NotFound {
                Status::internal(format!("cannot open the log of {id}: {error}"))
            } else if work_dir.logs(&id).exists() && work_dir.when_complete(&id).is_none() {
                Status::data_loss(format!("the logs of {id} were lost to a full disk"))
            } else {
                Status::not_found(format!("{id} has not started here, or its logs have expired"))
            }
        })?;
        let complete = work_dir.when_complete(&id).filter(|_| request.follow);
        let unreadable =
            move |error| Status::internal(format!("cannot read the log of {id}: {error}"));
        let extent = Extent::of(&request, file.metadata().await.map_err(&unreadable)?.len());
        file.seek(SeekFrom::Start(extent.offset))
            .await
            .map_err(|_| Status::invalid_argument("the offset is too large"))?;
        let (chunks, stream) = mpsc::channel(2);
        tokio::spawn(async move {
            if let Err(error) = send(file, extent, complete, &chunks).await {
                let _ = chunks.send(Err(unreadable(error))).await;
            }
        });
        Ok(Response::new(stream.into()))
    }
}

/// The part of a log that is left to send.
struct Extent {
    offset: u64,
    most_bytes: u64,
    log_bytes: u64,
}

impl Extent {
    fn of(request: &ReadLogRequest, log_bytes: u64) -> Self {
        let most_bytes = if request.limit == 0 { u64::MAX } else { request.limit };
        let earliest = if request.tail { log_bytes.saturating_sub(most_bytes) } else { 0 };
        Self { offset: request.offset.max(earliest), most_bytes, log_bytes }
    }

    fn take(&mut self, data: Vec<u8>) -> LogChunk {
        let chunk = LogChunk { data, offset: self.offset, log_bytes: self.log_bytes };
        self.offset += chunk.data.len() as u64;
        self.most_bytes -= chunk.data.len() as u64;
        chunk
    }
}

/// Sends the file, and whatever is appended until `complete` is cancelled.
async fn send(
    mut file: File,
    mut extent: Extent,
    complete: Option<CancellationToken>,
    to: &Chunks,
) -> io::Result<()> {
    let mut pause = FIRST_POLL;
    while extent.most_bytes > 0 && !to.is_closed() {
        // This is decided before the read, so that the last bytes cannot slip in between the two.
        let growing = complete.as_ref().filter(|complete| !complete.is_cancelled());
        let mut data = Vec::with_capacity(CHUNK_BYTES);
        if (&mut file).take(extent.most_bytes).read_buf(&mut data).await? > 0 {
            let _ = to.send(Ok(extent.take(data))).await;
            pause = FIRST_POLL;
        } else if let Some(complete) = growing {
            let _ = tokio::time::timeout(pause, complete.cancelled()).await;
            pause = SLOWEST_POLL.min(pause * 2);
        } else {
            break;
        }
    }
    Ok(())
}
