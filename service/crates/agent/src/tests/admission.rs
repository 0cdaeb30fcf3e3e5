//! The allow list. `tests/access` has the handshakes and the kinds of identity.

use std::{env, fs, net::TcpListener, process};

use kempool_client::{Client, Dialer, Options, Target};
use kempool_proto::board::{
    CommandRequest, PulseRequest, ReportFaultRequest, RunBatchRequest, WatchStatusRequest,
    board_service_client::BoardServiceClient,
};
use kempool_tls::{
    ClientFiles, Connector, ServerFiles,
    pki::{Authority, Usage},
};

use super::*;
use crate::{Listener, Server, Tls};

#[tokio::test]
async fn every_call_needs_exactly_an_allowed_identity() {
    let rig = Rig::ready(USUAL);
    let folder = env::temp_dir().join(format!("kempool-admission-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    let authority = Authority::new(PATIENCE).unwrap();
    let write = |name, text: &str| {
        let path = folder.join(name);
        fs::write(&path, text).unwrap();
        path
    };
    let ca = write("ca", &authority.certificate());
    let issued = authority.issue("agent", &["127.0.0.1"], Usage::Both);
    let issued = issued.unwrap();
    let files = ServerFiles {
        certificate: write("agent.pem", &issued.certificate),
        key: write("agent.key", &issued.key),
        client_ca: ca.clone(),
        revoked: None,
    };
    let tls = Tls::new(files, vec!["uri:spiffe://x/server".into()], false).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (board, listener) = (Arc::clone(&rig.board), Listener::Tcp(listener));
    let server = Server::start(board, listener, Some(Arc::new(tls)), |work| work()).unwrap();

    for name in ["server", "server2", "serve", "Server"] {
        let issued = authority.issue(name, &[&format!("spiffe://x/{name}")], Usage::Both);
        let issued = issued.unwrap();
        let files = ClientFiles {
            ca: ca.clone(),
            certificate: write("server.pem", &issued.certificate),
            key: write("server.key", &issued.key),
        };
        let dialer = Dialer::new(Some(Connector::new(&files, false).unwrap().into()));
        let client = Client::new(Target::list(&address).unwrap(), dialer, Options::default());
        let mut it = BoardServiceClient::new(client.unwrap());
        for refusal in [
            it.watch_status(WatchStatusRequest {}).await.err(),
            it.run_batch(RunBatchRequest::default()).await.err(),
            it.pulse(PulseRequest::default()).await.err(),
            it.report_fault(ReportFaultRequest::default()).await.err(),
            it.command(CommandRequest::default()).await.err(),
        ] {
            let denied = refusal.is_some_and(|status| status.code() == Code::PermissionDenied);
            assert_eq!(denied, name != "server", "{name}");
        }
    }
    server.stop();
    fs::remove_dir_all(folder).unwrap();
}
