//! Finds the decisions of a session, and drops those that were later taken back.

use serde::Serialize;

use super::prose::{self, Phrases, Words};
use super::reply;
use super::request::{Request, RequestKind};
use super::reversal::{self, LEAD_INS, Reversal};
use super::session::Outline;
use super::turn::{Ending, Remark, TurnOutline};

const DECISION_BYTES: usize = 260;
const MAX_CONCLUSIONS_PER_REPLY: usize = 2;
/// A longer prompt after a question is a request of its own, and not just an answer.
const MAX_ANSWER_BYTES: usize = 80;
/// Only this many of the latest decisions are kept, which bounds the search for reversed ones.
const MAX_DECISIONS: usize = 200;

/// A sentence of the user's that starts with one of these is an instruction.
const INSTRUCTION_OPENINGS: Phrases = Phrases(
    "dont|do not|never|always|only|use|keep|leave|stop|avoid|skip|ignore|prefer|stick|go with|\
    switch to|make sure|not|should|shouldnt|must|remember|drop",
);
/// So is one that has one of these anywhere.
const INSTRUCTIONS: Phrases = Phrases(
    "id rather|i prefer|id prefer|i dont want|we dont want|we dont need|\
    i dont think we need|must|we should|it should|should not|shouldnt|should always|should never|\
    should only|lets go with|lets use|lets keep|lets not|lets stick|well use|we decided|no need to|\
    from now on|but dont|and dont|please dont|but do not|and do not|but keep|out of scope|\
    不要|必须|改用|改成|别用|不能",
);
/// These make a short sentence an instruction. In a long one, they usually describe a bug.
const CONTRASTS: Phrases = Phrases("instead|rather than");
const MAX_CONTRAST_BYTES: usize = 140;
const QUESTION_OPENINGS: Phrases = Phrases(
    "why|what|whats|how|when|where|which|is|are|does|did|do we|do you|should we|should i|\
    shouldnt we|shouldnt it|dont we|dont you|not sure|would|q|question",
);
const ANSWER_OPENINGS: Phrases =
    Phrases("yes|yeah|yep|yup|sure|ok|okay|no|nope|nah|both|neither|go|do it|please do|是|好|不");
/// An answer to a question with one of these decides nothing that matters later.
const ROUTINE_QUESTIONS: Phrases = Phrases(
    "commit|push|continue|proceed|look right|look good|sound right|sound good|make sense|ready|\
    so far|do next",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DecisionKind {
    /// The user said how the work must be done, or corrected the agent.
    Instruction,
    /// The user answered the agent's question.
    Answer,
    /// The user refused a step, and said why.
    Refusal,
    /// The user approved a plan.
    Plan,
    /// The agent stated a choice or a cause.
    Conclusion,
}

#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    pub kind: DecisionKind,
    pub turn: usize,
    pub text: String,
    /// The question that was answered, or the step that was refused.
    pub subject: Option<String>,
    /// Whether the text is from the prompt that opens the turn.
    #[serde(skip)]
    pub is_from_prompt: bool,
}

impl Outline {
    /// Returns the decisions that still stand, oldest first.
    pub fn decisions(&self) -> Vec<Decision> {
        let mut log = DecisionLog::default();
        let mut previous = None;
        for turn in &self.turns {
            log.add_turn(turn, previous);
            // A prompt that was sent again before any answer is not what the next one refers to.
            if turn.has_response() {
                previous = Some(turn);
            }
        }
        log.standing
    }

    /// Returns the numbers of the turns whose work the user's next prompt took back.
    pub fn withdrawn_turns(&self) -> Vec<usize> {
        let pairs = self.turns.iter().zip(self.turns.iter().skip(1));
        let withdrawn = pairs.filter(|(turn, next)| withdraws(next.typed_prompt(), turn));
        withdrawn.map(|(turn, _)| turn.number).collect()
    }
}

/// Returns whether a prompt takes back the turn before it, rather than something else that it names.
fn withdraws(prompt: &str, turn: &TurnOutline) -> bool {
    if reversal::reversal_in(prompt) < Some(Reversal::Undo) {
        return false;
    }
    let first_sentence = prose::sentences(prompt).into_iter().next();
    let subjects = reversal::rejected_subjects(&first_sentence.unwrap_or_default());
    let request = Words::new(turn.request.as_ref().map_or("", |request| &request.text));
    subjects.is_empty()
        || request
            .iter()
            .any(|word| subjects[0].iter().any(|named| named == word))
}

#[derive(Default)]
struct DecisionLog {
    standing: Vec<Decision>,
    /// The number of the turn that is being read.
    turn: usize,
}

impl DecisionLog {
    fn add_turn(&mut self, turn: &TurnOutline, previous: Option<&TurnOutline>) {
        self.turn = turn.number;
        if let Some(request) = &turn.request {
            if let Some(previous) = previous {
                if withdraws(&request.typed, previous) {
                    self.standing
                        .retain(|decision| decision.turn != previous.number);
                } else if reversal::reversal_in(&request.typed).is_some() {
                    self.drop_conclusions_from(previous.number);
                }
            }
            if !previous.is_some_and(|previous| self.add_answer(request, previous)) {
                self.add_instructions(request);
            }
            if let Some(last) = self.standing.last_mut() {
                last.is_from_prompt |= last.turn == turn.number;
            }
        }
        for (position, remark) in turn.remarks.iter().enumerate() {
            match remark {
                Remark::Interjection(request) => {
                    if reversal::reversal_in(&request.typed).is_some() {
                        self.drop_conclusions_from(turn.number);
                    }
                    self.add_instructions(request);
                }
                Remark::Answer { question, answer } => {
                    self.drop_rejected(answer, true);
                    self.add(DecisionKind::Answer, answer, Some(question));
                }
                Remark::Refusal { step, reason } => {
                    self.drop_conclusions_from(turn.number);
                    self.drop_rejected(reason, true);
                    self.add(DecisionKind::Refusal, reason, Some(step));
                }
                Remark::Approval(plan) => {
                    self.add(DecisionKind::Plan, &plan.text.replacen('\n', ". ", 1), None);
                }
                Remark::Reply(text) => {
                    let is_last = position + 1 == turn.remarks.len();
                    let is_final = is_last && turn.ending == Ending::Answered;
                    self.add_conclusions(text, is_final, previous);
                }
            }
        }
        // The step that the agent had chosen was never completed.
        if turn.ending != Ending::Answered && turn.files.is_empty() {
            self.drop_conclusions_from(turn.number);
        }
    }

    /// Records a short prompt as the answer to the question before it. Returns whether it was one.
    fn add_answer(&mut self, request: &Request, previous: &TurnOutline) -> bool {
        let answer = &request.text;
        if answer.len() > MAX_ANSWER_BYTES || request.kind == RequestKind::Command {
            return false;
        }
        let Some(question) = reply::closing_question(&previous.reply) else {
            return false;
        };
        if let Some(option) = reply::chosen_option(&previous.reply, answer) {
            self.add(DecisionKind::Answer, &option, None);
            return true;
        }
        let (asked, said) = (Words::new(&question), Words::new(answer));
        let offers_choice = asked.contains(Phrases("or|which|还是"));
        let repeats_a_choice = || {
            let mut words = said.iter().filter(|word| word.len() > 3);
            request.names_a_task() && words.any(|word| asked.iter().any(|other| other == word))
        };
        let is_answer = !prose::is_question(answer)
            && (said.starts_with(ANSWER_OPENINGS) || offers_choice && repeats_a_choice());
        let is_routine = asked.contains(ROUTINE_QUESTIONS)
            && !request.names_a_task()
            && !said.starts_with(Phrases("no|nope"));
        if is_answer && !is_routine {
            self.drop_rejected(answer, true);
            self.add(DecisionKind::Answer, answer, Some(&question));
        }
        is_answer
    }

    fn add_instructions(&mut self, request: &Request) {
        let sentences = prose::sentences(&request.typed);
        let is_correction = reversal::reversal_in(&request.typed) == Some(Reversal::Objection);
        let mut instructions = Vec::new();
        for (position, sentence) in sentences.into_iter().enumerate() {
            let words = Words::new(&sentence);
            if words.starts_with(QUESTION_OPENINGS) {
                continue;
            }
            self.drop_rejected(&sentence, true);
            let is_instruction = words
                .without_leading(LEAD_INS)
                .starts_with(INSTRUCTION_OPENINGS)
                || words.contains(INSTRUCTIONS)
                || sentence.len() <= MAX_CONTRAST_BYTES && words.contains(CONTRASTS);
            // "No." says little without the sentence that follows it.
            if is_correction && position < 2 || is_instruction && !sentence.ends_with(':') {
                instructions.push(sentence);
            }
        }
        if request.kind == RequestKind::Task && !instructions.is_empty() {
            // A short prompt is quoted whole, because its sentences refer to each other.
            let text = match request.text.len() <= DECISION_BYTES {
                true => request.text.clone(),
                false => prose::join_sentences(instructions, DECISION_BYTES),
            };
            self.add(DecisionKind::Instruction, &text, None);
        }
    }

    fn add_conclusions(&mut self, text: &str, is_final: bool, previous: Option<&TurnOutline>) {
        let mut conclusions = Vec::new();
        for sentence in prose::sentences(text) {
            let is_conclusion = reply::is_conclusion(&sentence, is_final);
            let is_retraction = reversal::is_retraction(&sentence);
            if is_retraction {
                // It is about this turn's conclusions if there are any, and else about the last's.
                let has_own = self.standing.last().is_some_and(|last| {
                    last.turn == self.turn && last.kind == DecisionKind::Conclusion
                });
                let earlier = previous.filter(|_| !has_own);
                self.drop_conclusions_from(earlier.map_or(self.turn, |turn| turn.number));
            }
            if is_conclusion || is_retraction {
                self.drop_rejected(&sentence, false);
            }
            conclusions.extend(is_conclusion.then_some(sentence));
        }
        for conclusion in conclusions.iter().take(MAX_CONCLUSIONS_PER_REPLY) {
            self.add(DecisionKind::Conclusion, conclusion, None);
        }
    }

    fn add(&mut self, kind: DecisionKind, text: &str, subject: Option<&String>) {
        let text = prose::one_line(text, DECISION_BYTES);
        // A question that is asked again gets a new answer.
        let is_repeated = |known: &Decision| match subject {
            Some(_) if kind == DecisionKind::Answer => known.subject.as_ref() == subject,
            _ => known.text == text,
        };
        self.standing.retain(|known| !is_repeated(known));
        if self.standing.len() == MAX_DECISIONS {
            self.standing.remove(0);
        }
        self.standing.push(Decision {
            kind,
            turn: self.turn,
            text,
            subject: subject.cloned(),
            is_from_prompt: false,
        });
    }

    fn drop_conclusions_from(&mut self, turn: usize) {
        self.standing
            .retain(|known| known.kind != DecisionKind::Conclusion || known.turn < turn);
    }

    /// Drops the decisions in favour of something that `sentence` turns down. Only the user can
    /// overrule the user, and that takes a closer match.
    fn drop_rejected(&mut self, sentence: &str, is_from_user: bool) {
        for subject in reversal::rejected_subjects(sentence) {
            self.standing.retain(|known| {
                let words = Words::new(&known.text);
                let is_mentioned = |named: &String| words.iter().any(|word| word == named);
                let is_about_it = match known.kind {
                    DecisionKind::Conclusion => subject.iter().any(is_mentioned),
                    _ => is_from_user && subject.iter().all(is_mentioned),
                };
                let rejects_it_too = || {
                    let rejected = reversal::rejected_subjects(&known.text);
                    rejected.iter().flatten().any(|word| subject.contains(word))
                };
                !is_about_it || rejects_it_too()
            });
        }
    }
}
