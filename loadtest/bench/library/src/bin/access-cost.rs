//! Times what access control adds to each item, beside a software ML-KEM-768 encapsulation.

use std::{
    hint::black_box,
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use kempool_access::{Access, Audit, Policy, Right};
use kempool_algorithms::{Operation, find, sample_jobs};
use kempool_bench_library::Result;

const MAX_SHARE: f64 = 0.01;
/// Each case keeps its best round. Rounds are so short that some pass undisturbed.
const ROUNDS: usize = 300;
const ITEMS: u32 = 1000;
const OTHER_GRANTS: usize = 1000;
const KEY: &str = "web/frontend/tls";

fn main() -> Result<ExitCode> {
    let others = (0..OTHER_GRANTS).map(|uid| format!("{{ who = 'uid:{uid}', allow = 'raw.*' }},"));
    let policy = Policy::parse(&format!(
        "grants = [{}
           {{ who = 'dns:*.example.org', allow = 'raw.encap' }},
           {{ who = 'dns:*.example.org', allow = 'key.encap', keys = ['db/*', 'web/*'] }},
           {{ who = 'dns:*.example.org', allow = 'key.decap', keys = 'web/*', rate = 1e7 }},
         ]",
        String::from_iter(others)
    ))?;
    let access = Access::new(policy, false, Audit::open(Some(Path::new("/dev/null")))?);
    let caller = access.principal("dns:web.example.org", "");
    let by_name = |right| caller.check_key(right, black_box(KEY)).is_ok();
    let count = || caller.record_use("decap", black_box(KEY), 1).is_ok();
    let cases: [(&str, &dyn Fn() -> bool); 4] = [
        ("A raw key", &|| caller.check(Right::RawEncap).is_ok()),
        ("A key's name", &|| by_name(Right::KeyEncap)),
        ("A key's name, with a rate", &|| by_name(Right::KeyDecap)),
        ("Counting a use for the audit log", &count),
    ];

    let job = &sample_jobs(find("ML-KEM-768")?, Operation::Encap, 1, 0)[0];
    let encap = nanoseconds(8, &|| black_box(job).run().is_ok())?;
    println!("Access control for an item (host); an encap takes {encap:.0} ns\n");
    println!("| Step | Time | Of an encap |\n|---|---|---|");
    let mut within_limit = true;
    for (name, step) in cases {
        let time = nanoseconds(ITEMS, step)?;
        println!("| {name} | {time:.0} ns | {:.2}% |", 100.0 * time / encap);
        within_limit &= time / encap <= MAX_SHARE;
    }
    if !within_limit {
        eprintln!("a step takes over {}% of an encap", 100.0 * MAX_SHARE);
    }
    Ok(ExitCode::from(u8::from(!within_limit)))
}

fn nanoseconds(count: u32, step: &dyn Fn() -> bool) -> Result<f64> {
    let mut best = Duration::MAX;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        if !(0..count).all(|_| step()) {
            return Err("a step failed".into());
        }
        best = best.min(start.elapsed());
    }
    Ok(best.as_secs_f64() * 1e9 / f64::from(count))
}
