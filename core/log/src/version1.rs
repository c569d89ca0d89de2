//! Rewrites a log of format version 1 as one of today's.

use serde_json::{Map, Value as Json, json};

use crate::Entry;

/// Version 1 gave the input and faults paths of their own, and named a whole program as its call of `main`.
pub fn migrate(log: &mut Map<String, Json>) {
    let mut is_whole_program = log.get("start").is_some_and(|start| start["input_name"].is_string());
    let mut has_value_edit = false;
    for edit in log.get_mut("edits").and_then(Json::as_array_mut).into_iter().flatten() {
        if edit["path"] == "<input>" {
            *edit = json!({"stream": "input", "data": edit["replace"]["data"].clone()});
        } else if edit["path"] == "<fault>" {
            *edit = json!({"fail": edit["fail"].clone()});
            is_whole_program = true;
        } else {
            has_value_edit = true;
        }
    }
    let has_no_edit = log.get("edits").is_some_and(|edits| *edits == json!([]));
    if let Some(call) = log.get_mut("call").filter(|call| call["function"] == Entry::MAIN)
        && (is_whole_program || has_no_edit)
        && !has_value_edit
    {
        *call = json!({"process": call["process"].clone()});
    }
}
