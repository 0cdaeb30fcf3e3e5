//! Serves stand-in boards, and prints their addresses.

use std::{env, error::Error, path::Path, process::ExitCode, sync::Arc, time::Duration};

use kempool_stand_in::{Answers, Rack, Speed};
use kempool_tls::{Acceptor, ServerFiles};

const USAGE: &str = "\
Usage: stand-in-boards [OPTION VALUE]...

Serves boards that hold no hardware, and only replay ML-KEM answers at a set speed. It prints their
addresses on one line, as KEMPOOL_BOARDS takes them.

  --boards N          How many.  [default: 1]
  --cycles N          What each run adds to a batch. A job runs twice.  [default: 500]
  --clock N           Cycles a second.  [default: 100e6]
  --dma N             Bytes a second between memory and the cores, each way.  [default: inf]
  --link N            Bytes a second to and from the server, each way.  [default: inf]
  --latency SECONDS   The round trip of an empty batch.  [default: 0]
  --answers HOW       replayed: wrong, so the server needs KEMPOOL_POOL_CHECKED_SHARE=0%.
                      computed: right, at the cost of software.  [default: replayed]
  --sockets FOLDER    Listen on Unix sockets there, not on free ports of loopback.
  --tls FOLDER        Mutual TLS on those ports, with the files of `kempool pki init FOLDER`.
  --life SECONDS      Exit after this long.  [default: 600]";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn acceptor(folder: &Path) -> Result<Acceptor> {
    let files = ServerFiles {
        certificate: folder.join("board.pem"),
        key: folder.join("board.key"),
        client_ca: folder.join("ca.pem"),
        revoked: None,
    };
    Ok(Acceptor::new(files, false)?)
}

fn set(rack: &mut Rack, life: &mut Duration, option: &str, value: &str) -> Result<()> {
    let rate = || match value.parse()? {
        rate @ 1.0.. => Result::Ok(rate),
        _ => Err("expected at least 1".into()),
    };
    let time = || Result::Ok(Duration::try_from_secs_f64(value.parse()?)?);
    match (option, value) {
        ("--boards", _) => rack.boards = value.parse()?,
        ("--cycles", _) => rack.speed.cycles = value.parse()?,
        ("--clock", _) => rack.speed.clock = rate()?,
        ("--dma", _) => rack.speed.dma = rate()?,
        ("--link", _) => rack.speed.link = rate()?,
        ("--latency", _) => rack.speed.latency = time()?,
        ("--answers", "replayed") => rack.answers = Answers::Replayed,
        ("--answers", "computed") => rack.answers = Answers::Computed,
        ("--sockets", _) => rack.sockets = Some(value.into()),
        ("--tls", _) => rack.tls = Some(Arc::new(acceptor(value.as_ref())?)),
        ("--life", _) => *life = time()?,
        _ => return Err("not understood; see --help".into()),
    }
    Ok(())
}

async fn run() -> Result<()> {
    let mut rack = Rack {
        boards: 1,
        speed: Speed::default(),
        answers: Answers::Replayed,
        sockets: None,
        tls: None,
    };
    let (mut life, mut words) = (Duration::from_secs(600), env::args().skip(1));
    while let Some(option) = words.next() {
        if option == "--help" || option == "-h" {
            println!("{USAGE}");
            return Ok(());
        }
        let value = words.next().unwrap_or_default();
        set(&mut rack, &mut life, &option, &value)
            .map_err(|error| format!("{option} {value}: {error}"))?;
    }
    if rack.sockets.is_some() && rack.tls.is_some() {
        return Err("--tls is for ports, and cannot go with --sockets".into());
    }
    let addresses: Vec<_> = rack
        .start()
        .await?
        .iter()
        .map(|it| it.to_string())
        .collect();
    println!("{}", addresses.join(","));
    tokio::time::sleep(life).await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("stand-in-boards: {error}");
            ExitCode::FAILURE
        }
    }
}
