//! What the types of a module say about who may look inside a value.

use retake_program::{Class, Type, TypeId, Types, Unit};

/// Whether a struct or typedef is one of the C library's, whose insides are its own.
pub fn is_system_type(name: &str) -> bool {
    const NAMES: [&str; 16] = [
        "FILE",
        "DIR",
        "pid_t",
        "sem_t",
        "regex_t",
        "iconv_t",
        "locale_t",
        "mbstate_t",
        "ucontext_t",
        "fd_set",
        "mtx_t",
        "cnd_t",
        "thrd_t",
        "__jmp_buf_tag",
        "__va_list_tag",
        "re_pattern_buffer",
    ];
    NAMES.contains(&name) || ["pthread_", "__pthread_", "_IO_"].iter().any(|prefix| name.starts_with(prefix))
}

pub fn is_size(types: &Types, ty: TypeId) -> bool {
    types.typedef_names(ty).any(|name| matches!(name, "size_t" | "ssize_t" | "socklen_t"))
}

pub fn is_va_list(types: &Types, ty: TypeId) -> bool {
    types.pointee(ty).and_then(|ty| types.record(ty)?.name.as_deref()) == Some("__va_list_tag")
}

/// Whether the code that makes the call cannot see inside this type, and so cannot have filled it in.
pub fn is_handle(types: &Types, ty: TypeId, callers_unit: Option<&Unit>) -> bool {
    let Type::Record(record) = types.plain(ty) else { return false };
    if record.size.is_none() || record.class == Class::Closed || types.names_of(ty).any(is_system_type) {
        return true;
    }
    match callers_unit {
        _ if record.class != Class::Plain => false,
        Some(unit) if let Some(&is_complete) = record.name.as_ref().and_then(|name| unit.records.get(name)) => {
            !is_complete
        }
        Some(_) => !record.in_header && record.name.is_some(),
        None => !record.in_header,
    }
}
