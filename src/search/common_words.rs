//! Built-in lists of words that say little about what a query or a prompt is about.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::index::WordTokenizer;

/// These grammatical words are not searched for by themselves, only as part of a phrase.
const STOP_WORDS: &str = "a about after again all also am an and any are as at be been before \
    being both but by can could d did didn do does doesn doing don during each for from had has \
    have having he her here hers him his how i if in into is isn it its just ll m many may me might \
    more most much my of on or our ours re s shall she should so some such t than that the their \
    them then there these they this those to too us ve very was wasn we were weren what when where \
    whether which while who whom whose why will with would you your";

pub fn is_stop_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    WORDS.contains(word.to_ascii_lowercase().as_str())
}

/// Any conversation with a coding agent is likely to contain these words. They are searched for,
/// but are weak evidence that a session is about the same subject.
const EVERYDAY_WORDS: &str = "able above actually add ago agree ahead almost alone along already \
    alright always another answer anymore anyone anything anyway apply approach around ask away \
    awesome back bad because become begin believe below best better between big bit branch break \
    bring bug build call cannot care carry case cause change check choose clean cleaner clear close \
    code come command comment commit complete confirm continue cool correct couldn create current \
    day decide delete detail different discuss done down earlier easy edit either else end enough \
    error even ever every everything exactly example exist expect explain fail far fast feel few \
    file final find fine finish first fix follow forget forward full function further get give go \
    good great green guess half handle happen hard haven hello help hey hi hmm hold hope idea ignore \
    implement instead issue keep kind know last later leave less let like line list little long look \
    lot main make matter maybe mean mind minute miss moment morning move must name need never new \
    next nice no none nope not note nothing notice now off oh ok okay old once one only oops open \
    option other out over own part pass perfect pick place plan please point possible prefer pretty \
    previous probably problem proceed properly push put question quick quite rather read ready \
    really reason remember remove rest result revert review right run same say second see seem sense \
    set short shouldn show side simple simpler since skip small smaller someone something sorry \
    sound start step stick still stop stuff suggest summarise summarize summary suppose sure take \
    talk tell test thank thing think though three through time today together tomorrow try turn two \
    under understand undo until up update use version wait walk want way well whatever whichever \
    whole without won work worry wouldn write wrong yeah yep yes yesterday yet \
    好 好的 继续 可以 谢谢 不对 一下 一次 这个 那个 什么 怎么 为什 我们 现在 问题 代码 文件 修改 测试 运行 \
    还是 不是 没有 帮我 看看 再试 然后 需要 已经 应该";

/// Returns the stop words and the everyday words.
pub fn common_words() -> impl Iterator<Item = &'static str> {
    STOP_WORDS.split(' ').chain(EVERYDAY_WORDS.split(' '))
}

/// Returns, for each term, whether it is the stem of one of the everyday words.
pub fn flag_everyday_terms(terms: &[&str], tokenizer: &mut WordTokenizer) -> Vec<bool> {
    let mut flags = vec![false; terms.len()];
    // Stemming is slow and keeps a word's first letter, so skip the words that cannot match.
    let may_match = |word: &&str| {
        terms
            .iter()
            .any(|term| term.bytes().next() == word.bytes().next())
    };
    for word in EVERYDAY_WORDS.split(' ').filter(may_match) {
        let stem = tokenizer.stem(word);
        for (term, is_everyday) in terms.iter().zip(&mut flags) {
            *is_everyday |= *term == stem;
        }
    }
    flags
}
