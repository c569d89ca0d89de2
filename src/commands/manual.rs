//! `retake completions` and `retake man`

use std::io::Write;

use crate::Status;

fn print(text: &[u8]) -> anyhow::Result<Status> {
    crate::terminal::write(text);
    Ok(Status::NothingFound)
}

pub fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> anyhow::Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "retake", &mut script);
    print(&script)
}

/// One page, with a section for each command.
pub fn man(command: clap::Command) -> anyhow::Result<Status> {
    let mut command = command.disable_help_subcommand(true);
    let mut page = Vec::new();
    command.build();
    let whole = clap_mangen::Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_extra_section(&mut page)?;
    for part in command.get_subcommands() {
        let man = clap_mangen::Man::new(part.clone());
        let mut text = Vec::new();
        man.render_synopsis_section(&mut text)?;
        man.render_description_section(&mut text)?;
        man.render_options_section(&mut text)?;
        let body = String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS ");
        write!(page, ".SH \"RETAKE {}\"\n{body}", part.get_name().to_uppercase())?;
    }
    print(&page)
}
