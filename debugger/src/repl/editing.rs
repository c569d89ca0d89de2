//! The commands that change the edits.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use retake_replay::diff_edits;

use super::moving::number_or;
use super::{Outcome, Repl, print_styled, say};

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

pub fn flip(repl: &mut Repl, _: &str) -> Outcome {
    repl.session()?.flip()?;
    show_edits(repl)?;
    let session = repl.session()?;
    say(format!("\nNow the branch goes the other way, and {}.\n", session.whole_ending()));
    repl.show_place()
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
