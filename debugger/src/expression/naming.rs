//! Finds the expression by which the source knows a register or an address.

use retake_program::Storage;

use super::{Scope, Shape, Ty, Value};
use crate::machine_code::Holder;

const MOST_STEPS: usize = 8;

impl Scope<'_> {
    /// Looks at the variables, then at the structs that they point to, then at globals.
    pub fn name_of(&self, holder: Holder) -> Option<String> {
        let mut variables = self.variables().into_iter().rev().map(|(variable, value)| (variable.name, value));
        let address = match holder {
            Holder::Memory { address, .. } => address,
            Holder::Register(number) => {
                return variables
                    .find(|(_, value)| value.storage == Storage::Register(number as u16))
                    .map(|(name, _)| name);
            }
        };
        let mut roots: Vec<_> = variables.collect();
        for (name, value) in roots.clone() {
            let Shape::Pointer(_) = value.ty.shape() else { continue };
            let Ok(target) = self.element(&value, 0) else { continue };
            match self.members(&target, 0) {
                members if members.is_empty() => roots.push((format!("{name}[0]"), target)),
                members => roots.extend(members.into_iter().map(|(member, part)| (format!("{name}->{member}"), part))),
            }
        }
        roots.extend(self.space.module_at(address).and_then(|loaded| {
            let global = loaded.module.user_debug_info()?.global_at(loaded.file_address(address))?;
            let storage = Storage::Memory(loaded.placed(global.address));
            Some((global.name.clone(), Value::new(Ty::Declared(loaded.module.clone(), global.ty), storage)))
        }));
        let offset =
            |value: &Value| address.checked_sub(value.address().ok()?).filter(|&offset| Some(offset) < value.ty.size());
        let (mut name, mut value) = roots.into_iter().find(|(_, value)| offset(value).is_some())?;
        for _ in 0..MOST_STEPS {
            let step = match value.ty.shape() {
                Shape::Array(element, _) => {
                    let index = offset(&value)?.checked_div(element.size()?)?;
                    Some((format!("[{index}]"), self.element(&value, index.into()).ok()?))
                }
                _ => self
                    .members(&value, 0)
                    .into_iter()
                    .find(|(_, part)| offset(part).is_some())
                    .map(|(member, part)| (format!(".{member}"), part)),
            };
            let Some((text, part)) = step else { break };
            (name, value) = (name + &text, part);
        }
        Some(name)
    }
}
