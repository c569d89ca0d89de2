//! Shows what one of C++'s standard containers holds, where its members do not.

use retake_program::{Class, Contents, Storage};

use super::Scope;
use super::value::{Ty, Value};

impl Scope<'_> {
    /// A vector gets `elements`, and a string that has its characters in the place of its members gets true ones.
    pub(super) fn unpack_container(&self, whole: &Value, members: &mut Vec<(String, Value)>) -> Option<()> {
        let Ty::Declared(module, id) = &whole.ty else { return None };
        let types = &module.debug_info()?.types;
        let class = types.record(*id)?.class;
        let bytes = self.bytes(whole, types.size(*id).filter(|_| class.is_container())? as usize).ok()?;
        let Contents { element, start, is_inside, count } = Contents::of(types, *id, &bytes)?;
        let element = Box::new(Ty::Declared(module.clone(), element));
        if is_inside {
            let data = Value::computed(Ty::Pointer(element), (whole.address().ok()? + start).into());
            *members = vec![("data".into(), data), ("size".into(), Value::computed(Ty::LONG, count.into()))];
        } else if class == Class::Vector && count > 0 {
            members.push(("elements".into(), Value::new(Ty::Array(element, count), Storage::Memory(start))));
        }
        Some(())
    }
}
