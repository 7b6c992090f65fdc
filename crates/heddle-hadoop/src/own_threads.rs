//! Threads that serve one port alone.

use std::io;
use std::thread::available_parallelism;

use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

/// Has `serve` answer at `listener` on half as many threads as there are cores, until the future is
/// dropped. However many calls wait there, no task of the caller's waits behind them.
pub(crate) async fn serve_apart<F: Future<Output = ()> + Send>(
    name: &str,
    listener: TcpListener,
    serve: impl FnOnce(TcpListener) -> F + Send + 'static,
) -> io::Result<()> {
    let threads = available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name(name)
        .enable_all()
        .build()?;
    let (handle, _ends_its_tasks) = (runtime.handle().clone(), Detached(Some(runtime)));
    let listener = listener.into_std()?;
    let serving = async move {
        serve(TcpListener::from_std(listener)?).await;
        Ok(())
    };
    handle.spawn(serving).await?
}

/// Dropping a runtime waits for its threads, which a task must not do.
struct Detached(Option<Runtime>);

impl Drop for Detached {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn a_port_has_its_own_threads_and_closes_with_its_future() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let serving = tokio::spawn(serve_apart("apart", listener, async |listener| {
            let (mut socket, _) = listener.accept().await.unwrap();
            let name = std::thread::current().name().unwrap().to_owned();
            socket.write_all(name.as_bytes()).await.unwrap();
            std::future::pending().await
        }));

        let (mut client, mut name) = (TcpStream::connect(address).await.unwrap(), [0; 5]);
        client.read_exact(&mut name).await.unwrap();
        assert_eq!(&name, b"apart");
        serving.abort();
        assert_eq!(client.read(&mut name).await.unwrap(), 0);
    }
}
