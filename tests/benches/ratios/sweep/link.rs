//! A slow link to the server. It runs on threads, since Tokio's timers are no finer than a millisecond.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

const ONE_WAY: Duration = Duration::from_micros(500);

/// The loopback address of a proxy for `server`.
pub fn delaying(server: String) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || {
        listener.incoming().try_for_each(|client| {
            let (client, server) = (client?, TcpStream::connect(&server)?);
            forward(client.try_clone()?, server.try_clone()?).and(forward(server, client))
        })
    });
    Ok(address)
}

fn forward(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(len @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + ONE_WAY, buffer[..len].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
