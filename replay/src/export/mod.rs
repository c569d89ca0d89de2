//! A log as a C test that needs no retake, and the skeleton of a hook.

mod values;

use std::fmt::Write;
use std::path::Path;

use retake_log::{Log, Until};
use retake_process::launch::{IMPORT_PREFIX, Purpose};
use retake_program::{DebugInfo, Declarations, Function, STANDARD_HEADERS, Type};
use retake_trace::step::Stepper;
use values::Values;

use crate::{Error, Reached, ReplayOptions, describe_call, replay};

const HELPERS: &str = r#"/* Like retake, the test counts neither a leak nor a malloc that fails as a bug. */
const char *__asan_default_options(void) { return "detect_leaks=0:allocator_may_return_null=1"; }

/* A heap block of exactly `size` bytes: the data, then zeros. */
__attribute__((unused)) static void *retake_block(size_t size, const void *data, size_t length)
{
    return memcpy(calloc(1, size), data, length);
}
"#;

pub struct Export {
    pub source: String,
    /// What the test lacks.
    pub gaps: Vec<String>,
}

/// Keeps any text from ending its comment.
fn in_comment(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect::<String>()
        .replace("*/", "* /")
        .replace("/*", "/ *")
        .replace("??", "? ?")
}

fn includes() -> String {
    STANDARD_HEADERS.map(|header| format!("#include <{header}>\n")).concat()
}

fn declarations_for<'a>(debug: &'a DebugInfo, function: &Function) -> Declarations<'a> {
    let mut declarations = Declarations::new(&debug.types);
    function
        .parameters
        .iter()
        .map(|parameter| parameter.ty)
        .chain([function.result])
        .for_each(|ty| declarations.add(ty, true));
    declarations
}

pub fn export(log: &Log, options: &ReplayOptions) -> Result<Export, Error> {
    match () {
        _ if log.input().is_some() => {
            return Err(Error::NoExport("it edits the program's input, which its finding holds as the file `input`"));
        }
        _ if log.faults().next().is_some() => {
            return Err(Error::NoExport("it makes library calls fail, which only `retake replay` can do"));
        }
        _ => {}
    }
    let outcome = replay(log, options, &mut || true)?.outcome;
    let Reached { call, run: _run } = Reached::reach(log, options, Purpose::Debug, &mut || true)?;
    let privacy = call.snapshot.program.privacy.clone();
    let (mut stepper, entry) = Stepper::start(call)?;
    let dump = stepper.dump(&entry)?;
    let debug = dump.target.debug_info();
    let function = dump.target.function();
    // A static function can be reached only from its own file, which then declares everything itself.
    let source_file =
        debug.units.get(function.unit).map(|unit| privacy.relative(&unit.path)).filter(|_| !function.external);
    let mut values = Values::new(&dump, declarations_for(debug, function), source_file.is_some());
    let arguments: Vec<_> = function
        .parameters
        .iter()
        .zip(&dump.arguments)
        .map(|(parameter, bytes)| values.argument(parameter, bytes))
        .collect();
    let (declarations, body, mut gaps) = values.finish();
    gaps.extend(function.variadic.then(|| "the variadic arguments are left out".into()));
    gaps.extend((log.until == Until::Exit).then(|| "what the caller does after the call is left out".into()));

    let mut source = format!(
        "/* {}\n *\n",
        in_comment(&outcome.crash().map_or("A call that runs clean".into(), |crash| crash.title()))
    );
    describe_call(log).iter().for_each(|(label, text)| _ = writeln!(source, " * {label}: {}", in_comment(text)));
    gaps.iter().for_each(|gap| _ = writeln!(source, " * Missing: {}", in_comment(gap)));
    let others = source_file
        .as_deref()
        .and_then(Path::file_name)
        .map(|name| format!(", but for that of {}", in_comment(&name.to_string_lossy())));
    _ = writeln!(
        source,
        " *\n * Build it with -fsanitize=address, and link it with your objects{}.\n * Objects that `retake cc` has made need `retake cc` to link them.\n */",
        others.unwrap_or_default()
    );
    let has_main = debug.functions.iter().any(|other| other.name == "main" && other.unit == function.unit);
    match &source_file {
        Some(path) => {
            let path = path.to_string_lossy().replace(['"', '\n', '\\'], "");
            _ = writeln!(
                source,
                "#define main retake_replaced_main\n#include \"{path}\"\n#undef main\n\n{}",
                includes()
            );
        }
        None => {
            _ = writeln!(
                source,
                "{}\n{declarations}\n{};\n",
                includes(),
                debug.types.source_signature(function, &function.name)
            )
        }
    }
    let call = format!("{body}    {}({});\n", function.name, arguments.join(", "));
    let entry = if has_main && source_file.is_none() {
        format!(
            "/* The function's own file has a main, so the test runs before that. */\n\
             __attribute__((constructor)) static void retake_test(void)\n{{\n{call}    exit(0);\n}}\n\n\
             __attribute__((weak)) int main(void) {{ return 0; }}"
        )
    } else {
        format!("int main(void)\n{{\n{call}    return 0;\n}}")
    };
    Ok(Export { source: format!("{source}{HELPERS}\n{entry}"), gaps })
}

pub fn hook_skeleton(debug: &DebugInfo, function: &Function) -> String {
    let types = &debug.types;
    let name = &function.name;
    let mut declarations = declarations_for(debug, function);
    function
        .parameters
        .iter()
        .filter_map(|parameter| types.pointee(parameter.ty))
        .for_each(|ty| declarations.add(ty, true));
    let names: Vec<_> = function.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
    let result = if matches!(types.plain(function.result), Type::Void) { "" } else { "return " };
    format!(
        "/* Runs after the edits, in place of {name}. To use it, put this in retake.toml:\n \
         *\n *     [function.{name}]\n *     hook = \"{name}_hook.c\"\n */\n\
         {includes}\n{declarations}\n\
         /* Any other function of the program, static or not, can be imported in the same way. */\n\
         #define IMPORT(name) __asm__(\"{IMPORT_PREFIX}\" #name)\n\
         {import} IMPORT({name});\n\n\
         {hook}\n{{\n    /* Repair the arguments here. Buffers may be written to, also const ones. */\n    \
         {result}{name}({arguments});\n}}",
        includes = includes(),
        declarations = declarations.finish(),
        import = types.source_signature(function, &format!("(*{name})")),
        hook = types.source_signature(function, &format!("{name}_hook")),
        arguments = names.join(", "),
    )
}
