//! What the server writes: replies, and its last words on a connection.

use std::io;

use bytes::{BufMut, Bytes};

use crate::Exception;
use crate::frame::{Frame, Malformed};
use crate::headers::{
    ErrorCode, NO_CALL, ReplyHeader, RequestHeader, SASL_CALL, Sasl, Status, VERSION,
};

const HTTP_ANSWER: &str = "HTTP/1.1 404 Not Found\r\nContent-type: text/plain\r\n\r\n\
    This is a Hadoop IPC port. The web interface has a port of its own.\r\n";

pub(super) fn to_call(request: RequestHeader, result: Result<Bytes, Exception>) -> Vec<u8> {
    let header = ReplyHeader {
        client_id: Some(request.client_id),
        retry_count: request.retry_count,
        ..success(request.call_id)
    };
    match result {
        Ok(body) => Frame::new(&header).bytes(&body).finish(),
        Err(exception) => failure(header, Status::Error, exception),
    }
}

pub(super) fn sasl(message: &Sasl) -> Vec<u8> {
    Frame::new(&success(SASL_CALL)).message(message).finish()
}

fn success(call_id: i32) -> ReplyHeader {
    ReplyHeader {
        call_id: call_id.cast_unsigned(),
        status: Status::Success.into(),
        version: Some(VERSION.into()),
        ..ReplyHeader::default()
    }
}

fn failure(header: ReplyHeader, status: Status, exception: Exception) -> Vec<u8> {
    let header = ReplyHeader {
        status: status.into(),
        class: Some(exception.class),
        message: Some(exception.message),
        code: Some(exception.code.into()),
        ..header
    };
    Frame::new(&header).finish()
}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum End {
    #[error("the client left")]
    Left,
    #[error("the client was idle")]
    Idle,
    #[error("the client was too slow")]
    TimedOut(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the client speaks HTTP")]
    Http,
    #[error("Server IPC version {VERSION} cannot communicate with client version {0}")]
    Version(u8),
    #[error(transparent)]
    Refused(Exception),
}

impl End {
    pub(super) fn unauthorized(exception: Exception) -> Self {
        Self::Refused(exception.with_code(ErrorCode::Unauthorized))
    }

    pub(super) fn violation(code: ErrorCode, message: impl Into<String>) -> Self {
        let class = "org.apache.hadoop.ipc.RpcServerException";
        Self::Refused(Exception::new(class, message).with_code(code))
    }

    pub(super) fn too_long(limit: usize) -> Self {
        let message = format!("the request is longer than the limit of {limit} bytes");
        Self::violation(ErrorCode::UnreadableRequest, message)
    }

    /// What to tell the client, if anything.
    pub(super) fn final_error(self) -> Option<Vec<u8>> {
        let fatal = |exception| failure(success(NO_CALL), Status::Fatal, exception);
        match self {
            Self::Left | Self::Idle | Self::TimedOut(_) | Self::Io(_) => None,
            Self::Http => Some(HTTP_ANSWER.into()),
            Self::Refused(exception) => Some(fatal(exception)),
            Self::Version(version) => {
                let class = "org.apache.hadoop.ipc.RPC$VersionMismatch";
                let exception = Exception::new(class, self.to_string());
                Some(if version < VERSION {
                    fatal_before_protobuf(&exception)
                } else {
                    fatal(exception.with_code(ErrorCode::VersionMismatch))
                })
            }
        }
    }
}

impl From<Malformed> for End {
    fn from(malformed: Malformed) -> Self {
        Self::violation(ErrorCode::UnreadableRequest, malformed.to_string())
    }
}

/// A fatal error as clients older than Hadoop 2 read it.
fn fatal_before_protobuf(exception: &Exception) -> Vec<u8> {
    const STATUS_FATAL: i32 = -1;
    let mut out = Vec::new();
    out.put_i32(NO_CALL);
    out.put_i32(STATUS_FATAL);
    for text in [&exception.class, &exception.message] {
        out.put_u32(text.len() as u32);
        out.put_slice(text.as_bytes());
    }
    out
}
