//! Serves a session to gdb or lldb, over gdb's remote protocol.

mod monitor;
mod registers;
mod target;
mod wire;

use gdbstub::common::Signal;
use gdbstub::conn::ConnectionExt;
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{GdbStub, SingleThreadStopReason};
use target::Server;
pub use wire::Wire;

use crate::Session;

/// Returns when the debugger leaves.
pub fn serve(session: &mut Session, wire: Wire) -> anyhow::Result<()> {
    let interrupted = wire.watcher()?;
    session.timeline.go_on = Box::new(move || !interrupted());
    let stub = GdbStub::builder(wire).packet_buffer_size(1 << 16).build()?;
    match stub.run_blocking::<Server>(&mut Server::new(session)) {
        Err(error) if !error.is_connection_error() => Err(anyhow::anyhow!("{error}")),
        _ => Ok(()),
    }
}

impl BlockingEventLoop for Server<'_> {
    type Target = Self;
    type Connection = Wire;
    type StopReason = SingleThreadStopReason<u64>;

    fn wait_for_stop_reason(
        server: &mut Self,
        wire: &mut Wire,
    ) -> Result<Event<Self::StopReason>, WaitForStopReasonError<anyhow::Error, std::io::Error>> {
        loop {
            if wire.peek().map_err(WaitForStopReasonError::Connection)?.is_some() {
                return wire.read().map(Event::IncomingData).map_err(WaitForStopReasonError::Connection);
            }
            let reason = server.carry_on();
            wire.console(&std::mem::take(&mut server.console)).map_err(WaitForStopReasonError::Connection)?;
            if let Some(reason) = reason {
                return Ok(Event::TargetStopped(reason));
            }
        }
    }

    fn on_interrupt(_: &mut Self) -> anyhow::Result<Option<Self::StopReason>> {
        Ok(Some(SingleThreadStopReason::SignalWithThread { tid: (), signal: Signal::SIGINT }))
    }
}
