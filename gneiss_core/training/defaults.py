"""The figures of the model cards, apart so that the command's help can show them without loading anything."""

from gneiss_core.base.names import JUDGE_COLUMN

WHOLE_POSITIVES, SCORED_POSITIVES, QUALITY_NEGATIVES = 190_000, 10_000, 200_000
GOOD_FROM, BAD_UP_TO = 4.0, 2.0
TOPIC_COUNT, MIN_CONFIDENCE = 400_000, 0.95

SCORE_COLUMN = JUDGE_COLUMN
# Two labels fold to one dimension in the end, so fastText's 100 would only make the file large.
DIMENSION = 16
