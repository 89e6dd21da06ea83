//! Counts what an evaluation costs while it runs, and stops it before it passes its limit.
//!
//! The unit is the handling of one byte. The interpreter has no hooks, so the expression is
//! rewritten: each value passes through a function that charges for it before anything uses it.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cel::{
    Context, DeclarationError, ExecutionError, FunctionContext, IdedExpr,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
        types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};

use super::{gives_boolean, pattern::Pattern};

/// The most that one evaluation may cost.
pub const MAX_COST: usize = 20_000_000;
/// The cost of one operation, and of one value besides its bytes.
pub const OPERATION: usize = 50;

// No condition can call these, because a name in CEL cannot start with `@`.
const VALUE: &str = "@value";
const RANGE: &str = "@range";
const STEP: &str = "@step";
const MATCHES: &str = "@matches";

/// What is left of an evaluation's limit.
#[derive(Default)]
pub struct Budget {
    spent: usize,
}

impl Budget {
    /// Pays for work that is about to be done. The error is one that `||` and `&&` cannot ignore.
    pub fn charge(&mut self, cost: usize) -> Result<(), ExecutionError> {
        if cost > self.left() {
            return Err(ExecutionError::Interrupted);
        }
        self.spent += cost;
        Ok(())
    }

    /// Uses up the rest, for work that was stopped at the limit.
    pub fn exhaust(&mut self) -> ExecutionError {
        self.spent = MAX_COST;
        ExecutionError::Interrupted
    }

    pub fn left(&self) -> usize {
        MAX_COST - self.spent
    }
}

/// Rewrites an expression so that it reports to a [`Meter`]. Returns how many operations it has.
pub fn instrument(node: &mut IdedExpr) -> usize {
    let is_free = match &node.expr {
        Expr::Literal(_) | Expr::Comprehension(_) => true,
        Expr::Call(call) => gives_boolean(&call.func_name),
        // A loop's own result, which the interpreter must recognise.
        Expr::Ident(name) => name.starts_with('@'),
        _ => false,
    };
    let operations = instrument_operands(node) + 1;
    if !is_free {
        wrap(node, VALUE, None);
    }
    operations
}

fn instrument_operands(node: &mut IdedExpr) -> usize {
    match &mut node.expr {
        Expr::Select(select) => instrument_container(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().map(instrument).sum(),
        Expr::Map(map) => (map.entries.iter_mut())
            .map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => instrument(&mut entry.key) + instrument(&mut entry.value),
                EntryExpr::StructField(field) => instrument(&mut field.value),
            })
            .sum(),
        Expr::Call(call) => {
            if call.func_name == "matches" {
                call.func_name = MATCHES.into();
                call.args.splice(..0, call.target.take().map(|text| *text));
            }
            match call.args.as_mut_slice() {
                [container, key] if call.func_name == operators::INDEX => {
                    instrument_container(container) + instrument(key)
                }
                arguments => call.target.as_deref_mut().into_iter().chain(arguments).map(instrument).sum(),
            }
        }
        Expr::Comprehension(each) => {
            let (range, step) = (instrument(&mut each.iter_range), instrument(&mut each.loop_step));
            wrap(&mut each.iter_range, RANGE, None);
            wrap(&mut each.loop_cond, STEP, Some(step));
            range
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => 0,
    }
}

/// Looking into a variable copies nothing, so only what is taken out of it is charged for.
fn instrument_container(node: &mut IdedExpr) -> usize {
    if is_variable(node) { instrument_operands(node) + 1 } else { instrument(node) }
}

fn is_variable(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Ident(_) => true,
        Expr::Select(select) => is_variable(&select.operand),
        Expr::Call(call) => call.func_name == operators::INDEX && call.args.first().is_some_and(is_variable),
        _ => false,
    }
}

/// Replaces `node` with `function(node)`, or with `function(node, operations)`.
fn wrap(node: &mut IdedExpr, function: &str, operations: Option<usize>) {
    let id = node.id;
    let count = operations.map(|count| IdedExpr { id, expr: Expr::Literal(LiteralValue::Int((count as i64).into())) });
    let args = [std::mem::take(node)].into_iter().chain(count).collect();
    *node = IdedExpr { id, expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }) };
}

/// The account of one evaluation, shared with the functions that an instrumented expression calls.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Account>>);

#[derive(Default)]
struct Account {
    budget: Budget,
    /// Kept so that a loop pays for building its pattern only once.
    patterns: HashMap<String, Pattern>,
}

type Evaluated<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;
type Metered = for<'a, 'v> fn(&mut Account, Vec<CowVal<'a, 'v>>) -> Evaluated<'a, 'v>;
type Function = Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Evaluated<'a, 'v> + Send + Sync>;

impl Meter {
    /// Gives a context the functions that an instrumented expression calls.
    pub fn install(&self, context: &mut Context) -> Result<(), DeclarationError> {
        let functions: [(&str, Metered); 4] = [(VALUE, value), (RANGE, range), (STEP, step), (MATCHES, matches)];
        functions.into_iter().try_for_each(|(name, function)| {
            let meter = self.clone();
            let function: Function =
                Box::new(move |call| function(&mut meter.account(), std::mem::take(&mut call.args)));
            context.add_function(name, function)
        })
    }

    pub fn spent(&self) -> usize {
        self.account().budget.spent
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Passes a value on, and charges for its size.
fn value<'a, 'v>(account: &mut Account, mut arguments: Vec<CowVal<'a, 'v>>) -> Evaluated<'a, 'v> {
    account.budget.charge(size(arguments[0].as_ref()))?;
    Ok(arguments.swap_remove(0))
}

/// Passes on what a loop goes through. A map's keys are sorted, or else a loop that ends early
/// would have another cost each time, and the same spec could be valid and then invalid.
fn range<'a, 'v>(_: &mut Account, mut arguments: Vec<CowVal<'a, 'v>>) -> Evaluated<'a, 'v> {
    let range = arguments.swap_remove(0);
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    let mut keys: Vec<_> = map.inner().keys().collect();
    keys.sort();
    let keys: Vec<_> = keys.into_iter().map(|key| CowVal::Borrowed(key.inner()).into_owned()).collect();
    Ok(CowVal::owned(CelList::from(keys)))
}

/// Passes on a loop's condition, and charges for the operations of one step.
fn step<'a, 'v>(account: &mut Account, mut arguments: Vec<CowVal<'a, 'v>>) -> Evaluated<'a, 'v> {
    let operations = arguments[1].downcast_ref::<CelInt>().map_or(0, |count| *count.inner() as usize);
    account.budget.charge(operations * OPERATION)?;
    Ok(arguments.swap_remove(0))
}

/// CEL's `matches`.
fn matches<'a, 'v>(account: &mut Account, arguments: Vec<CowVal<'a, 'v>>) -> Evaluated<'a, 'v> {
    let strings: Vec<_> = arguments.iter().map(|argument| argument.downcast_ref::<CelString>()).collect();
    let [Some(text), Some(source)] = strings[..] else {
        return Err(ExecutionError::function_error("matches", "takes a string and a pattern"));
    };
    let Account { budget, patterns } = account;
    let pattern = match patterns.entry(source.inner().to_owned()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(Pattern::build(source.inner(), budget)?),
    };
    Ok(CowVal::owned(CelBool::from(pattern.is_match(text.inner(), budget)?)))
}

fn size(value: &dyn Val) -> usize {
    let content = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|element| size(element.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, size)
    };
    OPERATION + content
}
