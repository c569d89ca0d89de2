//! Serves a session to gdb or lldb, over gdb's remote protocol.

mod conditions;
mod files;
mod monitor;
mod moves;
mod packets;
mod registers;
mod target;
mod wire;

use std::rc::Rc;

use gdbstub::common::Signal;
use gdbstub::conn::ConnectionExt;
use gdbstub::stub::GdbStub;
use gdbstub::stub::state_machine::GdbStubStateMachine as Machine;
pub use monitor::GDB_COMMANDS;
use target::Server;
pub use wire::Wire;

use crate::Session;

/// Returns when the debugger leaves.
pub fn serve(session: &mut Session, wire: Wire) -> anyhow::Result<()> {
    let interrupted = wire.watcher()?;
    *session.go_on.borrow_mut() = Rc::new(move || !interrupted());
    let server = &mut Server::new(session);
    let stub = GdbStub::builder(wire).packet_buffer_size(1 << 16).build()?;
    let mut machine = stub.run_state_machine(server);
    loop {
        machine = match machine {
            Ok(Machine::Idle(mut idle)) => match idle.borrow_conn().read_unless(|packet| server.answer(packet)) {
                Ok(byte) => idle.incoming_data(server, byte),
                Err(_) => return Ok(()),
            },
            Ok(Machine::Running(mut running)) => match running.borrow_conn().peek() {
                Ok(None) => {
                    let reason = server.carry_on();
                    _ = running.borrow_conn().console(&std::mem::take(&mut server.console));
                    match reason {
                        Some(reason) => running.report_stop(server, reason),
                        None => Ok(running.into()),
                    }
                }
                Ok(Some(_)) => match running.borrow_conn().read() {
                    Ok(byte) => running.incoming_data(server, byte),
                    Err(_) => return Ok(()),
                },
                Err(_) => return Ok(()),
            },
            Ok(Machine::CtrlCInterrupt(interrupt)) => {
                let reason = server.stopped_by(Signal::SIGINT);
                interrupt.interrupt_handled(server, Some(reason))
            }
            Ok(Machine::Disconnected(_)) => return Ok(()),
            Err(error) if error.is_connection_error() => return Ok(()),
            Err(error) => anyhow::bail!("{error}"),
        };
    }
}
