//! `#[queue]`.

use syn::Attribute;

use crate::{
    args::{self, Arg, Errors},
    ast::Queue,
};

pub fn parse(attribute: &Attribute, errors: &Errors) -> Queue {
    let (mut queue, args) = (Queue { priority: None, attempts: 5, back_off_millis: 1_000 }, Arg::of(attribute, errors));
    args::refuse_repeats(&args, &[], errors);
    for arg in &args {
        match arg.key().as_str() {
            "priority" => queue.priority = arg.value(errors, "priority = field"),
            "attempts" => queue.attempts = arg.number(errors, 1).unwrap_or(queue.attempts),
            "back_off" => queue.back_off_millis = arg.duration(errors).unwrap_or_default(),
            _ => errors.unknown(arg, "`#[queue]`", &["priority", "attempts", "back_off"]),
        }
    }
    queue
}
