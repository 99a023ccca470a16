"""The terms that the pages explain in tooltips."""

HQ_CC = (
    "Each classifier splits its confidence between **hq**, the kind of text it looks for, and **cc**, ordinary "
    "Common Crawl text. A document need not be mostly hq to pass: the quality thresholds lie far below 0.5."
)
REPEATS = (
    "GneissWeb chooses the text that a language model learns from. It first cuts out **passages that repeat**, "
    "such as footers."
)
RECIPE = (
    "It then keeps a page if **either of two quality classifiers** likes it, and it **either reads easily or splits "
    "into tokens like ordinary prose**. Pages on technology, science, medicine or education get wider limits."
)
RECIPE_TERMS = (
    "**DCLM** and **Quality** are the two quality classifiers. **Readability** is measured by EFLAW, which rises with "
    "the length of sentences. **Tokenization** is the number of tokens per character."
)
INTERVALS = (
    "Tokens are the pieces in which a language model reads text, and training budgets are counted in them. "
    "'Likely' is a 95% interval: where the share would fall in the whole crawl that these documents stand for."
)
WORDS = (
    "A classifier's log-odds is a sum over words and word pairs. Violet words raise its confidence in hq, and olive "
    "words lower it. A pair's share is split between its two words. Hover over a word for its value."
)
BUDGET = "A share, such as 40% of tokens, or an amount of the corpus, such as 2 T tokens or 5 M documents."
SAME_BUDGET = (
    "Moves each setting's quality thresholds, or else its first threshold, until it keeps this much. "
    "That is how the GneissWeb paper compared its rules."
)
PRECISION_RECALL = (
    "Precision is the share of kept documents that are labelled good. Recall is the share of good ones that are kept."
)
SUGGESTIONS = (
    "For one threshold at a time, the value with the best balance of precision and recall (F1) on these labels."
)
STARTER = (
    "Small classifiers that ship with Gneiss Lab. They are not IBM's GneissWeb models, "
    "and thresholds tuned on them do not carry over."
)
