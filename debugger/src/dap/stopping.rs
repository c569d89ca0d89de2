//! The requests for breakpoints of every kind.

use anyhow::Context;
use retake_trace::step::WatchKind;
use serde_json::{Value as Json, json};

use super::looking::address_of;
use super::{Adapter, Reply};
use crate::points::{Point, Trigger, function_addresses, line_addresses, watch_of};
use crate::view::sources_at;

impl Adapter {
    fn point(&mut self, command: &str, file: &str, wanted: &Json) -> anyhow::Result<Point> {
        let space = self.session()?.timeline.space();
        let text = |name: &str| wanted[name].as_str().unwrap_or_default();
        let mut point = match command {
            "setBreakpoints" => {
                Point::at(&space, line_addresses(&space, file, wanted["line"].as_u64().unwrap_or(0) as u32)?)
            }
            "setFunctionBreakpoints" => Point::at(&space, function_addresses(&space, text("name"))?),
            "setInstructionBreakpoints" => {
                Point::at(&space, vec![address_of(&wanted["instructionReference"], &wanted["offset"])?])
            }
            _ => {
                let known = text("dataId").parse().ok().and_then(|index: usize| self.data.get(index));
                let (name, value) = known.context("it is from another session")?;
                let kind = match text("accessType") {
                    "read" => WatchKind::Read,
                    "readWrite" => WatchKind::Access,
                    _ => WatchKind::Write,
                };
                Point::on(name, value.clone(), kind)?
            }
        };
        self.session()?.in_scope(0, |scope| point.set_condition(scope, text("condition").trim()))?;
        Ok(point)
    }

    pub(super) fn set_breakpoints(&mut self, command: &str, arguments: &Json) -> Reply {
        let file = arguments["source"]["path"].as_str().unwrap_or_default();
        let group = format!("{command} {file}");
        let old = self.groups.remove(&group).unwrap_or_default();
        self.session()?.points.by_number.retain(|number, _| !old.contains(number));
        let mut results = Vec::new();
        for wanted in arguments["breakpoints"].as_array().into_iter().flatten() {
            results.push(match self.point(command, file, wanted) {
                Ok(point) => {
                    let session = self.session()?;
                    let mut result = json!({"verified": true});
                    if let Trigger::Code(addresses) = &point.trigger
                        && let Some(line) = sources_at(&session.timeline.space(), addresses[0])[0].line
                    {
                        result["line"] = line.into();
                    }
                    let number = session.points.add(point);
                    self.groups.entry(group.clone()).or_default().push(number);
                    result["id"] = number.into();
                    result
                }
                Err(error) => json!({"verified": false, "message": error.to_string()}),
            });
        }
        Ok(json!({"breakpoints": results}))
    }

    pub(super) fn data_breakpoint_info(&mut self, arguments: &Json) -> Reply {
        let name = arguments["name"].as_str().unwrap_or_default();
        let value = match arguments["variablesReference"].as_u64().filter(|&reference| reference > 0) {
            Some(_) => {
                let mut parts = self.parts_of(&arguments["variablesReference"], 0..u64::MAX)?.into_iter();
                parts.rfind(|part| part.0 == name).map(|part| part.1).with_context(|| format!("there is no `{name}`"))
            }
            None => self.in_frame(&arguments["frameId"], |scope| scope.evaluate_text(name)),
        };
        Ok(match value.and_then(|value| watch_of(name, &value, WatchKind::Write).map(|_| value)) {
            Ok(value) => {
                self.data.push((name.to_owned(), value));
                json!({"dataId": (self.data.len() - 1).to_string(), "description": name, "accessTypes": ["read", "write", "readWrite"]})
            }
            Err(error) => json!({"dataId": null, "description": error.to_string()}),
        })
    }
}
