//! Measures what `kempool serve` costs in software, with a policy and metrics on, in
//! plain text and under mutual TLS.
//!
//! Usage: `server-cost PATH_TO_KEMPOOL [bulk] [unary] [echo] [latency] [connections]`. Exits with 1 if a
//! figure misses its limit.

mod calls;
mod echo;
mod workload;

use std::{
    env,
    path::Path,
    process::{Command, ExitCode},
    sync::Arc,
    thread,
    time::Duration,
};

use kempool_bench_server::{Result, Server, Site, cpu_time, resident_megabytes};
use tokio::{
    runtime::{Builder, Runtime},
    time::timeout,
};
use tonic::transport::Channel;

use crate::{
    calls::Mode,
    workload::{Bare, Kind, MCELIECE, ML_KEM, Workload, run_bare},
};

/// Each work's name, its limit over its peer, and how many operations a round takes.
const BULK: [(&str, &str, Kind, f64, usize); 4] = [
    ("Encap, fresh keys", ML_KEM, Kind::FreshEncap, 1.25, 16_000),
    ("Encap, stored key", ML_KEM, Kind::StoredEncap, 0.7, 32_000),
    ("Decap, stored key", ML_KEM, Kind::StoredDecap, 1.0, 24_000),
    (
        "mceliece6960119 encap, stored key",
        MCELIECE,
        Kind::StoredEncap,
        2.0,
        6_000,
    ),
];
/// With fresh keys, over whichever library is faster.
const MAX_OVER_FASTEST: f64 = 1.35;
const MIN_UNDER_GRPCIO: f64 = 5.0;
/// For a unary call, less its operation.
const MAX_OVER_ECHO: f64 = 1.3;
const MAX_OVER_HEALTH: f64 = 2.0;
const MAX_IDLE_MEGABYTES: f64 = 150.0;
const MAX_CONNECTED_MEGABYTES: f64 = 400.0;
/// How much more one operation or connection may cost among ten times as many, given the noise.
const MAX_GROWTH: f64 = 1.25;

/// Contestants take turns, so that a change in the machine's speed hits them all.
const ROUNDS: usize = 8;
const STEP_LIMIT: Duration = Duration::from_secs(120);

type Part = fn(&Bench) -> Result<bool>;
const PARTS: [(&str, Part); 5] = [
    ("bulk", bulk),
    ("unary", unary),
    ("echo", echo),
    ("latency", latency),
    ("connections", connections),
];

struct Bench {
    site: Site,
    runtime: Runtime,
    workload: Arc<Workload>,
}

/// A server, and the connections to it.
struct Target {
    server: Server,
    channels: Vec<Channel>,
}

impl Bench {
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        (self.runtime).block_on(async { timeout(STEP_LIMIT, work).await? })
    }

    fn target(&self, server: Server) -> Result<Target> {
        let channels = vec![self.wait(server.connect())?];
        Ok(Target { server, channels })
    }

    /// In plain text, and under mutual TLS.
    fn targets(&self) -> Result<[Target; 2]> {
        let start = |tls| self.target(self.site.serve(tls)?);
        Ok([start(false)?, start(true)?])
    }

    /// The server's CPU time for one unary call, in microseconds.
    fn unary_cost(&self, target: &Target, count: usize) -> Result<f64> {
        self.cost(target, &self.workload, Mode::Unary, count)
    }

    fn cost(&self, target: &Target, work: &Arc<Workload>, mode: Mode, count: usize) -> Result<f64> {
        let before = cpu_time(target.server.id())?;
        self.wait(calls::send(work, &target.channels, mode, count))?;
        Ok(micros(cpu_time(target.server.id())? - before) / count as f64)
    }
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

fn means<const N: usize>(mut round: impl FnMut() -> Result<[f64; N]>) -> Result<[f64; N]> {
    let mut means = [0.0; N];
    for _ in 0..ROUNDS {
        for (mean, figure) in means.iter_mut().zip(round()?) {
            *mean += figure / ROUNDS as f64;
        }
    }
    Ok(means)
}

fn heading(title: &str, columns: &[&str]) {
    let rule = "---|".repeat(columns.len());
    println!("\n{title}\n\n| {} |\n|{rule}", columns.join(" | "));
}

/// Libraries run on every core, as the server does: cores that share hardware slow each other.
fn bare_cost(call: &Bare<'_>, count: usize) -> Result<f64> {
    let before = cpu_time(std::process::id())?;
    run_bare(call, count, thread::available_parallelism()?.get());
    Ok(micros(cpu_time(std::process::id())? - before) / count as f64)
}

fn bulk(bench: &Bench) -> Result<bool> {
    let [plain, tls] = bench.targets()?;
    let threads = thread::available_parallelism()?.get();
    heading(
        &format!(
            "CPU per operation (host, {threads} cores). The peer is AWS-LC, or for Classic McEliece \
             {}. With fresh keys, the limit over the faster library is {MAX_OVER_FASTEST}",
            kempool_mceliece::Library::best().name
        ),
        &[
            "Work",
            "Call",
            "Peer",
            "`ml-kem`",
            "Server",
            "Over the peer",
            "Limit",
            "Over the faster",
            "Mutual TLS adds",
        ],
    );
    let mut within = true;
    for (name, algorithm, kind, limit, count) in BULK {
        let work = Arc::new(Workload::new(algorithm, kind)?);
        bench.wait(work.store(&plain.channels[0]))?;
        let (peer, ml_kem, mut ratios) = (work.peer()?, work.ml_kem(), Vec::new());
        for (call, mode) in [
            ("`Batch` of 100", Mode::Batch(100)),
            ("`Batch` of 1,000", Mode::Batch(1000)),
            ("`Stream`", Mode::Stream),
        ] {
            let [peer, other, served, secured] = means(|| {
                Ok([
                    bare_cost(&peer, count)?,
                    (ml_kem.as_ref()).map_or(Ok(f64::INFINITY), |it| bare_cost(it, count))?,
                    bench.cost(&plain, &work, mode, count)?,
                    bench.cost(&tls, &work, mode, count)?,
                ])
            })?;
            let (over_peer, over_fastest) = (served / peer, served / peer.min(other));
            let other = ml_kem
                .as_ref()
                .map_or(String::new(), |_| format!("{other:.1} µs"));
            println!(
                "| {name} | {call} | {peer:.1} µs | {other} | {served:.1} µs | {over_peer:.2} | \
                 {limit} | {over_fastest:.2} | {:.1} µs |",
                secured - served
            );
            within &= over_peer <= limit;
            within &= kind != Kind::FreshEncap || over_fastest <= MAX_OVER_FASTEST;
            ratios.push(over_peer);
        }
        within &= ratios[1] <= MAX_GROWTH * ratios[0];
    }
    Ok(within)
}

fn unary(bench: &Bench) -> Result<bool> {
    let [plain, tls] = bench.targets()?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/rivals/grpcio_server.py");
    let mut python = Command::new(bench.site.program.with_file_name("python"));
    let grpcio = bench.target(Server::start(python.arg(script))?)?;
    heading(
        &format!("CPU per unary call (host); limit: {MIN_UNDER_GRPCIO} times less than grpcio"),
        &["Python grpcio", "Server", "Times less", "Mutual TLS adds"],
    );
    let [rival, served, secured] = means(|| {
        Ok([
            bench.unary_cost(&grpcio, 2_000)?,
            bench.unary_cost(&plain, 8_000)?,
            bench.unary_cost(&tls, 8_000)?,
        ])
    })?;
    let (ratio, added) = (rival / served, secured - served);
    println!("| {rival:.0} µs | {served:.1} µs | {ratio:.1} | {added:.1} µs |");
    Ok(ratio >= MIN_UNDER_GRPCIO)
}

fn echo(bench: &Bench) -> Result<bool> {
    const COUNT: usize = 20_000;
    let server = bench.target(bench.site.serve(false)?)?;
    let rival = Server::start(Command::new(env::current_exe()?).arg(echo::FLAG))?;
    let (rival, work) = (bench.target(rival)?, &bench.workload);
    let libraries = [work.peer()?, work.ml_kem().ok_or("no ML-KEM")?];
    heading(
        &format!("CPU per unary call (host); limit: {MAX_OVER_ECHO} times a bare tonic echo's"),
        &[
            "Server",
            "The faster library",
            "Server, less that",
            "Echo",
            "Ratio",
        ],
    );
    let [served, peer, other, echoed] = means(|| {
        Ok([
            bench.unary_cost(&server, COUNT)?,
            bare_cost(&libraries[0], COUNT)?,
            bare_cost(&libraries[1], COUNT)?,
            bench.cost(&rival, work, Mode::Echo, COUNT)?,
        ])
    })?;
    let operation = peer.min(other);
    let (own, ratio) = (served - operation, (served - operation) / echoed);
    println!("| {served:.1} µs | {operation:.1} µs | {own:.1} µs | {echoed:.1} µs | {ratio:.2} |");
    Ok(ratio <= MAX_OVER_ECHO)
}

const LINKS: [&str; 2] = ["Plain text", "Mutual TLS"];

fn latency(bench: &Bench) -> Result<bool> {
    heading(
        &format!("A lone call's median latency (host); limit: {MAX_OVER_HEALTH} times a check's"),
        &["Link", "Health check", "`Encapsulate`", "Ratio"],
    );
    let mut within = true;
    for (link, target) in LINKS.iter().zip(bench.targets()?) {
        let times = calls::lone_latencies(&bench.workload, &target.channels[0], 10_000);
        let [check, call] = bench.wait(times)?.map(micros);
        println!(
            "| {link} | {check:.0} µs | {call:.0} µs | {:.2} |",
            call / check
        );
        within &= call / check <= MAX_OVER_HEALTH;
    }
    Ok(within)
}

fn connections(bench: &Bench) -> Result<bool> {
    const COUNTS: [usize; 2] = [200, 2000];
    heading(
        &format!(
            "Connections that each hold a stream open and make unary calls (host); limits: \
             {MAX_IDLE_MEGABYTES} MB idle, {MAX_CONNECTED_MEGABYTES} MB with 2,000"
        ),
        &[
            "Link",
            "Idle",
            "200 connections",
            "2,000",
            "CPU per call with 200",
            "With 2,000",
        ],
    );
    let mut within = true;
    for (link, tls) in LINKS.iter().zip([false, true]) {
        let (mut targets, mut streams, mut idle) = (Vec::new(), Vec::new(), 0.0);
        for count in COUNTS {
            let (server, mut channels) = (bench.site.serve(tls)?, Vec::new());
            idle = resident_megabytes(server.id())?;
            for _ in 0..count {
                let channel = bench.wait(server.connect())?;
                streams.push(bench.wait(calls::open_stream(&bench.workload, &channel))?);
                channels.push(channel);
            }
            targets.push(Target { server, channels });
        }
        let cost = |target| bench.unary_cost(target, 4_000);
        let [few_cost, many_cost] = means(|| Ok([cost(&targets[0])?, cost(&targets[1])?]))?;
        let few = resident_megabytes(targets[0].server.id())?;
        let many = resident_megabytes(targets[1].server.id())?;
        println!(
            "| {link} | {idle:.0} MB | {few:.0} MB | {many:.0} MB | {few_cost:.0} µs | \
             {many_cost:.0} µs |"
        );
        within &= idle <= MAX_IDLE_MEGABYTES && many <= MAX_CONNECTED_MEGABYTES;
        within &= many - idle <= 10.0 * MAX_GROWTH * (few - idle);
        within &= many_cost <= MAX_GROWTH * few_cost;
    }
    Ok(within)
}

fn measure(program: &Path, wanted: &[String]) -> Result<bool> {
    let bench = Bench {
        site: Site::new(program)?,
        runtime: Builder::new_current_thread().enable_all().build()?,
        workload: Arc::new(Workload::new(ML_KEM, Kind::FreshEncap)?),
    };
    let mut within = true;
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            within &= part(&bench)?;
        }
    }
    Ok(within)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let known = |name: &String| PARTS.iter().any(|(part, _)| part == name);
    let Some((program, parts)) = (arguments.split_first()).filter(|it| it.1.iter().all(known))
    else {
        eprintln!(
            "usage: server-cost PATH_TO_KEMPOOL [bulk] [unary] [echo] [latency] [connections]"
        );
        return ExitCode::from(2);
    };
    let outcome = match program.as_str() {
        echo::FLAG => echo::serve(),
        _ => measure(Path::new(program), parts),
    };
    match outcome {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => eprintln!("a figure misses its limit"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
