//! `why`, `diverge` and `edits`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use retake_program::Storage;
use retake_replay::diff_edits;

use super::moving::number_or;
use super::{Outcome, Repl, print_styled, say};
use crate::machine_code::Holder;

pub fn why(repl: &mut Repl, text: &str) -> Outcome {
    let before = repl.session()?.timeline.position();
    let holder = (!text.is_empty()).then(|| holder_of(repl, text)).transpose()?;
    let last = repl.why.filter(|&(position, _)| position == before);
    let session = repl.session()?;
    let clues = match (holder, last) {
        (Some(holder), _) => session.why_value(holder, text),
        (None, Some((_, Some(earlier)))) => {
            repl.why = Some((earlier, None));
            return repl.arrive(earlier);
        }
        (None, Some(_)) => session.why_next_instruction(),
        (None, None) => session.why_crash().inspect(|_| say(format!("The call {}.", session.ending()))),
    };
    session.timeline.seek(before)?;
    let clues = clues?;
    repl.show_output()?;
    if clues.is_empty() {
        say("The value comes from constants and the stack's own address; try `why EXPRESSION`.");
    }
    for clue in &clues {
        say(format!(
            "  {}{}",
            clue.text,
            clue.position.map(|position| format!(" (position {position})")).unwrap_or_default()
        ));
    }
    let Some(position) = clues.first().and_then(|clue| clue.position) else { return Ok(()) };
    let is_lifetime = clues[0].text.starts_with("the memory at");
    repl.why = Some((position, clues.get(1).and_then(|clue| clue.position).filter(|_| is_lifetime)));
    repl.arrive(position)
}

fn holder_of(repl: &mut Repl, text: &str) -> anyhow::Result<Holder> {
    repl.in_scope(|scope| {
        let value = scope.evaluate_text(text)?;
        match value.storage {
            Storage::Register(number @ 0..16) => Ok(Holder::Register(number.into())),
            Storage::Register(_) | Storage::Bytes(_) => {
                bail!("`{text}` is not stored anywhere that `why` can follow; name a variable, or build with -O0")
            }
            _ => Ok(Holder::Memory {
                address: value.address()?,
                length: value.ty.size().context("its size is unknown")?,
            }),
        }
    })
}

pub fn diverge(repl: &mut Repl, _: &str) -> Outcome {
    let session = repl.session()?;
    let before = session.timeline.position();
    let found = session.diverge();
    session.timeline.seek(before)?;
    let Some(found) = found? else {
        say(format!("The edited call takes the same branches as the original until it {}.", session.ending()));
        return Ok(());
    };
    say(format!(
        "The paths part at position {}: the edited call {}, the original {}.",
        found.position, found.edited, found.original
    ));
    repl.arrive(found.position)
}

pub fn edits(repl: &mut Repl, text: &str) -> Outcome {
    let (word, rest) = text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim()));
    let session = repl.session()?;
    match word {
        "" => return show_edits(repl),
        "save" => return save(repl, rest),
        "off" | "on" => session.switch_edit(number_or(rest, 0)? as usize, word == "on")?,
        "set" => {
            let (path, value) =
                rest.split_once([' ', '=']).context("give a path and a value, as in `edits set length 3`")?;
            session.set_value(path, value.trim_start_matches([' ', '=']))?;
        }
        _ => bail!("`edits` takes off N, on N, set PATH VALUE, or save FILE"),
    }
    show_edits(repl)?;
    repl.introduce()
}

fn show_edits(repl: &mut Repl) -> Outcome {
    let session = repl.session()?;
    if session.log.edits.is_empty() {
        say("There are no edits: this is the call as the program makes it.");
    }
    for (index, edit) in session.log.edits.iter().enumerate() {
        say(format!("Edit {}{}", index + 1, if session.switched_off.contains(&index) { " (off)" } else { "" }));
        diff_edits(std::slice::from_ref(edit)).iter().for_each(|line| print_styled(&format!("  {line}")));
    }
    if !session.log.calls.is_empty() {
        say("Calls");
        session.log.calls.iter().for_each(|call| say(format!("  {call}")));
    }
    Ok(())
}

/// It never writes over a file, least of all the finding's own log.
fn save(repl: &mut Repl, name: &str) -> Outcome {
    let unused = || {
        (1..).map(|number| format!("edited-{number}.json")).find(|name| !Path::new(name).exists()).unwrap_or_default()
    };
    let name = if name.is_empty() { unused() } else { name.to_owned() };
    let json = repl.session()?.effective_log().self_contained()?.to_json();
    let written = std::fs::File::create_new(&name).and_then(|mut file| file.write_all(&json));
    written.map_err(|cause| anyhow::anyhow!("cannot write {name}: {cause}; choose another name"))?;
    say(format!("Saved {name}"));
    Ok(())
}
