//! The least that a server under mutual TLS can spend on a batch's bytes: rustls on a blocking
//! socket, with no protocol, no copies of its own and no wiping.
//!
//! `tls-echo CA CERTIFICATE KEY BYTES_IN BYTES_OUT READ_AHEAD` has both ends of one connection on
//! loopback. For each number on standard input it makes that many exchanges, and prints the CPU
//! seconds that the server's thread has spent so far.

use std::{
    env,
    error::Error,
    fs,
    io::{self, BufReader, IoSlice, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
};

use kempool_tls::{
    ClientFiles, Connector,
    rustls::{
        ClientConnection, ServerConfig, ServerConnection, StreamOwned,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// With a capacity of 0, rustls reads the socket itself, 4 KB at a time.
struct Socket(BufReader<TcpStream>);

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.get_mut().write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn server_config(files: &ClientFiles) -> Result<ServerConfig> {
    let (roots, _) = kempool_tls::authorities(&files.ca)?;
    let chain = vec![CertificateDer::from_pem_file(&files.certificate)?];
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots, Arc::clone(&provider));
    Ok(ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier.build()?)
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(&files.key)?)?)
}

fn cpu_seconds(thread: &Path) -> Result<f64> {
    let times = fs::read_to_string(thread.join("schedstat"))?;
    Ok(times.split(' ').next().unwrap_or("").parse::<f64>()? / 1e9)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [ca, certificate, key, bytes_in, bytes_out, read_ahead] = &arguments[..] else {
        return Err("usage: tls-echo CA CERTIFICATE KEY BYTES_IN BYTES_OUT READ_AHEAD".into());
    };
    let files = ClientFiles {
        ca: ca.into(),
        certificate: certificate.into(),
        key: key.into(),
    };
    let (mut request, mut reply) = (vec![0; bytes_in.parse()?], vec![0; bytes_out.parse()?]);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    let (far, address) = listener.accept()?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;

    let far = Socket(BufReader::with_capacity(read_ahead.parse()?, far));
    let connection = ServerConnection::new(Arc::new(server_config(&files)?))?;
    let (mut server, mut buffer) = (StreamOwned::new(connection, far), request.clone());
    let (answer, (tell, told)) = (..reply.len(), mpsc::channel::<PathBuf>());
    thread::spawn(move || -> Result<()> {
        tell.send(fs::canonicalize("/proc/thread-self")?)?;
        loop {
            server.read_exact(&mut buffer)?;
            server.write_all(&buffer[answer])?;
            server.flush()?;
        }
    });

    let config = Connector::new(&files, false)?.config();
    let connection = ClientConnection::new(config, address.ip().into())?;
    let (mut client, server) = (StreamOwned::new(connection, near), told.recv()?);
    request.fill(1);
    for line in io::stdin().lines() {
        for _ in 0..line?.parse()? {
            client.write_all(&request)?;
            client.read_exact(&mut reply)?;
        }
        println!("{}", cpu_seconds(&server)?);
    }
    Ok(())
}
