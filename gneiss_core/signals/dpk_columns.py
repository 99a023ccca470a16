"""The columns in which IBM's Data Prep Kit writes the signals."""

import re

DPK_COLUMNS = {
    "dclm": "dclm_fastText_score",
    "quality": "cosmo_fastText_score",
    "technology": "technology_computing_score",
    "science": "science_score",
    "medical": "medical_score",
    "education": "education_score",
    "eflaw": "mcalpine_eflaw_textstat",
    "tokens": "doc_num_tokens",
    "tokens_per_char": "tokens_per_doc_num_chars",
}
# It floors these to three decimals.
DPK_ROUNDED = ("quality", "technology", "science", "medical", "education")
ROUNDING_STEPS = 1000


def label_column(score_column: str) -> str:
    return re.sub(r"(?i)score(?=(_\d+)?$)", "label", score_column)
