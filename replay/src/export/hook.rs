//! The skeleton of a hook.

use retake_process::launch::IMPORT_PREFIX;
use retake_program::{DebugInfo, Declarations, Function, Type};

use super::text::includes;

/// The source of a hook for this function that changes nothing yet.
pub fn hook_skeleton(debug: &DebugInfo, function: &Function) -> String {
    let types = &debug.types;
    let name = &function.name;
    let mut declarations = Declarations::new(types);
    function
        .parameters
        .iter()
        .map(|parameter| parameter.ty)
        .chain([function.result])
        .for_each(|ty| declarations.add(ty, true));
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
