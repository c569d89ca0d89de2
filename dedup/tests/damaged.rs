//! Fuzzes the path from bytes to every form of output, from the words that reports are made of.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use retake_dedup::{Collector, Listing, Page, input};

const LINES: &str = "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x60 at pc 0x4 bp 0x7 sp 0x7
==7==ERROR: AddressSanitizer: SEGV on unknown address 0x0 (pc 0x0 bp 0x1 T0)
==7==ERROR: AddressSanitizer: stack-overflow on address 0x7ffe
==7==ERROR: LeakSanitizer: detected memory leaks
Direct leak of 9 byte(s) in 1 object(s) allocated from:
WARNING: ThreadSanitizer: data race (pid=3)
a.c:3:9: runtime error: signed integer overflow: 1 + 2
Program received signal SIGSEGV, Segmentation fault.
WRITE of size 1 at 0x60 thread T0
freed by thread T0 here:
previously allocated by thread T0 here:
Address 0x7f is located in stack of thread T0 at offset 40 in frame
    [32, 40) 'name' (line 4) <== Memory access at offset 40 overflows this variable
    #0 0x55 in ns::box<int>::put(char*) const /src/a.cc:12:3
    #1 0x56  (/bin/app+0x12) (BuildId: ab12)
    #2 race a.c:9 (app+0x4f)
#0  0x0000 in parse (text=0x0, n=1) at a.c:7
==7== Invalid write of size 1
==7==    at 0x10: put (a.c:2)
==7==  Address 0x44 is 0 bytes inside a block of size 4 free'd
BUG: KASAN: slab-out-of-bounds in put+0x4/0x9 [app]
[ 1.0]  put+0x4/0x9 a.c:2
 inner a.c:2 [inline]
* thread #1, stop reason = signal SIGSEGV: invalid address (fault address: 0x4)
  * frame #0: 0x55 app`put(at=4) at a.c:2:47
signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x18
  #00 pc 0011  /lib/app.so (put+20) (BuildId: ab)
#1  0x55 put (app + 0x12)
#2  <signal handler called>
#3 0x55 in A::put C:\\my code\\a.cc:3
thread 'main' panicked at a.rs:1:2:
SUMMARY: AddressSanitizer: SEGV a.c:12:3 in put";

#[test]
fn damaged_reports_never_panic() {
    let lines: Vec<_> = LINES.lines().collect();
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let odd = ["é", "İ", "\u{1f600}", "\x1b[", "(", ")", "'", ":", " ", "#", "99999999999999999999", "\0", "0x", "\r"];
    let mut collector = Collector::default();
    let mut count = 0;
    for _ in 0..30_000 {
        let mut text = Vec::new();
        for _ in 0..random.random_range(1..12) {
            let mut line = lines[random.random_range(0..lines.len())].as_bytes().to_vec();
            for _ in 0..random.random_range(0..3) {
                let start = random.random_range(0..=line.len());
                let end = (start + random.random_range(0..12)).min(line.len());
                line.splice(
                    start..end,
                    odd[random.random_range(0..odd.len())].bytes().take(random.random_range(0..24)),
                );
            }
            text.extend(line.into_iter().chain(*b"\n"));
        }
        _ = input::read_stream(&text[..], &mut |report| {
            count += 1;
            collector.add(&"log".into(), report);
        });
    }
    let outcome = Listing { grouping: collector.finish(), comparison: None };
    assert!(count > 10_000 && outcome.grouping.buckets.iter().map(|bucket| bucket.reports).sum::<u64>() == count);
    let page =
        Page { title: "", opening: outcome.html_counts(), texts_of: &|_| Vec::new(), closing: Default::default() };
    assert!(outcome.table(true).len() > 100 && outcome.html(&page).contains("</html>"));
    for write in [Listing::write_json, Listing::write_sarif] {
        let mut json = Vec::new();
        write(&outcome, &mut json).unwrap();
        serde_json::from_slice::<serde_json::Value>(&json).unwrap();
    }
}
