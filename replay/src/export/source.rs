//! Puts the whole file of an exported program together.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;

use super::helpers::helpers;
use super::project::Project;
use super::script::Script;
use super::text::{includes, string_literal};
use super::writer::Writer;
use retake_log::Log;
use retake_process::launch::INPUT_PLACEHOLDER;

/// What goes into one version of the program.
#[derive(Clone, Default)]
pub struct Plan {
    pub calls: BTreeSet<usize>,
    /// Whether the project's headers declare the functions, or the program itself.
    pub has_headers: bool,
    /// The call from which allocations are counted, and those that fail.
    pub failing: Option<(usize, [usize; 2])>,
    /// The warnings that the calls cannot avoid.
    pub silenced: BTreeSet<String>,
}

/// One version of the program, but for its opening comment.
pub struct Program {
    pub text: String,
    /// The source files that it includes.
    pub included: BTreeSet<PathBuf>,
    pub gaps: Vec<String>,
    /// Whether its calls are made by a constructor.
    pub runs_before_main: bool,
}

impl Plan {
    pub fn pragmas(&self) -> String {
        self.silenced.iter().map(|warning| format!("#pragma GCC diagnostic ignored \"{warning}\"\n")).collect()
    }
}

/// All the calls of a transcript, written in one language and style.
pub trait Draft {
    fn script(&self) -> &Script;

    /// `None` if the plan needs headers that the test does not have.
    fn assemble(&self, project: &Project, plan: &Plan) -> Option<Program>;
}

impl Draft for Writer<'_> {
    fn script(&self) -> &Script {
        &self.script
    }

    fn assemble(&self, project: &Project, plan: &Plan) -> Option<Program> {
        assemble(self, project, plan)
    }
}

fn assemble(writer: &Writer, project: &Project, plan: &Plan) -> Option<Program> {
    let arming = plan
        .failing
        .map(|(call, [first, second])| (call, format!("retake_failing[0] = {first}, retake_failing[1] = {second};")));
    let excerpt = writer.script.excerpt(&plan.calls, false, arming);
    let body = writer.files.statements(&excerpt.text) + &excerpt.text;
    let included = writer.functions.sources(&body);
    let mut text = "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n".to_owned();
    text += &plan.pragmas();
    if !included.is_empty() {
        text += "#define main retake_replaced_main\n";
        included.iter().for_each(|path| _ = writeln!(text, "#include \"{}\"", project.path_to(path)));
        text += "#undef main\n";
    }
    text += &includes();
    match (plan.has_headers, included.is_empty()) {
        (true, _) => text += &format!("\n{}", project.includes_for(&writer.functions.used(&body))?),
        (false, true) => text += &format!("\n{}", writer.functions.declarations(&body)),
        (false, false) => {}
    }
    text += &helpers(&body);
    text += &writer.functions.definitions(&body);
    let runs_before_main = project.has_main_in_library && included.is_empty();
    text += &if runs_before_main {
        format!(
            "\n/* The library's own file has a main, so this runs before that. */\n\
             __attribute__((constructor)) static void retake_test(void)\n{{\n{body}    exit(0);\n}}\n\n\
             __attribute__((weak)) int main(void) {{ return 0; }}"
        )
    } else {
        format!("\nint main(void)\n{{\n{body}    return 0;\n}}")
    };
    Some(Program { text, included, gaps: excerpt.gaps, runs_before_main })
}

/// A program that gives a log's input to the user's own program.
pub fn launcher(log: &Log) -> String {
    let input = log.input().unwrap_or_default();
    let mut words: Vec<_> = log.start.command.iter().map(|word| word.0.clone()).collect();
    let names_file = words.iter().any(|word| word == INPUT_PLACEHOLDER.as_bytes());
    words.iter_mut().filter(|word| *word == INPUT_PLACEHOLDER.as_bytes()).for_each(|word| *word = b"/dev/stdin".into());
    let words: Vec<_> = words.iter().map(|word| string_literal(word)).collect();
    let how = if names_file { "The file that it reads is its standard input." } else { "It reads its standard input." };
    let body = format!(
        "    /* {how} */\n    FILE *input = retake_stream({}, {}, 0);\n    char *command[] = {{{}, NULL}};\n    \
dup2(fileno(input), 0);\n    execvp(command[0], command);\n    perror(command[0]);\n    return 2;\n",
        string_literal(input),
        input.len(),
        words.join(", ")
    );
    format!("#define _GNU_SOURCE\n{}{}\nint main(void)\n{{\n{body}}}", includes(), helpers(&body))
}
