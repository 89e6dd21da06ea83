//! Regular expressions that pay for each stage of their work before they do it.
//!
//! A search with the `regex` crate cannot be stopped, and can take the pattern's size times the
//! text's. This uses the same engines, with the same syntax, one byte at a time.

use std::{convert::Infallible, fmt::Display};

use cel::ExecutionError;
use regex_automata::{
    Input,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson::{self, WhichCaptures, pikevm::PikeVM},
};
use regex_syntax::{
    ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag},
    hir::{Hir, HirKind, translate::Translator},
};

use super::cost::Budget;

/// The cost of setting up the engines for any pattern.
const SETUP: usize = 10_000;
/// The cost of parsing one byte of a pattern, and of building one of its positions.
const BUILD: usize = 200;
/// The cost of one byte of the automaton's memory.
const MEMORY: usize = 4;
/// The cost of looking up a class such as `\w` or `\p{Greek}`.
const NAMED_CLASS: usize = 20_000;
/// The cost of following one position of the pattern over one byte of the text.
const FOLLOW: usize = 8;
const ALL_CHARACTERS: usize = char::MAX as usize;
/// More than `\w`, `\d` or `\s` has.
const WORD_CHARACTERS: usize = 150_000;

pub struct Pattern {
    dfa: DFA,
    cache: Cache,
    /// The most that one byte of text can cost.
    transition_cost: usize,
}

impl Pattern {
    pub fn build(source: &str, budget: &mut Budget) -> Result<Self, ExecutionError> {
        budget.charge(SETUP + source.len() * BUILD)?;
        let ast = ast::parse::Parser::new().parse(source).map_err(invalid)?;
        let Ok(classes) = ast::visit(&ast, ClassCost::default());
        budget.charge(classes)?;
        let hir = Translator::new().translate(source, &ast).map_err(invalid)?;

        let positions = positions(&hir);
        budget.charge(positions.saturating_mul(BUILD))?;
        let config = thompson::Config::new()
            .which_captures(WhichCaptures::Implicit)
            .nfa_size_limit(Some(budget.left() / MEMORY));
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(&hir).map_err(|_| budget.exhaust())?;
        budget.charge(nfa.memory_usage() * MEMORY).map_err(|_| budget.exhaust())?;

        let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).map_err(invalid)?;
        Ok(Self { cache: dfa.create_cache(), dfa, transition_cost: positions * FOLLOW })
    }

    /// Whether the pattern is found in the text. Reading the text once is already paid for.
    pub fn is_match(&mut self, text: &str, budget: &mut Budget) -> Result<bool, ExecutionError> {
        if let Some(found) = self.search_with_dfa(text, budget)? {
            return Ok(found);
        }
        budget.charge((text.len() + self.dfa.get_nfa().states().len()).saturating_mul(self.transition_cost))?;
        let engine = PikeVM::new_from_nfa(self.dfa.get_nfa().clone()).map_err(invalid)?;
        Ok(engine.is_match(&mut engine.create_cache(), text))
    }

    /// The lazy DFA remembers its transitions, so only a new one costs more than its byte.
    /// It has no answer when a pattern with `\b` meets text that is not ASCII.
    fn search_with_dfa(&mut self, text: &str, budget: &mut Budget) -> Result<Option<bool>, ExecutionError> {
        let Self { dfa, cache, transition_cost } = self;
        let new_transition = *transition_cost + BUILD;
        budget.charge(new_transition)?;
        let mut state = dfa.start_state_forward(cache, &Input::new(text)).map_err(invalid)?;
        for &byte in text.as_bytes() {
            if state.is_tagged() {
                break;
            }
            let mut next = dfa.next_state_untagged(cache, state, byte);
            if next.is_unknown() {
                budget.charge(new_transition)?;
                next = dfa.next_state(cache, state, byte).map_err(invalid)?;
            }
            state = next;
        }
        // A tag marks the end of the search: a match, a dead end, or a byte that the DFA cannot take.
        if !state.is_tagged() {
            state = dfa.next_eoi_state(cache, state).map_err(invalid)?;
        }
        Ok((!state.is_quit()).then(|| state.is_match()))
    }
}

/// The patterns that templates declare for params. One limit holds for all of them together.
#[derive(Default)]
pub struct Patterns(Budget);

impl Patterns {
    /// Succeeds if the pattern is valid by itself. Then it cannot break out of the group that anchors it.
    pub fn check(&mut self, pattern: &str) -> Result<(), String> {
        Pattern::build(pattern, &mut self.0).map(drop).map_err(in_words)
    }

    pub fn matches_whole(&mut self, pattern: &str, text: &str) -> Result<bool, String> {
        let budget = &mut self.0;
        let mut pattern = Pattern::build(&format!(r"\A(?:{pattern})\z"), budget).map_err(in_words)?;
        budget.charge(text.len()).and_then(|()| pattern.is_match(text, budget)).map_err(in_words)
    }
}

fn in_words(error: ExecutionError) -> String {
    match error {
        ExecutionError::FunctionError { message, .. } => message,
        _ => "the patterns cost too much to check; use simpler patterns or shorter values".into(),
    }
}

fn invalid(error: impl Display) -> ExecutionError {
    ExecutionError::function_error("matches", format!("the pattern is not valid: {error}"))
}

/// At how many places in the pattern a search can be at once, with repetitions written out.
fn positions(hir: &Hir) -> usize {
    let inner = match hir.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 0,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => positions(&group.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, usize::saturating_add)
        }
        HirKind::Repetition(repeat) => {
            let copies = repeat.max.unwrap_or(repeat.min).max(1) as usize;
            positions(&repeat.sub).saturating_add(1).saturating_mul(copies)
        }
    };
    inner.saturating_add(1)
}

/// Adds up what it costs to build a pattern's character classes. To ignore case, each character
/// of a class is looked up, and again for each pair of brackets or operator around it.
#[derive(Default)]
struct ClassCost {
    cost: usize,
    ignores_case: bool,
    depth: usize,
}

impl ClassCost {
    fn add(&mut self, lookup: usize, characters: usize) {
        let folding = if self.ignores_case { characters } else { 0 };
        self.cost = self.cost.saturating_add((lookup + folding).saturating_mul(self.depth.max(1)));
    }
}

impl ast::Visitor for ClassCost {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.cost)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        let sets_i = |flags: &ast::Flags| flags.flag_state(Flag::CaseInsensitive) == Some(true);
        match ast {
            Ast::Flags(set) => self.ignores_case |= sets_i(&set.flags),
            Ast::Group(group) => self.ignores_case |= group.flags().is_some_and(sets_i),
            Ast::ClassPerl(_) => self.add(NAMED_CLASS, 0),
            Ast::ClassUnicode(_) => self.add(NAMED_CLASS, ALL_CHARACTERS),
            _ => {}
        }
        self.depth = usize::from(matches!(ast, Ast::ClassBracketed(_)));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        match item {
            ClassSetItem::Range(range) => self.add(0, range.end.c as usize - range.start.c as usize),
            ClassSetItem::Perl(class) if !class.negated => self.add(NAMED_CLASS, WORD_CHARACTERS),
            ClassSetItem::Perl(_) | ClassSetItem::Unicode(_) => self.add(NAMED_CLASS, ALL_CHARACTERS),
            ClassSetItem::Ascii(class) if class.negated => self.add(0, ALL_CHARACTERS),
            ClassSetItem::Bracketed(class) => {
                self.add(0, if class.negated { ALL_CHARACTERS } else { 0 });
                self.depth += 1;
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.depth += 1;
        Ok(())
    }
}
