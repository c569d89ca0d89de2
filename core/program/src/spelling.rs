//! Writes types and signatures as C does.

use crate::{Function, Type, TypeId, Types};

/// Declarations nest less than this in real code, and damaged debug info must not make them explode.
const MAX_NESTING: usize = 10;

/// Older code defines these, and C23 has them built in.
pub(crate) const KEYWORDS: [&str; 4] = ["bool", "true", "false", "nullptr"];

impl Types {
    /// A type as C spells it.
    pub fn name(&self, id: TypeId) -> String {
        self.declaration(id, "")
    }

    /// The declaration of a variable: `char *argv[3]`.
    pub fn declaration(&self, id: TypeId, name: &str) -> String {
        self.spell(id, name.to_owned(), 0, false)
    }

    /// The same for generated code, in which every struct, union and enum needs a tag.
    pub fn source_declaration(&self, id: TypeId, name: &str) -> String {
        self.spell(id, name.to_owned(), 0, true)
    }

    /// A declaration of the function under another name, to be compiled.
    pub fn source_signature(&self, function: &Function, name: &str) -> String {
        let parameters =
            function.parameters.iter().map(|parameter| self.source_declaration(parameter.ty, &parameter.name));
        self.spell(function.result, format!("{name}({})", list(parameters, function.variadic)), 0, true)
    }

    fn made_up_tag(&self, id: TypeId) -> String {
        let named = self.0.iter().find_map(|ty| {
            if let Type::Typedef { name, target } = ty
                && *target == id
            {
                Some(name.clone())
            } else {
                None
            }
        });
        named.unwrap_or_else(|| format!("unnamed_{}", id.0))
    }

    /// Its declaration, for people to read.
    pub fn signature(&self, function: &Function) -> String {
        let parameters = function.parameters.iter().map(|parameter| self.declaration(parameter.ty, &parameter.name));
        let has_parameters = |(name, _): &(&str, &str)| !name.ends_with("operator");
        let name = function.name.split_once('(').filter(has_parameters).map_or(&*function.name, |(name, _)| name);
        self.spell(function.result, format!("{name}({})", list(parameters, function.variadic)), 0, false)
    }

    fn spell(&self, id: TypeId, inner: String, depth: usize, is_source: bool) -> String {
        let finish = |name: &str| format!("{name} {inner}").trim_end().to_owned();
        let tagged = |keyword: &str, name: &Option<String>| {
            finish(&format!(
                "{keyword} {}",
                name.clone().unwrap_or_else(|| if is_source { self.made_up_tag(id) } else { "{...}".into() })
            ))
        };
        if depth > MAX_NESTING {
            return finish("...");
        }
        match &self.0[id.0 as usize] {
            Type::Void => finish("void"),
            Type::Typedef { name, .. } if is_source && KEYWORDS.contains(&name.as_str()) => finish(&format!("{name}_")),
            Type::Base { name, .. } if is_source && name == "bool" => finish("_Bool"),
            Type::Base { name, .. } | Type::Typedef { name, .. } => finish(name),
            Type::Enum { name, .. } => tagged("enum", name),
            Type::Record(record) => tagged(if record.is_union { "union" } else { "struct" }, &record.name),
            Type::Pointer(target) => {
                let binds_tighter = matches!(self.0[target.0 as usize], Type::Array { .. } | Type::Function { .. });
                self.spell(
                    *target,
                    if binds_tighter { format!("(*{inner})") } else { format!("*{inner}") },
                    depth + 1,
                    is_source,
                )
            }
            Type::Qualified { qualifier, target } => match self.0[target.0 as usize] {
                Type::Pointer(_) => self.spell(*target, finish(qualifier), depth + 1, is_source),
                _ => format!("{qualifier} {}", self.spell(*target, inner, depth + 1, is_source)),
            },
            Type::Array { element, count, .. } => self.spell(
                *element,
                format!("{inner}[{}]", count.map(|n| n.to_string()).unwrap_or_default()),
                depth + 1,
                is_source,
            ),
            Type::Function { result, parameters, variadic } => {
                let parameters =
                    parameters.iter().map(|&parameter| self.spell(parameter, String::new(), depth + 3, is_source));
                self.spell(*result, format!("{inner}({})", list(parameters, *variadic)), depth + 1, is_source)
            }
        }
    }
}

fn list(parameters: impl Iterator<Item = String>, variadic: bool) -> String {
    let all: Vec<String> = parameters.chain(variadic.then(|| "...".to_owned())).collect();
    match &all[..] {
        [] => "void".into(),
        // That is how debug info shows a declaration with no prototype.
        [only] if only == "..." => String::new(),
        _ => all.join(", "),
    }
}
