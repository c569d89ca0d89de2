//! Fills the parameters of an inserted or a changed call, from the objects at hand and from what the tests pass.

use retake_contract::observed::{Callee, Role};
use retake_contract::{Mutant, Steering, ValueRule};
use retake_log::{Argument, Bytes, How, Number, ValuePath};

use crate::call::{Filling, Sample};
use crate::strategy::values::Mutator;
use retake_formats::random::Draw;

const MOST_BYTES: usize = 4096;

pub struct Filler<'a, 'b> {
    pub mutator: &'a mut Mutator<'b>,
    /// What the call is added to.
    pub mutant: &'a Mutant,
    pub how: How,
}

impl Filler<'_, '_> {
    /// An object of this type that is alive where the call goes, and that it has not been given yet.
    fn object(&mut self, type_name: &str, is_librarys: Option<bool>, given: &[Argument]) -> Option<Argument> {
        let call = self.mutator.call();
        let is_after = self.how == How::After;
        let own = call
            .plan
            .objects
            .iter()
            .filter(|object| object.type_name == type_name && object.is_alive[usize::from(is_after)])
            .filter(|object| is_librarys.is_none_or(|wanted| wanted == object.is_librarys));
        let is_made = |edit: &retake_log::CallEdit| {
            let result =
                call.executor.snapshot.callees.named(&edit.call).and_then(|hooked| hooked.callee.result.as_ref());
            is_librarys != Some(false)
                && (edit.how == How::Before || (is_after && edit.how == How::After))
                && matches!(result, Some(Role::Object(name)) if name == type_name)
        };
        let made =
            (1..).zip(&self.mutant.calls).filter(|(_, edit)| is_made(edit)).map(|(number, _)| Argument::Result(number));
        let all: Vec<_> = own
            .map(|object| object.argument.clone())
            .chain(made)
            .filter(|argument| !given.contains(argument))
            .collect();
        self.mutator.random.among(&all).cloned()
    }

    /// `None` if some parameter cannot be filled.
    pub fn arguments(&mut self, callee: &Callee, samples: &[Sample], steering: &Steering) -> Option<Vec<Argument>> {
        let Sample(mut fillings) =
            self.mutator.random.among(samples).cloned().unwrap_or_else(|| Sample::guessed(callee));
        // What the user has said of a function is kept to only where its own call is edited.
        let is_steered = |name: &str| {
            steering.hook.is_some() || steering.rule(&ValuePath::parameter(name)).is_some_and(ValueRule::narrows)
        };
        let is_change = matches!(self.how, How::Change(_));
        let mut is_edited = vec![!is_change; fillings.len()];
        for (index, (filling, (name, role))) in fillings.iter_mut().zip(&callee.parameters).enumerate() {
            let is_wanted = !is_steered(name)
                && (is_change || samples.is_empty() || self.mutator.random.one_in(2))
                && self.mutator.random.one_in(2);
            match (filling, role) {
                // Guessed data may break the user's rule even as it is.
                (Filling::Block { .. }, _) if samples.is_empty() && is_steered(name) => return None,
                (Filling::Number(number, true), Role::Number(ty)) if is_wanted => {
                    *number = self.mutator.number(ty, *number)
                }
                (Filling::Block { data, zeros, is_free: true }, _) if is_wanted => {
                    (0..self.mutator.random.length(4)).for_each(|_| self.mutator.bytes(data, MOST_BYTES));
                    data.truncate(data.iter().position(|&byte| byte == 0 && *zeros > 0).unwrap_or(data.len()));
                }
                _ => continue,
            }
            is_edited[index] = true;
        }
        let mut arguments = Vec::new();
        for (index, (filling, (_, role))) in fillings.iter().zip(&callee.parameters).enumerate() {
            let argument = match (filling, role) {
                (&Filling::Length { of, per_bytes: [units, bytes], extra }, Role::Number(ty)) if is_edited[of] => {
                    let Filling::Block { data, .. } = &fillings[of] else { return None };
                    let length = (data.len() / bytes * units + extra) as Number;
                    Argument::Number(ty.to_json(Some(length).filter(|length| ty.range().contains(length))?))
                }
                _ if !is_edited[index] => Argument::Unchanged,
                (Filling::Number(number, _), Role::Number(ty)) => {
                    Argument::Number(ty.to_json(ty.allowed_near(*number)))
                }
                (Filling::Null, _) => Argument::Null,
                (Filling::Block { data, zeros, .. }, _) => {
                    Argument::Block { data: Bytes(data.clone()), zeros: *zeros as u32 }
                }
                (Filling::Object(is_librarys), Role::Object(name)) => self.object(name, *is_librarys, &arguments)?,
                _ => return None,
            };
            arguments.push(argument);
        }
        (arguments.len() == callee.parameters.len()).then_some(arguments)
    }
}
