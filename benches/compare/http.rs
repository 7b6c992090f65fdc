//! One HTTP request on a connection of its own, as a browser's first visit or a monitor's poll is.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Posts `form` if there is one, and gives `on_piece` the response as it arrives, head and all.
/// A request that is refused would be quick, and so ends the run.
pub(crate) async fn fetch(
    address: &str,
    path: &str,
    form: Option<&str>,
    mut on_piece: impl FnMut(&[u8]),
) {
    const OK: &[u8] = b"HTTP/1.0 200";
    let request = match form {
        None => format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n"),
        Some(form) => format!(
            "POST {path} HTTP/1.0\r\nHost: {address}\r\nOrigin: http://{address}\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{form}",
            form.len()
        ),
    };
    let mut connection = TcpStream::connect(address).await.unwrap();
    connection.write_all(request.as_bytes()).await.unwrap();
    let mut piece = Vec::with_capacity(64 << 10);
    while piece.len() < OK.len() && connection.read_buf(&mut piece).await.unwrap() > 0 {}
    assert!(piece.starts_with(OK), "{path}: {}", String::from_utf8_lossy(&piece));
    while !piece.is_empty() {
        on_piece(&piece);
        piece.clear();
        connection.read_buf(&mut piece).await.unwrap();
    }
}
