//! Holds the README and the book to the product.

use crate::project::Project;

/// Each code block, with its page and its language.
fn blocks() -> Vec<(String, String, String)> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("book/src")).unwrap().map(|entry| entry.unwrap().path());
    let mut blocks = Vec::new();
    for page in pages.chain([root.join("README.md")]).filter(|page| page.extension().unwrap() == "md") {
        for block in std::fs::read_to_string(&page).unwrap().split("```").skip(1).step_by(2) {
            let (language, text) = block.split_once('\n').unwrap();
            blocks.push((page.display().to_string(), language.into(), text.into()));
        }
    }
    blocks
}

/// Runs each `$` line, with the `(retake)` lines after it as its input. Its output must have the other lines in their
/// order, where `…` stands for anything.
fn play(project: &Project, page: &str, transcript: &str) {
    for step in format!("\n{transcript}").split("\n$ ").skip(1) {
        let (command, rest) = step.split_once('\n').unwrap_or((step, ""));
        let (typed, expected): (Vec<_>, Vec<_>) = rest.lines().partition(|line| line.starts_with("(retake) "));
        project
            .write("typed", typed.iter().map(|line| format!("{}\n", &line["(retake) ".len()..])).collect::<String>());
        let ran = project.shell(&format!("exec <typed 2>&1; cd retake-demo; {command}"));
        assert!(ran.status == 0 || ran.status == 1, "{page}: {command}\n{}", ran.stdout);
        ran.says_in_order(&expected.iter().flat_map(|line| line.trim().split('…')).collect::<Vec<_>>());
    }
}

/// The name that a block of C has in its first line, as in `/* ring.c */`.
fn file_name(text: &str) -> Option<&str> {
    text.lines().next()?.strip_prefix("/* ")?.strip_suffix(" */").filter(|name| !name.contains(' '))
}

/// A page's transcripts run one after the other, in the folder that `retake demo` leaves. A block of C that names its
/// file is written there first.
#[test]
fn every_transcript_plays_as_it_is_printed() {
    let blocks = blocks();
    let is_transcript = |(_, language, _): &&(String, String, String)| language == "console";
    assert!(blocks.iter().filter(is_transcript).count() > 10);
    let pages = blocks.chunk_by(|left, right| left.0 == right.0);
    for of_page in pages.filter(|blocks| blocks.iter().any(|block| is_transcript(&block))) {
        let project = Project::new();
        project.retake(&["demo"]).exits(0);
        for (page, language, text) in of_page {
            match (&**language, file_name(text)) {
                ("console", _) => play(&project, page, text),
                ("c" | "cpp", Some(name)) => project.write(&format!("retake-demo/{name}"), text),
                _ => {}
            }
        }
    }
}

#[test]
fn every_other_example_uses_commands_and_options_that_exist() {
    let project = Project::with("many/padded", "gcc");
    for (page, language, text) in blocks() {
        if language == "toml" {
            project.write("retake.toml", text.split("[[target]]").next().unwrap());
            project.shell("touch words.dict parse_hook.c").exits(0);
            assert!(project.fuzz("--runs 1").status < 2, "{page}");
        }
        for (_, line) in
            text.lines().filter(|_| ["sh", "yaml"].contains(&&*language)).filter_map(|line| line.split_once("retake "))
        {
            let mut words =
                line.split([' ', '[', ']', '"', '\'']).take_while(|word| !["--", "|", "#", "&&"].contains(word));
            let Some(command) = words.next().filter(|command| !["cc", "c++"].contains(command)) else { continue };
            let help = project.retake(&[command, "--help"]).exits(0).stdout;
            words
                .filter(|word| word.starts_with('-'))
                .for_each(|option| assert!(help.contains(option), "{page}: {line}"));
        }
    }
}

#[test]
fn the_book_names_every_command_and_option() {
    let project = Project::new();
    let book = format!("{}/book/src", env!("CARGO_MANIFEST_DIR"));
    let text = project.shell(&format!("cat {book}/*.md")).stdout;
    let help = project.retake(&["--help"]).stdout;
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        assert!(text.contains(&format!("retake {command}")), "no `retake {command}`");
        let help = project.retake(&["help", command]).exits(0).stdout;
        let options =
            help.split([' ', '\n']).filter(|word| word.len() > 2 && word.starts_with("--") && *word != "--help");
        options
            .map(|option| option.trim_end_matches([',', ';']))
            .for_each(|option| assert!(text.contains(option), "no {option} of {command}"));
    }
}
